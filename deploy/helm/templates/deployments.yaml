{{- $name := include "phalanx.name" . }}
{{- $config := include "phalanx.config" . | fromYaml }}
{{- range $service, $values := .Values.services }}
{{- if and (or (ne $service "api") (dig "api" "enabled" false $config)) (or (not $.Values.workersOnly) (has $service (list "binder" "observer"))) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "phalanx.labels" $) $service }}
{{- $logs := ternary "" $.Values.logsClaim (has $service (list "intake" "scheduler" "observer")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $service }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # The services take up the other sections while they run.
        checksum/config: {{ pick $config "kafka" "postgres" "redis" "kubernetes" "adoption" "logs" "health" "web" "api" "logins" "logLevel" | toJson | sha256sum | quote }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- if has $service (list "binder" "observer") }}
      serviceAccountName: {{ $name }}
      {{- else if or (eq $service "api") (and (eq $service "web") $.Values.secrets.sessionSecret.name) }}
      serviceAccountName: {{ $name }}-api
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- include "phalanx.pod" (dict "root" $ "configMap" $name "logs" $logs) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: {{ $service }}
          args: [run, {{ $service }}]
          resources: {{ toJson $values.resources }}
          ports:
            - {name: health, containerPort: 8081}
            {{- if eq $service "web" }}
            - {name: web, containerPort: 8080}
            {{- else if eq $service "api" }}
            - {name: api, containerPort: 8090}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "phalanx.container" (dict "root" $ "postgres" $.Values.secrets.postgresUrl "service" $service "logs" $logs) | nindent 10 }}
{{- end }}
{{- end }}
