{{- $web := set (omit . "part") "part" "web" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tickwell.metadata" $web | nindent 2 }}
spec:
  {{- include "tickwell.rollout" $web | nindent 2 }}
  template:
    metadata:
      {{- include "tickwell.podMetadata" $web | nindent 6 }}
    spec:
      {{- include "tickwell.pod" $web | nindent 6 }}
      {{- include "tickwell.spread" $web | nindent 6 }}
      containers:
        - {{- include "tickwell.container" $web | nindent 10 }}
          args: [web, {{ print "--host=" .Values.web.address | quote }}, --workers={{ .Values.web.workers }}]
          ports: [{name: http, containerPort: 8000}]
          # It listens only once it has reached the database, and waits a day for that.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 43200
          livenessProbe:
            tcpSocket: {port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            # Requests keep coming until every proxy has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tickwell.metadata" $web | nindent 2 }}
spec:
  selector:
    {{- include "tickwell.selector" $web | nindent 4 }}
  ports: [{name: http, port: 80, targetPort: http}]
