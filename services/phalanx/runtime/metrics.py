"""The Prometheus metrics of all services."""

from prometheus_client import Counter, Gauge, Histogram

READY = Gauge("phalanx_ready", "1 unless the service waits for something", ["service"])
CONFIG_VALID = Gauge("phalanx_config_valid", "0 while a changed config file is refused")
CONFIG_VALID.set(1)
CONSUMER_LAG = Gauge(
    "phalanx_consumer_lag_messages", "Messages that this worker has yet to read", ["service"]
)
RELAYED = Counter("phalanx_outbox_sent_total", "Messages sent from the outbox to Kafka")
COMMANDS = Counter("phalanx_commands_total", "Commands handled by intake", ["result"])
EXPIRED = Counter("phalanx_commands_expired_total", "Commands that Kafka removed before intake read them")
HISTORY_LOST = Counter(
    "phalanx_history_lost_total", "Partitions of commands of which a server had lost some", ["server"]
)
API_REQUESTS = Counter("phalanx_api_requests_total", "Requests that the API answered", ["route", "status"])
CYCLE_SECONDS = Histogram(
    "phalanx_cycle_seconds",
    "Time of one run of the engine",
    ["pool"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)
WAIT_SECONDS = Histogram(
    "phalanx_job_wait_seconds",
    "Time from a job's submission to its first placement",
    ["pool", "queue"],
    buckets=(1, 10, 60, 300, 1800, 3600, 4 * 3600, 86400, 7 * 86400),
)
PLACED = Counter("phalanx_placed_pods_total", "Pods given a node", ["pool"])
EVICTED = Counter("phalanx_evicted_pods_total", "Pods chosen as victims", ["pool", "ground"])
CONFLICTS = Counter("phalanx_plan_conflicts_total", "Decisions dropped because their job changed", ["pool"])
PENDING = Gauge(
    "phalanx_pending_demand",
    "What waiting pods ask for, in cores, bytes or devices",
    ["pool", "queue", "resource"],
)
USED = Gauge(
    "phalanx_queue_used", "What a queue uses, in cores, bytes or devices", ["pool", "queue", "resource"]
)
ACTIVE = Gauge(
    "phalanx_active", "1 for each pool that this worker is the only writer of", ["service", "pool"]
)
API_CALLS = Counter("phalanx_binder_calls_total", "Pod operations toward Kubernetes", ["action", "result"])
POD_EVENTS = Counter("phalanx_observed_pod_events_total", "Pod changes seen by the observer")
NODES = Gauge("phalanx_nodes", "Nodes in the inventory", ["pool", "cluster"])
QUARANTINED = Gauge("phalanx_quarantined_nodes", "Nodes in quarantine", ["pool", "cluster"])
CLUSTER_SILENT = Gauge("phalanx_cluster_silent", "1 while no observer reports on a cluster", ["cluster"])
STRAYS = Gauge("phalanx_stray_pods", "Pods whose placements the database has lost", ["cluster"])
ARCHIVED = Counter("phalanx_pod_logs_total", "Pods whose logs were archived or lost", ["result"])
WEBHOOK_REQUESTS = Counter("phalanx_webhook_requests_total", "Requests to webhooks", ["webhook", "result"])
NOTIFICATIONS_GIVEN_UP = Counter(
    "phalanx_notifications_given_up_total", "Notifications that will never be delivered", ["webhook"]
)
