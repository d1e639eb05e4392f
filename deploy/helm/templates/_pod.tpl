{{/* What all our pods share. Takes `root`, `configMap`, and `logs`, the claim of the log archive. */}}
{{- define "phalanx.pod" -}}
{{- $values := .root.Values -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with $values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes:
  - {name: config, configMap: {name: {{ .configMap }}}}
  - {name: tmp, emptyDir: {}}
  {{- if .logs }}
  - {name: logs, persistentVolumeClaim: {claimName: {{ quote .logs }}}}
  {{- end }}
  {{- with $values.secrets.files.name }}
  - {name: secrets, secret: {secretName: {{ quote . }}, defaultMode: 288}}
  {{- end }}
{{- end -}}

{{/* What all our containers share. Takes `root`, `service`, `logs`, and `postgres`, the Secret key with the database's URL. */}}
{{- define "phalanx.container" -}}
{{- $values := .root.Values -}}
{{- $repository := required "image.repository: say where you pushed the image" $values.image.repository -}}
{{- $_ := required "secrets.postgresUrl.name: name the Secret with Postgres's URL" $values.secrets.postgresUrl.name -}}
{{- $_ := required "secrets.redisUrl.name: name the Secret with Redis's URL" $values.secrets.redisUrl.name -}}
image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: PHALANX_CONFIG, value: /etc/phalanx/config/phalanx.yaml}
  {{- $secrets := dict "POSTGRES__URL" .postgres "REDIS__URL" $values.secrets.redisUrl "KAFKA__SASL_PASSWORD" $values.secrets.kafkaSaslPassword "LOGS__S3__SECRET_ACCESS_KEY" $values.secrets.logsSecretAccessKey }}
  {{- if eq (.service | default "") "web" }}
  {{- $secrets = merge $secrets (dict "WEB__SESSION_SECRET" $values.secrets.sessionSecret "LOGINS__OIDC__CLIENT_SECRET" $values.secrets.oidcClientSecret) }}
  {{- end }}
  {{- if eq (.service | default "") "migration" }}
  {{- $secrets = merge $secrets (dict "POSTGRES__MIGRATION_URL" $values.secrets.migrationPostgresUrl) }}
  {{- end }}
  {{- range $variable, $secret := $secrets }}
  {{- if $secret.name }}
  - name: PHALANX_{{ $variable }}
    valueFrom: {secretKeyRef: {{ toJson $secret }}}
  {{- end }}
  {{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/phalanx/config, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if .logs }}
  - {name: logs, mountPath: /var/lib/phalanx/logs}
  {{- end }}
  {{- if $values.secrets.files.name }}
  - {name: secrets, mountPath: /etc/phalanx/secrets, readOnly: true}
  {{- end }}
{{- end -}}
