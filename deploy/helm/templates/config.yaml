apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "phalanx.name" . }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
data:
  phalanx.yaml: |
    {{- include "phalanx.config" . | nindent 4 }}
