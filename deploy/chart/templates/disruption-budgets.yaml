{{- range list "node" "web" }}
{{- $part := set (omit $ "part") "part" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tickwell.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tickwell.selector" $part | nindent 6 }}
{{- end }}
