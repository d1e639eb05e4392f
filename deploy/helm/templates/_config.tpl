{{/* The config file: the user's keys, with those that follow from the other values. */}}
{{- define "phalanx.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $namespaces := .Values.jobNamespaces -}}
{{- if and .Values.workersOnly (not (dig "kubernetes" "cluster" "" $config)) -}}
  {{- fail "config.kubernetes.cluster: with workersOnly, give this cluster's name in config.clusters" -}}
{{- end -}}
{{- if not $namespaces -}}
  {{- fail "jobNamespaces: list the namespaces that jobs may use" -}}
{{- end -}}
{{- if not (dig "kafka" "bootstrapServers" "" $config) -}}
  {{- fail "config.kafka.bootstrapServers: give Kafka's address, as host:port" -}}
{{- end -}}
{{- range $key, $secret := dict "postgres.url" "postgresUrl" "postgres.migrationUrl" "migrationPostgresUrl" "redis.url" "redisUrl" "kafka.saslPassword" "kafkaSaslPassword" "web.sessionSecret" "sessionSecret" -}}
  {{- $path := splitList "." $key -}}
  {{- if dig (first $path) (last $path) "" $config -}}
    {{- fail (printf "config.%s: a ConfigMap keeps no secret; name a Secret in secrets.%s" $key $secret) -}}
  {{- end -}}
{{- end -}}
{{- if dig "logins" "oidc" "clientSecret" "" $config -}}
  {{- fail "config.logins.oidc.clientSecret: a ConfigMap keeps no secret; name a Secret in secrets.oidcClientSecret" -}}
{{- end -}}
{{- if and .Values.secrets.sessionSecret.name (not (dig "api" "enabled" false $config)) -}}
  {{- fail "secrets.sessionSecret: a dashboard with a login needs config.api.enabled" -}}
{{- end -}}
{{- if dig "logs" "s3" "secretAccessKey" "" $config -}}
  {{- fail "config.logs.s3.secretAccessKey: a ConfigMap keeps no secret; name a Secret in secrets.logsSecretAccessKey" -}}
{{- end -}}
{{- range $index, $webhook := dig "notifications" "webhooks" list $config -}}
  {{- if $webhook.secret -}}
    {{- fail (printf "config.notifications.webhooks[%d].secret: a ConfigMap keeps no secret; use secretFile with secrets.files" $index) -}}
  {{- end -}}
{{- end -}}
{{- $archive := dig "logs" "archive" "" $config | default "" -}}
{{- if .Values.logsClaim -}}
  {{- if $archive -}}
    {{- fail "config.logs.archive: leave it out, since logsClaim is the archive" -}}
  {{- end -}}
  {{- $config = mergeOverwrite $config (dict "logs" (dict "archive" "/var/lib/phalanx/logs")) -}}
{{- else if hasPrefix "/" $archive -}}
  {{- fail "config.logs.archive: the pods have no such folder; name a PersistentVolumeClaim in logsClaim instead" -}}
{{- end -}}
{{- range $section := list "jobs" "adoption" -}}
  {{- $listed := dig $section "namespaces" list $config | default $namespaces -}}
  {{- range $listed -}}
    {{- if not (has . $namespaces) -}}
      {{- fail (printf "config.%s.namespaces: %q is not in jobNamespaces" $section .) -}}
    {{- end -}}
  {{- end -}}
  {{- $config = mergeOverwrite $config (dict $section (dict "namespaces" $listed)) -}}
{{- end -}}
{{- $health := dict "host" "0.0.0.0" "port" 8081 -}}
{{- $web := dict "host" (ternary "0.0.0.0" "127.0.0.1" .Values.exposeDashboard) "port" 8080 -}}
{{- toYaml (mergeOverwrite $config (dict "health" $health "web" $web "api" (dict "host" "0.0.0.0" "port" 8090))) -}}
{{- end -}}
