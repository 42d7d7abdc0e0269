{{- $migrate := set (omit . "part") "part" "migrate" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tickwell.metadata" $migrate | nindent 2 }}
  annotations:
    # Old nodes go on working after a migration, and new ones refuse to start before it.
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    metadata:
      {{- include "tickwell.podMetadata" $migrate | nindent 6 }}
    spec:
      {{- include "tickwell.pod" $migrate | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "tickwell.container" $migrate | nindent 10 }}
          args: [migrate]
