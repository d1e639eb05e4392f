{{- $name := include "phalanx.name" . }}
{{- $wideName := include "phalanx.wideName" . | quote }}
{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- if has .Release.Namespace .Values.jobNamespaces }}
{{- fail (printf "jobNamespaces: a job in %q could read Phalanx's own Secrets; install Phalanx in a namespace of its own" .Release.Namespace) }}
{{- end }}
{{- include "phalanx.account" (dict "root" . "name" $name "wideName" $wideName "cluster" $rules.cluster "jobNamespaces" $rules.jobNamespaces) }}
