{{- $node := set (omit . "part") "part" "node" }}
{{- range .Values.node.args }}
  {{- if regexMatch "^--(grace|name)(=|$)" . }}
    {{- fail "node.args can't have --grace or --name. Set node.graceSeconds; a node takes its pod's name." }}
  {{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tickwell.metadata" $node | nindent 2 }}
spec:
  {{- include "tickwell.rollout" $node | nindent 2 }}
  template:
    metadata:
      {{- include "tickwell.podMetadata" $node | nindent 6 }}
    spec:
      {{- include "tickwell.pod" $node | nindent 6 }}
      {{- include "tickwell.spread" $node | nindent 6 }}
      # The grace, and a minute in which to stop what is left and record that.
      terminationGracePeriodSeconds: {{ add .Values.node.graceSeconds 60 }}
      containers:
        - {{- include "tickwell.container" $node | nindent 10 }}
          args: {{ concat (list "node" (printf "--grace=%ds" (int .Values.node.graceSeconds))) (.Values.node.args | default list) | toJson }}
          startupProbe:
            exec: {command: [tickwell, health, --local]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          # It needs no database, so an outage restarts nothing.
          livenessProbe:
            exec: {command: [tickwell, health, --local]}
            periodSeconds: 20
            timeoutSeconds: 10
          # A rollout goes on only once the new node has joined the cluster.
          readinessProbe:
            exec: {command: [tickwell, health]}
            periodSeconds: 15
            timeoutSeconds: 10
