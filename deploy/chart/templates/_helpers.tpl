{{/* These take the chart's context with `part` added: node, web or migrate. */}}

{{- define "tickwell.name" -}}
{{ .Release.Name }}-{{ .part }}
{{- end }}

{{- define "tickwell.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "tickwell.metadata" -}}
name: {{ include "tickwell.name" . }}
labels:
  {{- include "tickwell.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A Deployment's spec, up to its pod. A new pod is ready before an old one is told to stop. */}}
{{- define "tickwell.rollout" -}}
replicas: {{ (get .Values .part).replicas }}
strategy:
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
selector:
  matchLabels:
    {{- include "tickwell.selector" . | nindent 4 }}
{{- end }}

{{- define "tickwell.podMetadata" -}}
labels:
  {{- include "tickwell.selector" . | nindent 2 }}
  {{- range $name, $value := (get .Values .part).podLabels }}
  {{ quote $name }}: {{ quote $value }}
  {{- end }}
{{- with (get .Values .part).podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "tickwell.pod" -}}
{{- $own := get .Values .part -}}
{{- with $own.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
automountServiceAccountToken: {{ not (empty $own.serviceAccountName) }}
# Or a Service would add variables of its own that start with TICKWELL_.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- with $own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $own.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
volumes:
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  {{- if .Values.secret.keys }}
  - name: secrets
    secret:
      secretName: {{ quote .Values.secret.name }}
      defaultMode: 288 # 0440
      items:
        {{- range .Values.secret.keys }}
        - {key: {{ . }}, path: {{ . }}}
        {{- end }}
  {{- end }}
  {{- with .Values.database.ca.secretName }}
  - name: database-ca
    secret:
      secretName: {{ quote . }}
      items: [{key: {{ quote $.Values.database.ca.key }}, path: ca.crt}]
  {{- end }}
  {{- range $own.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "tickwell.container" -}}
{{- $own := get .Values .part -}}
{{- $repository := required "Set image.repository to where you have pushed the image." .Values.image.repository -}}
name: {{ .part }}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson $own.resources }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
env:
  {{- range $name, $value := include "tickwell.variables" . | fromJson }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- with $own.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: home, mountPath: /var/lib/tickwell}
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.secret.keys }}
  - {name: secrets, mountPath: /etc/tickwell/secrets, readOnly: true}
  {{- end }}
  {{- if .Values.database.ca.secretName }}
  - {name: database-ca, mountPath: /etc/tickwell/database, readOnly: true}
  {{- end }}
  {{- range $own.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "tickwell.variables" -}}
{{- $env := .Values.env | default dict }}
{{- $variables := dict "PGSSLMODE" .Values.database.sslMode }}
{{- if .Values.database.ca.secretName }}
  {{- $_ := set $variables "PGSSLROOTCERT" "/etc/tickwell/database/ca.crt" }}
{{- else if eq .Values.database.sslMode "verify-full" }}
  {{- $_ := set $variables "PGSSLROOTCERT" "/etc/ssl/certs/ca-certificates.crt" }}
{{- else if and (eq .Values.database.sslMode "verify-ca") (not $env.PGSSLROOTCERT) }}
  {{- fail "database.sslMode verify-ca needs database.ca.secretName." }}
{{- end }}
{{- range .Values.secret.keys }}
  {{- if get $env . }}
    {{- fail (print . " is in both env and secret.keys. Keep one of them.") }}
  {{- end }}
  {{- $_ := set $variables (print . "_FILE") (print "/etc/tickwell/secrets/" .) }}
{{- end }}
{{- with .Values.ingress.host }}
  {{- $_ := set $variables "TICKWELL_ALLOWED_HOSTS" . }}
  {{- $_ := set $variables "TICKWELL_BEHIND_HTTPS_PROXY" "1" }}
  {{- $_ := set $variables "TICKWELL_PUBLIC_URL" (print "https://" .) }}
{{- end }}
{{- $variables = mergeOverwrite $variables $env }}
{{- range list "DATABASE_URL" "TICKWELL_SECRET_KEY" }}
  {{- if not (or (get $variables .) (get $variables (print . "_FILE"))) }}
    {{- fail (print "Add " . " to secret.keys. Your list takes the place of the default one.") }}
  {{- end }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* Counted for each revision apart, or the old pods would skew where the new ones go. */}}
{{- define "tickwell.spread" -}}
topologySpreadConstraints:
  {{- range $key, $whenUneven := dict "kubernetes.io/hostname" .Values.whenSpreadIsUneven "topology.kubernetes.io/zone" "ScheduleAnyway" }}
  - topologyKey: {{ $key }}
    whenUnsatisfiable: {{ $whenUneven }}
    maxSkew: 1
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "tickwell.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
