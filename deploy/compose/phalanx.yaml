# The config file of docker-compose.yml. Changes to `queues` and `scheduling` apply while it runs.
kafka: {bootstrapServers: "kafka:19092"}
redis: {url: "redis://redis:6379/0"}
kubernetes: {kubeconfig: /kubeconfig/services.yaml}
health: {host: 127.0.0.1, port: 8081}
web: {host: 0.0.0.0, port: 8080}
api: {enabled: true, host: 0.0.0.0, port: 8090}
scheduling:
  schedulerNames: [phalanx, kube-batch, volcano, scheduler-plugins-scheduler]
