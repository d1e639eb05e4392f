# Phalanx with its servers and a one-node Kubernetes, for trying it out. See docs/guides/install.md.
name: phalanx

x-checks: &checks
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 60s

x-phalanx: &phalanx
  build: .
  environment:
    PHALANX_CONFIG: /etc/phalanx/phalanx.yaml
    PHALANX_POSTGRES__URL: postgresql://phalanx:${POSTGRES_PASSWORD:-phalanx}@postgres:5432/phalanx
  volumes:
    - ./deploy/compose:/etc/phalanx:ro

# No name and no published port, so that `--scale` works.
x-service: &service
  <<: *phalanx
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: &servers
    migration: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    <<: *checks
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/readyz', timeout=5)"]

x-cluster-service: &cluster-service
  <<: *service
  depends_on:
    <<: *servers
    kubeconfig: {condition: service_completed_successfully}
  volumes:
    - ./deploy/compose:/etc/phalanx:ro
    - kubeconfig:/kubeconfig:ro

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: phalanx
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-phalanx}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      # Over TCP, because the server that sets the database up answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=phalanx]

  redis:
    image: redis:8
    restart: unless-stopped
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, ping]

  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *checks
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]

  k3s:
    image: &k3s rancher/k3s:v1.34.3-k3s1
    restart: unless-stopped
    command: [server, --tls-san=k3s, --node-name=k3s, "--disable=traefik,servicelb,metrics-server"]
    privileged: true
    tmpfs: [/run, /var/run]
    environment:
      K3S_KUBECONFIG_OUTPUT: /kubeconfig/k3s.yaml
    volumes:
      - k3s:/var/lib/rancher/k3s
      - k3s-identity:/etc/rancher
      - kubeconfig:/kubeconfig
    healthcheck:
      <<: *checks
      test: [CMD, kubectl, --kubeconfig=/kubeconfig/k3s.yaml, get, serviceaccount, default]

  # Points a copy of k3s's kubeconfig at its container, and installs the CRDs.
  kubeconfig:
    image: *k3s
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        sed s,//127.0.0.1:,//k3s:, /kubeconfig/k3s.yaml > /kubeconfig/services.yaml
        chmod 644 /kubeconfig/services.yaml
        kubectl --kubeconfig=/kubeconfig/services.yaml apply --filename=/crds
    volumes:
      - kubeconfig:/kubeconfig
      - ./deploy/crds:/crds:ro
    depends_on:
      k3s: {condition: service_healthy}

  migration:
    <<: *phalanx
    command: [db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  intake:
    <<: *service
    command: [run, intake]

  scheduler:
    <<: *service
    command: [run, scheduler]

  binder:
    <<: *cluster-service
    command: [run, binder]

  observer:
    <<: *cluster-service
    command: [run, observer]

  web:
    <<: *service
    command: [run, web]
    ports: ["127.0.0.1:8080:8080"]

  api:
    <<: *cluster-service
    command: [run, api]
    ports: ["127.0.0.1:8090:8090"]

volumes:
  postgres:
  kafka:
  k3s:
  k3s-identity:
  kubeconfig:
