{{- define "phalanx.name" -}}
{{- ternary .Release.Name (printf "%s-phalanx" .Release.Name) (contains "phalanx" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases of one name would meet. */}}
{{- define "phalanx.wideName" -}}
{{ .Release.Namespace }}:{{ include "phalanx.name" . }}
{{- end -}}

{{- define "phalanx.labels" -}}
app.kubernetes.io/name: phalanx
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}
