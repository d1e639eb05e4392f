{{- $name := include "phalanx.name" . }}
{{- $wideName := include "phalanx.wideName" . | quote }}
{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
{{- if has .Release.Namespace .Values.jobNamespaces }}
{{- fail (printf "jobNamespaces: a job in %q could read Phalanx's own Secrets; install Phalanx in a namespace of its own" .Release.Namespace) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wideName }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
rules: {{- toYaml $rules.cluster | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wideName }}
  labels: {{- include "phalanx.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $wideName }}}
subjects: {{ toJson $subjects }}
{{- range .Values.jobNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $wideName }}
  namespace: {{ quote . }}
  labels: {{- include "phalanx.labels" $ | nindent 4 }}
rules: {{- toYaml $rules.jobNamespaces | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $wideName }}
  namespace: {{ quote . }}
  labels: {{- include "phalanx.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $wideName }}}
subjects: {{ toJson $subjects }}
{{- end }}
