image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the namespaces that jobs may use. They must exist. Phalanx can create, bind and evict pods
# in these and in no others.
jobNamespaces: []

# The config file; see docs/reference/configuration.md. kafka.bootstrapServers is required.
config: {}

# Keys of Secrets that exist in the release's namespace. The first two are required.
secrets:
  postgresUrl: {name: "", key: postgres-url}
  redisUrl: {name: "", key: redis-url}
  kafkaSaslPassword: {name: "", key: kafka-sasl-password}
  # For a migration that logs in as the schema's owner, and grants postgresUrl's login its rights. Default: postgresUrl.
  migrationPostgresUrl: {name: "", key: postgres-url}
  # With it, visitors of the dashboard must log in.
  sessionSecret: {name: "", key: session-secret}
  oidcClientSecret: {name: "", key: oidc-client-secret}
  # The secret part of config.logs.s3.accessKeyId.
  logsSecretAccessKey: {name: "", key: logs-secret-access-key}
  # A whole Secret, mounted at /etc/phalanx/secrets, for certificates, keys and webhooks' secrets.
  files: {name: ""}

# To archive logs to a folder: a PersistentVolumeClaim that several pods can mount. It is at /var/lib/phalanx/logs,
# which is then config.logs.archive.
logsClaim: ""

# true installs only the observer and the binders, for config.kubernetes.cluster. The rest runs in another cluster.
workersOnly: false

services:
  intake:
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 256Mi}}
  # One per pool is active. The others stand by.
  scheduler:
    replicas: 2
    resources: {requests: {cpu: 500m, memory: 512Mi}}
  binder:
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 256Mi}}
  # One is active. The others stand by.
  observer:
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 512Mi}}
  web:
    replicas: 1
    resources: {requests: {cpu: 50m, memory: 128Mi}}
  # Only with config.api.enabled.
  api:
    replicas: 2
    resources: {requests: {cpu: 100m, memory: 192Mi}}

# The dashboard has no login without secrets.sessionSecret, so by default only `kubectl port-forward` reaches it.
# true opens it to the cluster through a Service.
exposeDashboard: false

# For Phalanx's own pods.
# The user and group id. Set it to null where the cluster assigns one, as OpenShift does.
runAsUser: 10001
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
