"""Every key of the config file, with its default. The file spells them in camelCase."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from phalanx.formats.kubernetes.owner_kinds import OwnerKind
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.jobs.admission import tolerating_its_devices
from phalanx.model.jobs.gangs import Gang
from phalanx.model.life.quarantine import QuarantinePolicy
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import DEFAULT_POOL, QueueTree


@dataclass(frozen=True, slots=True)
class IntakeTopic:
    """A further topic of commands. An empty list sets no limit."""

    name: str
    queues: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    admin: bool = False


@dataclass(frozen=True, slots=True)
class KafkaOauth:
    """For OAUTHBEARER. One of the first three says where tokens come from."""

    token_url: str | None = None
    token_file: str | None = None
    aws_region: str | None = None
    scope: str | None = None
    ca_file: str | None = None
    extensions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class KafkaSettings:
    bootstrap_servers: str = "127.0.0.1:9092"
    topic_prefix: str = "phalanx"
    partitions: int = 8
    replication_factor: int | None = None
    """None: as many as Kafka keeps of its groups' offsets."""
    session_timeout_seconds: float = 8
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    oauth: KafkaOauth = KafkaOauth()
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    intake_topics: tuple[IntakeTopic, ...] = ()
    open_topic: bool = True
    """False: every command on the topic `jobs` is rejected."""


@dataclass(frozen=True, slots=True)
class PostgresSettings:
    url: str = field(default="postgresql://127.0.0.1:5432/phalanx", repr=False)
    migration_url: str | None = field(default=None, repr=False)
    """The login that owns the schemas, if that is another than the services'."""
    view_schema: str = "phalanx"
    table_schema: str = "phalanx_store"
    reader_role: str = "phalanx_reader"


@dataclass(frozen=True, slots=True)
class RedisSettings:
    url: str = field(default="redis://127.0.0.1:6379/0", repr=False)
    key_prefix: str = "phalanx"
    stale_seconds: float = 30
    """Nothing is planned on an inventory that the observer has not confirmed for this long."""


@dataclass(frozen=True, slots=True)
class KubernetesSettings:
    kubeconfig: str | None = None
    """None: the pod's service account, else the default kubeconfig."""
    context: str | None = None
    cluster: str | None = None
    """The name of the cluster that those reach. If it is set, this process serves no other."""
    request_timeout_seconds: float = 10
    concurrency: int = 64
    node_type_label: str = "node.kubernetes.io/instance-type"
    node_lost_seconds: float = 300
    """A pod on a node that has been NotReady for this long is lost."""


@dataclass(frozen=True, slots=True)
class ClusterSettings:
    name: str
    kubeconfig: str | None = None
    context: str | None = None
    drain: bool = False


@dataclass(frozen=True, slots=True)
class PoolSettings:
    name: str
    node_selector: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Allowances:
    """What jobs may ask for although intake refuses it by default."""

    system_namespaces: bool = False
    system_priority_classes: bool = False
    node_name: bool = False
    privileged: bool = False
    capabilities: tuple[str, ...] = ()
    host_namespaces: bool = False
    host_path: bool = False
    service_accounts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class QueueRules:
    """The keys of a `queues` entry that limit what may be submitted, with those of its ancestors applied."""

    namespaces: tuple[str, ...] | None = None
    groups: tuple[tuple[str, ...], ...] = ()
    """A user must be in one group of each."""
    max_priority: int | None = None
    max_time_limit_seconds: int | None = None
    max_pending_jobs: int | None = None
    allow: Allowances = Allowances()
    limit_native_jobs: bool = False
    """Whether `max_time_limit_seconds` binds native jobs too."""


_NO_RULES = QueueRules()


@dataclass(frozen=True, slots=True)
class Limits:
    message_bytes: int = 512 * 1024
    nesting: int = 64
    roles: int = 64
    replicas: int = 100_000
    array_tasks: int = 4_000_000
    pending_jobs_per_queue: int = 2_000_000


@dataclass(frozen=True, slots=True)
class JobSettings:
    namespaces: tuple[str, ...] = ()
    """The namespaces that jobs from Kafka may use. Empty: all but the system's."""
    backoff_seconds: float = 10
    """Before a job runs again. It doubles each time, up to `max_backoff_seconds`."""
    max_backoff_seconds: float = 300
    headless_service: bool = True
    tolerate_devices: bool = True
    """Plan as if the admission plugin ExtendedResourceToleration were on."""
    blame_seconds: float = 60
    """How long a failed pod's peers have to show that their nodes are alive."""
    max_restarts: int = 5
    """A job fails when its nodes crash under it more often than this in a row."""

    def as_admitted(self, gang: Gang) -> Gang:
        return tolerating_its_devices(gang) if self.tolerate_devices else gang


@dataclass(frozen=True, slots=True)
class Retention:
    pod_seconds: float = 3600
    failed_pod_seconds: float = 86400
    job_seconds: float = 30 * 86400
    event_seconds: float = 30 * 86400
    rejection_seconds: float = 7 * 86400
    audit_seconds: float = 400 * 86400


@dataclass(frozen=True, slots=True)
class S3Settings:
    endpoint: str | None = None
    """None: Amazon's own."""
    region: str | None = None
    access_key_id: str | None = None
    secret_access_key: str | None = field(default=None, repr=False)
    ambient_credentials: bool = False
    """With no key, look where AWS's own tools do, which ends at the cloud's metadata service."""


@dataclass(frozen=True, slots=True)
class LogSettings:
    """For the output of jobs' containers."""

    archive: str | None = None
    """A folder, or `s3://bucket/prefix`."""
    s3: S3Settings = S3Settings()
    max_bytes: int = 2**20
    max_streams: int = 256
    head_start_seconds: float = 1
    """The longest that an eviction or a deletion waits for the archive."""
    give_up_seconds: float = 3600
    url_template: str | None = None


@dataclass(frozen=True, slots=True)
class Webhook:
    """An empty list of queues or namespaces sets no limit."""

    name: str
    url: str = field(default="", repr=False)
    secret: str | None = field(default=None, repr=False)
    secret_file: str | None = None
    events: tuple[str, ...] = ("succeeded", "failed", "cancelled")
    queues: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class NotificationSettings:
    webhooks: tuple[Webhook, ...] = ()
    timeout_seconds: float = 15
    retry_seconds: float = 5
    """Before the second try. It doubles each time, up to an hour."""
    give_up_seconds: float = 86400


@dataclass(frozen=True, slots=True)
class Adoption:
    namespaces: tuple[str, ...] = ()
    """The namespaces whose native pods we schedule. Empty: all."""
    shadow: bool = False
    admit_beyond_pool: bool = False
    """Admit a PodGroup that is larger than its pool, so that an autoscaler sees its pods."""
    owner_kinds: tuple[OwnerKind, ...] = ()


@dataclass(frozen=True, slots=True)
class AutoscalingSettings:
    namespace: str | None = None
    """Where the placeholder pods of waiting jobs go. None makes none."""
    max_pods: int = 500
    protect_gangs: bool = True
    """Annotate pods so that autoscalers do not evict them to empty a node."""


@dataclass(frozen=True, slots=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 0


@dataclass(frozen=True, slots=True)
class Site(Listener):
    cert_file: str | None = None
    key_file: str | None = None


@dataclass(frozen=True, slots=True)
class Dashboard(Site):
    port: int = 8080
    session_secret: str | None = field(default=None, repr=False)
    """With one, visitors must log in."""
    url: str | None = None
    """Where browsers reach it, if that is not what they say in `Host`."""


@dataclass(frozen=True, slots=True)
class Api(Site):
    port: int = 8090
    enabled: bool = False
    """Whether intake reads, and trusts, the API's topic."""


@dataclass(frozen=True, slots=True)
class Oidc:
    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    """Only the dashboard sends it, and only with `web_client_id`."""
    web_client_id: str | None = None
    scopes: tuple[str, ...] = ("openid", "email", "offline_access")
    username_claim: str = "email"
    username_prefix: str = ""
    groups_claim: str = "groups"
    groups_prefix: str = ""
    ca_file: str | None = None


@dataclass(frozen=True, slots=True)
class Logins:
    oidc: Oidc = Oidc()
    audiences: tuple[str, ...] = ()
    """Of Kubernetes tokens. Empty: the API server's own."""
    cache_seconds: float = 10
    """For how long a good token and a granted right are remembered."""
    requests_per_second: float = 100
    open_requests: int = 256
    """Both are for each user, at each replica."""


@dataclass(frozen=True, slots=True)
class Defaults:
    """A user's own, for the command line and the client."""

    namespace: str | None = None
    queue: str | None = None
    image: str | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    kafka: KafkaSettings = KafkaSettings()
    postgres: PostgresSettings = PostgresSettings()
    redis: RedisSettings = RedisSettings()
    kubernetes: KubernetesSettings = KubernetesSettings()
    clusters: tuple[ClusterSettings, ...] = (ClusterSettings(DEFAULT_CLUSTER),)
    scheduling: Policy = field(default_factory=Policy)
    pools: tuple[PoolSettings, ...] = (PoolSettings(DEFAULT_POOL),)
    """A node is in the first pool whose selector matches it."""
    queues: QueueTree = field(default_factory=QueueTree)
    queue_rules: Mapping[str, QueueRules] = field(default_factory=dict)
    """By queue, for each one that the file lists. Read from the same entries as `queues`."""
    jobs: JobSettings = JobSettings()
    quarantine: QuarantinePolicy = field(default_factory=QuarantinePolicy)
    limits: Limits = Limits()
    retention: Retention = Retention()
    logs: LogSettings = LogSettings()
    notifications: NotificationSettings = NotificationSettings()
    adoption: Adoption = Adoption()
    autoscaling: AutoscalingSettings = AutoscalingSettings()
    health: Listener = Listener()
    """Serves /healthz, /readyz and /metrics. Port 0 picks a free one."""
    web: Dashboard = Dashboard()
    api: Api = Api()
    logins: Logins = Logins()
    prices: Mapping[str, float] = field(default_factory=dict)
    """For an hour of a core, a device or a GiB."""
    defaults: Defaults = Defaults()
    log_level: str = "info"

    def pool_of_node(self, labels: Mapping[str, str]) -> str | None:
        return next((pool.name for pool in self.pools if pool.node_selector.items() <= labels.items()), None)

    def rules(self, queue: str) -> QueueRules:
        return self.queue_rules.get(queue, _NO_RULES)
