image:
  # Required: where you have pushed the image of deploy/Dockerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of yours. Each key is the name of a setting, and reaches the pods as a file.
secret:
  name: tickwell
  keys: [DATABASE_URL, TICKWELL_SECRET_KEY]

database:
  # A parameter in DATABASE_URL overrides this.
  sslMode: verify-full
  # The Secret with the authority that signed the server's certificate. With no name, the public
  # authorities are trusted.
  ca:
    secretName: ""
    key: ca.crt

# Other settings, for every pod. Numbers need quotes, or --set-string.
# {TICKWELL_PUBLIC_URL: "https://tickwell.example.com"}
env: {}

node:
  replicas: 2
  # How long a stopping node may take over its runs. The pod is given a minute more.
  graceSeconds: 600
  # More options of `tickwell node`: [--workers=8, --label=reports]
  args: []
  # `web` and `migrate` take this value too, and all those below it.
  # For jobs that call the Kubernetes API or a cloud's. With none, no token is mounted.
  serviceAccountName: ""
  # More variables, such as those that jobs take with inherit_env: [{secretRef: {name: aws}}]
  envFrom: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

web:
  replicas: 2
  # Where it listens. In a cluster whose pods have IPv6 addresses: "::"
  address: 0.0.0.0
  workers: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}

migrate:
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# What becomes of a pod that would make the spread over machines uneven. Or ScheduleAnyway.
whenSpreadIsUneven: DoNotSchedule

# With a host, the chart makes an Ingress with TLS, and sets Tickwell up for being behind it.
ingress:
  host: ""
  className: ""
  tlsSecretName: ""
  annotations: {}

# For a platform that chooses the user itself, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
