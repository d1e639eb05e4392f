"""The tables as the migrations leave them. A test holds the two together."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSON, JSONB, UUID

metadata = MetaData()
Time = DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _added(kind: Any, default: str, *names: str) -> list[Column[Any]]:
    """The default is what rows that are older than the column hold."""
    return [Column(name, kind, nullable=False, server_default=text(default)) for name in names]


def _key(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _cluster(*, is_key: bool = False) -> Column[str]:
    return Column("cluster", Text, primary_key=is_key, nullable=False, server_default=text("'default'"))


def _serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


installation = Table("installation", metadata, *_key(UUID, "id"))

eras = Table(
    "eras",
    metadata,
    *_key(Text, "server"),
    *_required(BigInteger, "first_id"),
    *_added(Time, "now()", "began_at"),
)

gangs = Table("gangs", metadata, *_key(BigInteger, "id"), *_required(JSONB, "spec"))

jobs = Table(
    "jobs",
    metadata,
    _serial(),
    *_required(Text, "namespace", "name", "run_id", "origin", "owner", "pool", "queue"),
    *_required(Text, "state", "reason", "message"),
    *_required(BigInteger, "gang_id", "version", "seq"),
    *_required(Integer, "priority", "retries", "retries_used", "setbacks", "attempt", "running", "succeeded"),
    *_optional(BigInteger, "time_limit_seconds", "start_timeout_seconds"),
    *_required(LargeBinary, "fingerprint"),
    *_required(JSONB, "labels", "done", "resting", "waiting_for", "obstacle"),
    *_required(Boolean, "held", "blocked", "vetted", "has_service", "live"),
    *_required(Time, "submitted_at"),
    *_optional(Time, "started_at", "finished_at", "not_before", "draining_until", "broken_since"),
    *_optional(Time, "hold_until", "due_at", "cleanup_at", "suspect_until", "lost_at"),
    *_added(Boolean, "false", "restarts_whole"),
    *_added(Text, "''", "suspicion"),
    *_added(Integer, "0", "crashes"),
    *_added(JSONB, "'[]'", "avoided"),
    *_optional(Integer, "priority_override"),
    *_added(Boolean, "false", "limit_is_advice"),
    *_added(JSONB, "'null'", "controllers"),
    *_added(JSONB, "'null'", "tasks", "wish", "notify", "steady"),
    *_optional(BigInteger, "array_id"),
    *_added(Integer, "-1", "array_index"),
    *_added(Boolean, "false", "parked", "is_warned", "owner_verified"),
    *_optional(Integer, "warn_seconds", "max_requeues"),
    *_added(Integer, "0", "requeues"),
    *_optional(Time, "queued_at", "unknown_since"),
    _cluster(),
    *_added(JSONB, """'["default"]'""", "leftovers_in"),
    Index("jobs_unknown", "id", postgresql_where=text("unknown_since IS NOT NULL")),
    Index("jobs_identity", "name", "namespace", "run_id", "origin", "array_index", unique=True),
    Index("jobs_arrays", "id", postgresql_where=text("tasks <> 'null'")),
    Index("jobs_tasks", "array_id", "id", postgresql_where=text("array_id IS NOT NULL")),
    Index(
        "jobs_open_tasks",
        *("array_id", "parked", text("priority DESC"), "array_index"),
        postgresql_where=text("array_id IS NOT NULL AND finished_at IS NULL"),
    ),
    Index("jobs_by_queue", "queue", "id"),
    Index("jobs_by_state", "state", "id", postgresql_where=text("state <> 'pending'")),
    Index("jobs_live", "pool", postgresql_where=text("live")),
    Index("jobs_native", "id", postgresql_where=text("live AND origin <> ''")),
    Index("jobs_due", "due_at", postgresql_where=text("due_at IS NOT NULL")),
    Index("jobs_cleanup", "cleanup_at", postgresql_where=text("cleanup_at IS NOT NULL")),
    Index("jobs_finished", "finished_at", postgresql_where=text("finished_at IS NOT NULL")),
)

# Templates and pods have no foreign key, whose check costs as much as the insert. Pruning removes them.
templates = Table(
    "templates",
    metadata,
    *_key(BigInteger, "job_id"),
    *_required(JSON, "by_role"),
    *_required(Text, "framework"),
    *_optional(JSON, "document"),
    *_optional(BigInteger, "sent_ms"),
)

pods = Table(
    "pods",
    metadata,
    _serial(),
    *_required(BigInteger, "job_id"),
    *_required(Integer, "attempt", "index", "claims"),
    *_required(Text, "role", "state", "name", "node_type", "reason", "message"),
    *_required(JSONB, "requests"),
    *_required(Boolean, "stop_sent", "lost"),
    *_optional(Text, "uid", "node", "stop", "ground", "for_namespace", "for_job"),
    *_optional(Integer, "exit_code"),
    *_optional(BigInteger, "for_job_id"),
    *_optional(Time, "placed_at", "started_at", "finished_at", "busy_until", "doubt_until"),
    *_optional(Time, "evict_until", "evicted_at", "protected_until"),
    *_added(Boolean, "false", "kept"),
    *_added(JSONB, "'[]'", "devices"),
    _cluster(),
    Index("pods_by_job", "job_id", "finished_at"),
    Index("pods_open", "node", postgresql_where=text("finished_at IS NULL")),
    Index("pods_finished", "finished_at", postgresql_where=text("finished_at IS NOT NULL")),
    Index("pods_evicted", "evicted_at", postgresql_where=text("evicted_at IS NOT NULL")),
)

# Placements that were given up after a binder had leased them, so that their pods may yet appear.
withdrawn_pods = Table(
    "withdrawn_pods",
    metadata,
    *_key(BigInteger, "id"),
    *_added(Time, "now()", "at"),
    Index("withdrawn_by_time", "at"),
)

strays = Table(
    "strays",
    metadata,
    *_key(Text, "cluster", "uid"),
    *_required(Text, "namespace", "name", "node", "phase", "job"),
    *_required(BigInteger, "job_id"),
    *_required(Integer, "array_index"),
    Index("strays_by_job", "job", "namespace"),
)

dependencies = Table(
    "dependencies",
    metadata,
    Column("job_id", BigInteger, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    *_key(Text, "condition"),
    *_required(Text, "name", "namespace", "run_id"),
    *_required(Time, "added_at"),
    *_added(Integer, "-1", "array_index"),
    *_added(Text, "'open'", "state"),
    Index("dependencies_on", "name", "namespace", "run_id", "array_index"),
    Index("dependencies_by_state", "state"),
    Index("dependencies_added", "added_at"),
)

waits = Table(
    "waits",
    metadata,
    *_key(BigInteger, "job_id"),
    *_required(Text, "queue"),
    *_optional(Integer, "position"),
    *_optional(Text, "reason", "message"),
    *_optional(Time, "promised_start", "estimated_start"),
    Index("waits_in_order", "queue", "position"),
)

bucket_waits = Table(
    "bucket_waits",
    metadata,
    *_key(Text, "pool", "queue"),
    *_key(BigInteger, "gang_id"),
    *_required(Text, "reason", "message"),
)

surplus_waits = Table(
    "surplus_waits",
    metadata,
    *_key(Text, "pool"),
    *_key(BigInteger, "job_id"),
    *_required(Text, "reason", "message"),
)

queue_resources = Table(
    "queue_resources",
    metadata,
    *_key(Text, "pool", "name", "resource"),
    *_optional(Text, "parent"),
    *_required(Double, "weight", "share"),
    *_required(Numeric, "min", "used", "pending"),
    *_optional(Numeric, "max", "user_max", "budget_hours", "budget_hours_left"),
    *_optional(Integer, "user_max_running_jobs"),
    *_optional(Time, "budget_renews_at"),
)

prices = Table("prices", metadata, *_key(Text, "resource"), *_required(Double, "of_a_second"))

windows = Table(
    "windows",
    metadata,
    *_key(Text, "name"),
    *_required(JSONB, "node_selector", "queues"),
    *_required(Time, "starts_at", "ends_at"),
)

disruption_budgets = Table(
    "disruption_budgets",
    metadata,
    *_key(Text, "namespace", "name"),
    *_required(JSONB, "selector"),
    _cluster(is_key=True),
)

cluster_queues = Table(
    "cluster_queues", metadata, *_key(Text, "name"), *_required(JSON, "spec"), _cluster(is_key=True)
)

clusters = Table(
    "clusters",
    metadata,
    *_key(Text, "name"),
    *_optional(Text, "uid"),
    *_added(Text, "'open'", "state"),
    *_added(Time, "now()", "since"),
)

nodes = Table(
    "nodes",
    metadata,
    *_key(Text, "name"),
    *_optional(Text, "pool"),
    *_required(Text, "node_type"),
    *_required(Boolean, "ready", "unschedulable"),
    *_required(JSONB, "allocatable", "foreign_used"),
    *_added(JSONB, "'{}'", "quarantine"),
    *_added(Text, "''", "device_type"),
    *_added(JSONB, "'[]'", "gpus"),
    *_added(JSONB, "'{}'", "labels"),
    _cluster(is_key=True),
)

events = Table(
    "events",
    metadata,
    _serial(),
    *_optional(BigInteger, "job_id"),
    *_required(BigInteger, "seq"),
    *_required(Integer, "attempt"),
    *_required(Text, "namespace", "name", "run_id", "type", "state", "reason", "message", "request_id"),
    *_required(Time, "at"),
    *_optional(Integer, "array_index"),
    Index("events_by_job", "job_id"),
    Index("events_by_name", "name"),
    Index("events_by_time", "at"),
    Index("events_by_request", "request_id", postgresql_where=text("request_id <> ''")),
)

rejections = Table(
    "rejections",
    metadata,
    _serial(),
    *_required(Time, "at"),
    *_required(Text, "topic", "request_id", "namespace", "name", "reason", "message"),
    *_required(Integer, "partition"),
    *_required(BigInteger, "offset"),
    *_optional(LargeBinary, "payload"),
    Index("rejections_by_time", "at"),
)

audit = Table(
    "audit",
    metadata,
    _serial(),
    *_required(Time, "at"),
    *_required(Text, "topic", "action", "namespace", "name", "run_id", "request_id", "result"),
    *_required(Integer, "partition"),
    *_required(BigInteger, "offset"),
    *_optional(Text, "caller"),
    *_required(JSONB, "terms"),
    Index("audit_by_time", "at"),
)

usage_deltas = Table(
    "usage_deltas",
    metadata,
    _serial(),
    *_required(Date, "day"),
    *_required(Text, "pool", "queue", "namespace", "owner", "node_type", "resource"),
    *_required(Double, "resource_seconds"),
    Column("summed", Boolean, nullable=False, server_default=text("false")),
    Index("usage_unsummed", "id", postgresql_where=text("NOT summed")),
    Index(
        "usage_sums",
        *("day", "pool", "queue", "namespace", "owner", "node_type", "resource"),
        unique=True,
        postgresql_where=text("summed"),
    ),
)

outbox = Table(
    "outbox",
    metadata,
    *_key(Integer, "shard"),
    _serial(),
    *_required(Text, "topic", "key"),
    *_required(LargeBinary, "value"),
)

notifications = Table(
    "notifications",
    metadata,
    *_key(Text, "webhook"),
    *_key(BigInteger, "job_id", "seq"),
    *_required(LargeBinary, "body"),
    *_added(Time, "now()", "at", "due_at"),
    *_optional(Time, "busy_until"),
    *_added(Integer, "0", "tries"),
    Index("notifications_due", "webhook", "due_at"),
    Index("notifications_by_time", "at"),
)

pod_logs = Table(
    "pod_logs",
    metadata,
    *_key(BigInteger, "pod_id"),
    *_required(BigInteger, "job_id"),
    *_required(Text, "namespace", "name", "uid", "state"),
    *_optional(Time, "due_at", "busy_until"),
    *_added(Integer, "0", "tries"),
    _cluster(),
    Index("pod_logs_by_job", "job_id"),
    Index("pod_logs_due", "state", "due_at", postgresql_where=text("due_at IS NOT NULL")),
)

bookmarks = Table(
    "bookmarks",
    metadata,
    *_key(Text, "topic"),
    *_key(Integer, "partition"),
    *_required(Integer, "incarnation"),
    *_required(BigInteger, "next_offset"),
    *_required(LargeBinary, "digest"),
    *_optional(BigInteger, "receipts_since_ms"),
    *_optional(Integer, "receipts_since_incarnation"),
)

receipts = Table(
    "receipts",
    metadata,
    *_key(Text, "topic"),
    *_key(Integer, "partition", "incarnation"),
    *_key(BigInteger, "next_offset"),
    *_required(LargeBinary, "digests"),
    *_added(Time, "now()", "at"),
)

pools = Table(
    "pools",
    metadata,
    *_key(Text, "name"),
    Column("partition", Integer, nullable=False, unique=True),
    *_optional(JSON, "memory"),
)

epochs = Table("epochs", metadata, *_key(Text, "name"), *_required(BigInteger, "epoch"))

workers = Table(
    "workers",
    metadata,
    *_key(Text, "id"),
    *_required(Text, "service"),
    *_required(JSONB, "pools"),
    *_required(Time, "last_seen"),
    *_added(JSONB, "'[]'", "clusters"),
)
