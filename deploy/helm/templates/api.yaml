{{- $name := printf "%s-api" (include "phalanx.name" .) }}
{{- $wideName := printf "%s-api" (include "phalanx.wideName" .) | quote }}
{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- if and (not .Values.workersOnly) (dig "api" "enabled" false .Values.config) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "phalanx.labels" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: api, port: 8090, targetPort: api}
{{- include "phalanx.account" (dict "root" . "name" $name "wideName" $wideName "cluster" $rules.apiCluster "jobNamespaces" $rules.apiJobNamespaces) }}
{{- range $kind, $granted := $rules.people }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "phalanx.name" $ }}-{{ $kind }}
  labels: {{- include "phalanx.labels" $ | nindent 4 }}
rules: {{- toYaml $granted | nindent 2 }}
{{- end }}
{{- end }}
