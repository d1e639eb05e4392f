{{/* A service account with its rights. Takes `root`, `name`, `wideName`, and the rules `cluster` and `jobNamespaces`. */}}
{{- define "phalanx.account" }}
{{- $account := . }}
{{- $root := .root }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" .name "namespace" $root.Release.Namespace) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account.name }}
  labels: {{- include "phalanx.labels" $root | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $account.wideName }}
  labels: {{- include "phalanx.labels" $root | nindent 4 }}
rules: {{- toYaml $account.cluster | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $account.wideName }}
  labels: {{- include "phalanx.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $account.wideName }}}
subjects: {{ toJson $subjects }}
{{- range $root.Values.jobNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $account.wideName }}
  namespace: {{ quote . }}
  labels: {{- include "phalanx.labels" $root | nindent 4 }}
rules: {{- toYaml $account.jobNamespaces | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $account.wideName }}
  namespace: {{ quote . }}
  labels: {{- include "phalanx.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account.wideName }}}
subjects: {{ toJson $subjects }}
{{- end }}
{{- end }}
