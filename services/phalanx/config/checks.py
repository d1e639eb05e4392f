"""What a setting may be beyond its type: its range, its form, and how it agrees with the others."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from phalanx.config.logs import check_logs
from phalanx.config.queues import parse_resources
from phalanx.config.settings import KafkaOauth, KafkaSettings, PostgresSettings, Settings
from phalanx.config.urls import parse_postgres_url, parse_redis_url
from phalanx.config.webhooks import EVENT_TYPES, check_webhooks
from phalanx.formats.checking.names import check_labels, dns_label, dns_name, label_key, queue_name
from phalanx.formats.checking.records import camel_case, check_range, suggestion
from phalanx.formats.checking.typed import child
from phalanx.formats.files.text import quoted
from phalanx.formats.kubernetes.expressions import check_expression
from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.policy import Policy


@dataclass(frozen=True, slots=True)
class _Form:
    pattern: str
    advice: str

    def __call__(self, text: str, field: str) -> None:
        if not re.fullmatch(self.pattern, text):
            raise InvalidInput(field, f"{quoted(text)} is not valid; write {self.advice}")


def _one_of(*choices: str) -> _Form:
    return _Form("|".join(choices), f"one of {', '.join(choices)}")


def _web_address(url: str, field: str) -> None:
    _check_url(url, ("https", "http"), field)
    if not re.fullmatch(r"[^\x00-\x20\x7f]+", url) or not urlsplit(url).hostname:
        raise InvalidInput(field, "is not a URL; it needs a host, and may have no space")


_MOST = 2**31 - 1
_ANY_NUMBER = (0, _MOST)
_RANGES: Mapping[str, tuple[float, float]] = {
    "kafka.partitions": (1, 10_000),
    "kafka.replicationFactor": (1, 32_767),
    "kafka.sessionTimeoutSeconds": (1, 3600),
    "redis.staleSeconds": (1, _MOST),
    "kubernetes.requestTimeoutSeconds": (0.1, 3600),
    "kubernetes.concurrency": (1, 10_000),
    "scheduling.preemption.holdSeconds": (1, _MOST),
    "scheduling.backfill.reservations": (1, 1000),
    "scheduling.fairShare.halfLifeSeconds": (1, _MOST),
    "limits.messageBytes": (256, 2**30),
    "limits.nesting": (8, 100),
    "limits.roles": (1, 10_000),
    "limits.replicas": (1, _MOST),
    "limits.arrayTasks": (1, _MOST),
    "limits.pendingJobsPerQueue": (1, _MOST),
    "quarantine.failures": (1, 32),
    "quarantine.maxFraction": (0, 1),
    "logs.maxBytes": (1024, 2**26),
    "logs.maxStreams": (1, 10_000),
    "logs.headStartSeconds": (0, 3),
    "notifications.timeoutSeconds": (0.1, 60),
    "notifications.retrySeconds": (0.1, 3600),
    "notifications.giveUpSeconds": (1, _MOST),
    "health.port": (0, 65_535),
    "web.port": (0, 65_535),
    "api.port": (0, 65_535),
    "logins.cacheSeconds": (0.001, 3600),
    "logins.requestsPerSecond": (0.1, _MOST),
    "logins.openRequests": (1, _MOST),
}
# These names reach SQL and Kafka as they are written.
_SQL_NAME = _Form(
    r"(?!pg_|information_schema$)[a-z_][a-z0-9_]{0,62}",
    "up to 63 of a-z, 0-9 and _, not starting with a digit or pg_",
)
_TOPIC_NAME = _Form(
    r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", "up to 200 of A-Z, a-z, 0-9, -, _ and ., first a letter or digit"
)
_HOST = _Form(r"[A-Za-z0-9._:%-]+", "a host name or an IP address")
_REGION = _Form(r"[A-Za-z0-9_-]{1,63}", "a region's name, like eu-west-1")
_PRIVATE_URL = _Form(
    r"(https://[^\s?#]+|http://(127\.0\.0\.1|localhost)(:[0-9]+)?(/[^\s?#]*)?)",
    "a URL that starts with https://",
)
_FORMS: Mapping[str, Callable[[str, str], object]] = {
    "kafka.topicPrefix": _TOPIC_NAME,
    "kafka.securityProtocol": _one_of("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "kafka.saslMechanism": _one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"),
    "kafka.oauth.tokenUrl": _PRIVATE_URL,
    "kafka.oauth.awsRegion": _REGION,
    "kafka.intakeTopics.name": _TOPIC_NAME,
    "kafka.intakeTopics.namespaces": dns_label,
    "postgres.viewSchema": _SQL_NAME,
    "postgres.tableSchema": _SQL_NAME,
    "postgres.readerRole": _SQL_NAME,
    "redis.keyPrefix": _Form(r"[A-Za-z0-9._:-]{1,200}", "up to 200 of A-Z, a-z, 0-9, -, _, : and ."),
    "kubernetes.nodeTypeLabel": label_key,
    "scheduling.schedulerNames": dns_name,
    "scheduling.deviceTypeLabel": label_key,
    "kubernetes.cluster": dns_label,
    "clusters.name": dns_label,
    "pools.name": dns_label,
    "jobs.namespaces": dns_label,
    "adoption.namespaces": dns_label,
    "adoption.ownerKinds.apiVersion": _Form(
        r"([a-z0-9.-]+/)?[a-z0-9]*", "it as in a manifest, like ray.io/v1"
    ),
    "adoption.ownerKinds.kind": _Form(r"[A-Za-z][A-Za-z0-9]*", "it as in a manifest, like RayCluster"),
    "adoption.ownerKinds.plural": _Form(r"[a-z0-9-]*", "it as kubectl does, like rayclusters"),
    "adoption.ownerKinds.size": check_expression,
    "adoption.ownerKinds.later": check_expression,
    "adoption.ownerKinds.deadline": check_expression,
    "autoscaling.namespace": dns_label,
    "logs.s3.endpoint": _web_address,
    "logs.s3.region": _REGION,
    "notifications.webhooks.name": dns_label,
    "notifications.webhooks.url": _web_address,
    "notifications.webhooks.events": _one_of(*EVENT_TYPES),
    "notifications.webhooks.queues": queue_name,
    "notifications.webhooks.namespaces": dns_label,
    "defaults.namespace": dns_label,
    "defaults.queue": queue_name,
    "health.host": _HOST,
    "web.host": _HOST,
    "web.url": _Form(r"https?://[A-Za-z0-9.:\[\]-]+/?", "such as https://phalanx.example.org, with no path"),
    "api.host": _HOST,
    "logins.oidc.issuer": _PRIVATE_URL,
    "logLevel": _one_of("debug", "info", "warning", "error"),
}
_BROKER = r"\s*(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?\s*"
_LEAST_SECRET = 32
_OWN_TOPICS = ("accepted", "placements", "events")


def check_settings(settings: Settings) -> None:
    check_webhooks(settings.notifications.webhooks)
    _check_values(settings, "")
    _check_unique([webhook.name for webhook in settings.notifications.webhooks], "notifications.webhooks")
    check_logs(settings.logs)
    check_policy(settings.scheduling, "scheduling")
    _check_kafka(settings.kafka, settings)
    _check_postgres(settings.postgres)
    _check_logins(settings)
    parse_redis_url(settings.redis.url)
    if not settings.clusters:
        raise InvalidInput("clusters", "is empty; list a cluster, or remove the key to have the default one")
    _check_unique([cluster.name for cluster in settings.clusters], "clusters")
    if not settings.pools:
        raise InvalidInput("pools", "is empty; list a pool, or remove the key to have one of all nodes")
    _check_unique([pool.name for pool in settings.pools], "pools")
    for i, pool in enumerate(settings.pools):
        check_labels(pool.node_selector, f"pools[{i}].nodeSelector")
    for i, kind in enumerate(settings.adoption.owner_kinds):
        if not (kind.api_version or kind.gang_label):
            raise InvalidInput(f"adoption.ownerKinds[{i}]", "needs an apiVersion, or a gangLabel to go by")
    parse_resources(dict.fromkeys(settings.prices, "0"), "prices", of_queue=True)
    for resource, price in settings.prices.items():
        check_range(price, *_ANY_NUMBER, f"prices.{resource}")
    if settings.jobs.max_backoff_seconds < settings.jobs.backoff_seconds:
        raise InvalidInput("jobs.maxBackoffSeconds", "is below jobs.backoffSeconds; raise it")


def check_policy(policy: Policy, field: str) -> None:
    """`field` is where the policy stands: a scenario has it under another key."""
    try:
        _check_values(policy, "scheduling")
    except InvalidInput as error:
        raise InvalidInput(field + error.field.removeprefix("scheduling"), error.cause) from None
    if not policy.scheduler_names:
        raise InvalidInput(f"{field}.schedulerNames", "is empty; list at least one name")


def _check_values(value: Any, field: str) -> None:
    key = re.sub(r"\[[0-9]+\]", "", field)
    if dataclasses.is_dataclass(value):
        for declared in dataclasses.fields(value):
            _check_values(getattr(value, declared.name), child(field, camel_case(declared.name)))
    elif isinstance(value, tuple):
        for i, item in enumerate(value):
            _check_values(item, f"{field}[{i}]")
    elif isinstance(value, int | float):
        check_range(value, *_RANGES.get(key, _ANY_NUMBER), field)
    elif isinstance(value, str) and key in _FORMS:
        _FORMS[key](value, field)


def _check_kafka(kafka: KafkaSettings, settings: Settings) -> None:
    if not all(re.fullmatch(_BROKER, broker) for broker in kafka.bootstrap_servers.split(",")):
        raise InvalidInput("kafka.bootstrapServers", "is not valid; write host:port, with commas between")
    _check_oauth(kafka)
    if kafka.security_protocol.startswith("SASL") and not (kafka.oauth.token_file or kafka.oauth.aws_region):
        for key, value in (("saslUsername", kafka.sasl_username), ("saslPassword", kafka.sasl_password)):
            if not value:
                raise InvalidInput(f"kafka.{key}", f"is required with {kafka.security_protocol}")
    if not kafka.security_protocol.endswith("SSL") and (kafka.ca_file or kafka.cert_file):
        raise InvalidInput(
            "kafka.securityProtocol", "must be SSL or SASL_SSL for caFile or certFile to count"
        )
    if kafka.key_file and not kafka.cert_file:
        raise InvalidInput("kafka.certFile", "is required with kafka.keyFile")
    _check_unique([topic.name for topic in kafka.intake_topics], "kafka.intakeTopics")
    for i, topic in enumerate(kafka.intake_topics):
        field = f"kafka.intakeTopics[{i}]"
        if topic.name in (
            f"{kafka.topic_prefix}.{own}" for own in _OWN_TOPICS + ("api",) * settings.api.enabled
        ):
            raise InvalidInput(f"{field}.name", f'"{topic.name}" is written by Phalanx; choose another topic')
        for queue in topic.queues:
            if queue not in settings.queues:
                advice = suggestion(queue, settings.queues.queues)
                raise InvalidInput(f"{field}.queues", f"{quoted(queue)} is not a queue; {advice}")


def _check_oauth(kafka: KafkaSettings) -> None:
    oauth = kafka.oauth
    if kafka.sasl_mechanism != "OAUTHBEARER":
        if oauth != KafkaOauth():
            raise InvalidInput("kafka.saslMechanism", "must be OAUTHBEARER for kafka.oauth to count")
        return
    if not kafka.security_protocol.startswith("SASL"):
        raise InvalidInput("kafka.securityProtocol", "must be SASL_SSL or SASL_PLAINTEXT with OAUTHBEARER")
    if sum(map(bool, (oauth.token_url, oauth.token_file, oauth.aws_region))) != 1:
        raise InvalidInput("kafka.oauth", "needs exactly one of tokenUrl, tokenFile and awsRegion")
    for name, value in oauth.extensions.items():
        if not re.fullmatch("(?!auth$)[A-Za-z]+", name) or not re.fullmatch("[ -~]+", value):
            cause = (
                f"{quoted(name)} is not valid; a name is letters, and not auth, and a value is plain ASCII"
            )
            raise InvalidInput("kafka.oauth.extensions", cause)


def _check_logins(settings: Settings) -> None:
    oidc, secret = settings.logins.oidc, settings.web.session_secret
    for name, site in (("api", settings.api), ("web", settings.web)):
        if site.key_file and not site.cert_file:
            raise InvalidInput(f"{name}.certFile", f"is required with {name}.keyFile")
    if bool(oidc.issuer) != bool(oidc.client_id):
        raise InvalidInput("logins.oidc", "needs both an issuer and a clientId")
    if oidc.client_secret and not oidc.web_client_id:
        raise InvalidInput(
            "logins.oidc.webClientId", "is required with a clientSecret, which no laptop keeps"
        )
    if secret is not None and len(secret) < _LEAST_SECRET:
        raise InvalidInput(
            "web.sessionSecret", f"is too short; use {_LEAST_SECRET} random characters or more"
        )
    if secret and not settings.api.enabled:
        raise InvalidInput("api.enabled", "must be true for a dashboard with a login, which sends commands")


def _check_postgres(postgres: PostgresSettings) -> None:
    parse_postgres_url(postgres.url)
    if postgres.migration_url:
        parse_postgres_url(postgres.migration_url, "postgres.migrationUrl")
    if postgres.view_schema == postgres.table_schema:
        raise InvalidInput("postgres.tableSchema", "must differ from postgres.viewSchema, which readers see")
    if postgres.reader_role in ("public", "none"):
        raise InvalidInput("postgres.readerRole", f'"{postgres.reader_role}" is reserved by Postgres')


def _check_url(url: str, schemes: tuple[str, ...], field: str) -> None:
    """Neither the URL nor the parser's complaint is shown, as both can hold the password."""
    if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise InvalidInput(field, f"is not valid; write a URL that starts with {schemes[0]}://")
    try:
        parts = urlsplit(url)
        is_valid = parts.port != 0 and not parts.fragment and "@" not in parts.path
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InvalidInput(field, "is not a URL; check the port, and percent-encode / ? # [ ] in a password")


def _check_unique(names: list[str], field: str) -> None:
    for i, name in enumerate(names):
        if name in names[:i]:
            raise InvalidInput(f"{field}[{i}].name", f'"{name}" is given twice')
