{{- if not .Values.workersOnly }}
{{- $name := printf "%s-migration" (include "phalanx.name" .) }}
{{- $secrets := .Values.secrets }}
# A hook runs before the release's own ConfigMap is written, so it has a copy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  phalanx.yaml: |
    {{- include "phalanx.config" . | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "phalanx.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "phalanx.pod" (dict "root" . "configMap" $name) | nindent 6 }}
      containers:
        - name: migration
          args: [db, upgrade]
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          {{- include "phalanx.container" (dict "root" . "postgres" $secrets.postgresUrl "service" "migration") | nindent 10 }}
{{- end }}
