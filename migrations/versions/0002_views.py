"""The views that users query, and the role that may read them and nothing else."""

from alembic import context, op
from sqlalchemy import text

revision = "0002"
down_revision = "0001"

Column = tuple[str, str, str]
"""Its name, its expression and its comment."""

POD_USAGE = """
CREATE VIEW pod_usage AS
SELECT p.id AS pod_id, p.finished_at, (midnight AT TIME ZONE 'UTC')::date AS day,
       j.pool, j.queue, j.namespace, j.owner, p.node_type, r->>0 AS resource,
       (r->>1)::float8 / CASE r->>0 WHEN 'cpu' THEN 1000 ELSE 1 END * date_part('epoch',
           least(coalesce(p.finished_at, now()), midnight + interval '24 hours')
           - greatest(p.started_at, midnight)) AS resource_seconds
FROM pods p JOIN jobs j ON j.id = p.job_id,
     generate_series(date_trunc('day', p.started_at, 'UTC'), coalesce(p.finished_at, now()),
                     interval '24 hours') AS midnight,
     jsonb_array_elements(p.requests) AS r
WHERE p.started_at IS NOT NULL"""

BUCKET = "LEFT JOIN bucket_waits b ON (b.pool, b.queue, b.gang_id) = (j.pool, j.queue, j.gang_id)"
JOB_ID: Column = ("job_id", "j.id", "The job's id, which is never reused")
NAMESPACE: Column = ("namespace", "j.namespace", "The job's namespace")
NAME: Column = ("name", "j.name", "The job's name")
RUN_ID: Column = ("run_id", "j.run_id", "The job's runId, or empty")
OWNER: Column = ("owner", "j.owner", "The job's user, or empty")
POOL: Column = ("pool", "j.pool", "The pool of the job's queue")
PRIORITY: Column = ("priority", "j.priority", "A higher one goes first within a queue")
SUBMITTED_AT: Column = ("submitted_at", "j.submitted_at", "When the job was accepted")
UNITS = "in cores, bytes or devices"


def why(column: str, otherwise: str) -> str:
    """The engine's answer for a job that waits for room, else what its own row says."""
    return f"""CASE WHEN j.state = 'pending' AND NOT j.blocked
                    THEN coalesce(w.{column}, b.{column}, j.{column}) ELSE {otherwise} END"""


def in_units(amount: str) -> str:
    return f"trim_scale(coalesce({amount}, 0) / CASE r.resource WHEN 'cpu' THEN 1000 ELSE 1 END)"


def requests(pairs: str, times: str = "1") -> str:
    """An object of amounts by resource. `pairs` is a FROM list in which `e` is a resource and its amount."""
    return f"""(SELECT coalesce(jsonb_object_agg(r.resource, {in_units("r.amount")}), '{{}}') FROM (
                    SELECT e->>0 AS resource, sum((e->>1)::numeric * {times}) AS amount
                    FROM {pairs} WHERE e->>0 <> 'pods' GROUP BY 1) AS r)"""


VIEWS: dict[str, tuple[str, str, list[Column]]] = {
    "jobs": (
        "Every job that retention has not pruned",
        f"""FROM jobs j LEFT JOIN gangs g ON g.id = j.gang_id LEFT JOIN waits w ON w.job_id = j.id {BUCKET}
            LEFT JOIN surplus_waits s ON (s.pool, s.job_id) = (j.pool, j.id) AND j.finished_at IS NULL""",
        [
            *(JOB_ID, NAMESPACE, NAME, RUN_ID, OWNER),
            ("labels", "j.labels", "The job's labels"),
            (
                "source",
                "CASE j.origin WHEN '' THEN 'kafka' ELSE 'native' END",
                "kafka, or native for adopted pods",
            ),
            POOL,
            ("queue", "j.queue", "The job's queue"),
            PRIORITY,
            ("attempt", "j.attempt", "From 1; rises each time that its pods are stopped to run again"),
            ("state", "j.state", "pending, starting, running, succeeded, failed or cancelled"),
            (
                "reason",
                why("reason", "coalesce(nullif(j.reason, ''), s.reason, '')"),
                "A code for why, or empty",
            ),
            (
                "message",
                why("message", "coalesce(nullif(j.message, ''), s.message, '')"),
                "Why, in a sentence",
            ),
            ("min_available", "(g.spec->>'min_available')::int", "How many pods it needs at once"),
            (
                "replicas",
                "(SELECT sum((r->>'replicas')::int)::int FROM jsonb_array_elements(g.spec->'roles') r)",
                "Its pods, over all roles",
            ),
            (
                "requests",
                requests(
                    "jsonb_array_elements(g.spec->'roles') o, jsonb_array_elements(o->'shape'->'requests') e",
                    "(o->>'replicas')::int",
                ),
                f"What all its pods ask for together, by resource, {UNITS}",
            ),
            ("running", "j.running", "Its pods that run now"),
            ("succeeded", "j.succeeded", "Its pods that have succeeded"),
            ("time_limit_seconds", "j.time_limit_seconds", "Counted from started_at; null for none"),
            SUBMITTED_AT,
            ("started_at", "j.started_at", "When this attempt was given its nodes"),
            ("finished_at", "j.finished_at", "When it succeeded, failed or was cancelled"),
        ],
    ),
    "pods": (
        "The pods of every job, with those of earlier attempts",
        "FROM pods p JOIN jobs j ON j.id = p.job_id WHERE p.state <> 'held' OR p.uid IS NOT NULL",
        [
            *(JOB_ID, NAMESPACE),
            ("job", "j.name", "The job's name"),
            RUN_ID,
            ("queue", "j.queue", "The job's queue"),
            ("role", "split_part(p.role, '/', 1)", "The pod's role"),
            ("index", "p.index", "From 0 within the role"),
            ("attempt", "p.attempt", "The job's attempt that it belongs to"),
            ("name", "p.name", "The pod's name in Kubernetes"),
            ("node", "CASE WHEN p.state <> 'held' THEN p.node END", "Its node, or null while it has none"),
            (
                "state",
                """CASE p.state WHEN 'waiting' THEN 'pending' WHEN 'held' THEN 'pending'
                                WHEN 'placed' THEN 'starting' ELSE p.state END""",
                "As for jobs; cancelled means that Phalanx stopped or evicted it",
            ),
            ("requests", requests("jsonb_array_elements(p.requests) e"), f"By resource, {UNITS}"),
            ("exit_code", "p.exit_code", "Of its first container that failed, else 0; null until it ends"),
            ("reason", "p.reason", "A code for why, from Phalanx or Kubernetes, or empty"),
            ("message", "p.message", "Why, in a sentence"),
            ("started_at", "p.started_at", "When its containers started"),
            ("finished_at", "p.finished_at", "When it gave up its room"),
        ],
    ),
    "pending_jobs": (
        "The jobs that wait, and why",
        f"FROM waits w JOIN jobs j ON j.id = w.job_id {BUCKET}",
        [
            *(JOB_ID, NAMESPACE, NAME, RUN_ID, OWNER, POOL),
            ("queue", "w.queue", "The job's queue"),
            PRIORITY,
            ("position", "w.position", "From 1 in its queue; may lag past the first 1,000"),
            ("reason", why("reason", "j.reason"), "A code for why it waits"),
            ("message", why("message", "j.message"), "Why it waits, with numbers"),
            (
                "estimated_start",
                "coalesce(w.promised_start, w.estimated_start)",
                "When it is expected to start; null when that cannot be told",
            ),
            (
                "promised_start",
                "w.promised_start",
                "The time of its reservation, which no later job may delay",
            ),
            SUBMITTED_AT,
        ],
    ),
    "queues": (
        "One row per queue and resource; a parent includes its children",
        "FROM queue_resources q",
        [
            ("name", "q.name", "The queue"),
            ("pool", "q.pool", "Its pool"),
            ("parent", "q.parent", "The queue above it, or null"),
            ("resource", "q.resource", "Such as cpu, memory or nvidia.com/gpu"),
            ("min", "q.min", f"Its guarantee, {UNITS}"),
            ("max", "q.max", f"Its cap, {UNITS}; null for none"),
            ("used", "q.used", f"What its pods take, {UNITS}"),
            ("pending", "q.pending", f"What its waiting pods ask for, {UNITS}"),
            ("share", "q.share", "The largest fraction of the pool that it uses above min, over its weight"),
            ("weight", "q.weight", "Its weight"),
        ],
    ),
    "nodes": (
        "One row per node and resource",
        """FROM nodes n, LATERAL (
               SELECT e->>0 AS resource,
                      sum((e->>1)::numeric) FILTER (WHERE kind = 1) AS allocatable,
                      sum((e->>1)::numeric) FILTER (WHERE kind = 2) AS foreign_used,
                      sum((e->>1)::numeric) FILTER (WHERE kind = 3) AS used
               FROM (SELECT 1, n.allocatable UNION ALL SELECT 2, n.foreign_used UNION ALL
                     SELECT 3, p.requests FROM pods p
                     WHERE p.node = n.name AND p.finished_at IS NULL AND p.state <> 'held'
                    ) AS parts(kind, amounts), jsonb_array_elements(amounts) AS e
               GROUP BY 1) AS r""",
        [
            ("name", "n.name", "The node"),
            ("pool", "n.pool", "Its pool, or null when no pool's selector matches it"),
            ("resource", "r.resource", "Such as cpu, memory or nvidia.com/gpu"),
            ("allocatable", in_units("r.allocatable"), f"What the node offers, {UNITS}"),
            ("used", in_units("r.used"), f"What the pods of our jobs take, {UNITS}"),
            ("foreign_used", in_units("r.foreign_used"), f"What all other pods take, {UNITS}"),
            ("node_type", "n.node_type", "Its value of the label kubernetes.nodeTypeLabel, or empty"),
            ("ready", "n.ready", "Whether the node is Ready"),
            ("unschedulable", "n.unschedulable", "Whether it is cordoned"),
        ],
    ),
    "job_events": (
        "What is published to the events topic",
        "FROM events e",
        [
            ("id", "e.id", "The event's id"),
            ("job_id", "e.job_id", "The job's id, or null when the event is about no one job"),
            ("namespace", "e.namespace", "The job's namespace"),
            ("name", "e.name", "The job's name"),
            ("run_id", "e.run_id", "The job's runId, or empty"),
            ("seq", "e.seq", "From 1 for each job, without gaps"),
            ("attempt", "e.attempt", "The job's attempt after the event"),
            ("type", "e.type", "What happened"),
            ("state", "e.state", "The job's state after the event"),
            ("reason", "e.reason", "A code for why, or empty"),
            ("message", "e.message", "Why, in a sentence"),
            ("request_id", "e.request_id", "That of the command which it answers, or empty"),
            ("at", "e.at", "When it happened"),
        ],
    ),
    "preemptions": (
        "One row per evicted pod",
        "FROM pods p JOIN jobs j ON j.id = p.job_id WHERE p.evicted_at IS NOT NULL",
        [
            ("at", "p.evicted_at", "When Kubernetes accepted the eviction"),
            *(JOB_ID, NAMESPACE),
            ("job", "j.name", "The job that lost the pod"),
            ("queue", "j.queue", "That job's queue"),
            ("pod", "p.name", "The pod's name"),
            ("node", "p.node", "The node that it left"),
            ("ground", "p.ground", "priority, guarantee, fairShare or backfill"),
            ("for_job_id", "p.for_job_id", "The id of the job that asked"),
            ("for_namespace", "p.for_namespace", "The namespace of the job that asked"),
            ("for_job", "p.for_job", "The name of the job that asked"),
        ],
    ),
    "rejections": (
        "The messages that intake refused",
        "FROM rejections r",
        [
            ("at", "r.at", "When it was refused"),
            ("topic", "r.topic", "The message's topic"),
            ("partition", "r.partition", "The message's partition"),
            ("offset", 'r."offset"', "The message's offset"),
            ("request_id", "r.request_id", "Its requestId, if that could be read"),
            ("namespace", "r.namespace", "The job's namespace, if that could be read"),
            ("name", "r.name", "The job's name, if that could be read"),
            ("reason", "r.reason", "A code for the cause"),
            ("message", "r.message", "The field and the cause"),
        ],
    ),
    "usage": (
        "What pods requested while they ran, up to now; it outlives the jobs",
        """FROM (SELECT day, pool, queue, namespace, owner, node_type, resource, resource_seconds
                 FROM usage_deltas UNION ALL
                 SELECT day, pool, queue, namespace, owner, node_type, resource, resource_seconds
                 FROM pod_usage WHERE finished_at IS NULL) AS j
           GROUP BY 1, 2, 3, 4, 5, 6, 7""",
        [
            ("day", "j.day", "The day, in UTC"),
            POOL,
            ("queue", "j.queue", "The job's queue"),
            *(NAMESPACE, OWNER),
            ("node_type", "j.node_type", "The node's value of the label kubernetes.nodeTypeLabel, or empty"),
            ("resource", "j.resource", "Such as cpu, memory or nvidia.com/gpu"),
            ("resource_seconds", "sum(j.resource_seconds)", "Cores, bytes or devices, times seconds"),
        ],
    ),
    "workers": (
        "The service processes that were seen in the last 15 seconds",
        "FROM workers k WHERE k.last_seen > now() - interval '15 seconds'",
        [
            ("service", "k.service", "intake, scheduler, binder or observer"),
            ("id", "k.id", "The service, its host, its process id and a random suffix"),
            (
                "pools",
                "ARRAY(SELECT jsonb_array_elements_text(k.pools))",
                "The pools that a scheduler, or the active observer, works for; empty on standby",
            ),
            ("last_seen", "k.last_seen", "Renewed every two seconds"),
        ],
    ),
}


def upgrade() -> None:
    settings = context.config.attributes["settings"]
    connection = op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    schema, reader = quote(settings.view_schema), quote(settings.reader_role)
    if not connection.scalar(
        text("SELECT true FROM pg_roles WHERE rolname = :name"), {"name": settings.reader_role}
    ):
        run(f"CREATE ROLE {reader} NOLOGIN")
    run(f"GRANT USAGE ON SCHEMA {schema} TO {reader}")
    run(POD_USAGE)
    for view, (comment, source, columns) in VIEWS.items():
        selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in columns)
        run(f"CREATE VIEW {schema}.{view} AS SELECT {selected} {source}")
        run(f"GRANT SELECT ON {schema}.{view} TO {reader}")
        run(f"COMMENT ON VIEW {schema}.{view} IS $${comment}$$")
        for name, _, meaning in columns:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
