"""Shows what keeps a waiting job out of line, who asked for an eviction, and the window that has a node."""

from alembic import context, op

revision = "0009"
down_revision = "0008"

Column = tuple[str, str, str]

WAITING: list[Column] = [
    ("blocked", "j.blocked", "Whether it waits for something other than room, such as a release or a job"),
    ("not_before", "j.not_before", "When its backoff ends or its notBefore comes; null for neither"),
]
WAITS = """
FROM (SELECT job_id AS row_id, job_id, queue, position, reason, message, promised_start, estimated_start
      FROM waits
      UNION ALL
      SELECT id, NULL::bigint, queue, NULL::int, NULL::text, NULL::text, NULL::timestamptz, NULL::timestamptz
      FROM jobs WHERE tasks <> 'null' AND finished_at IS NULL) w
    JOIN jobs j ON j.id = w.row_id {bucket}
    LEFT JOIN LATERAL (SELECT indexes_in(j.tasks->'unmade')) AS unmade(number) ON true
WHERE coalesce(w.job_id, unmade.number) IS NOT NULL"""
"""An array stands for its tasks that have no row. Joins within the union would lose the index."""
OF_ANY_TASK = {"job_id": "w.job_id", "array_index": "coalesce(unmade.number, nullif(j.array_index, -1))"}


def of_asker(expression: str) -> str:
    return f"(SELECT {expression} FROM jobs a WHERE a.id = p.for_job_id)"


EVICTED: list[Column] = [
    ("run_id", "j.run_id", "The runId of the job that lost the pod, or empty"),
    ("for_queue", of_asker("a.queue"), "The queue of the job that asked, while that job is kept"),
    ("for_run_id", of_asker("a.run_id"), "The runId of the job that asked, while that job is kept"),
    ("for_array_index", of_asker("nullif(a.array_index, -1)"), "Its index, if a task asked"),
]
IN_WINDOW: Column = (
    "in_window",
    """(SELECT min(w.name) FROM windows w
        WHERE w.starts_at <= now() AND now() < w.ends_at AND n.labels @> w.node_selector)""",
    "The window that has it now, or null",
)


def views() -> dict[str, tuple[str, list[Column], list[Column]]]:
    """By view: its source, the columns that it had, and those that it gains."""
    second, fourth, sixth = (context.script.get_revision(each).module for each in ("0002", "0004", "0006"))
    before = {view: (source, had + gained) for view, (_, source, had, gained) in sixth.views().items()}
    waiting = [
        (name, OF_ANY_TASK.get(name, value), meaning) for name, value, meaning in before["pending_jobs"][1]
    ]
    _, nodes, of_nodes = second.VIEWS["nodes"]
    return {
        "pending_jobs": (WAITS.format(bucket=second.BUCKET), waiting, WAITING),
        "preemptions": (*before["preemptions"], EVICTED),
        "nodes": (nodes, of_nodes + fourth.ADDED, [IN_WINDOW]),
    }


def upgrade() -> None:
    settings, connection = context.config.attributes["settings"], op.get_bind()
    run = connection.exec_driver_sql
    schema = connection.dialect.identifier_preparer.quote_identifier(settings.view_schema)
    for view, (source, had, gained) in views().items():
        selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in had + gained)
        run(f"CREATE OR REPLACE VIEW {schema}.{view} AS SELECT {selected} {source}")
        for name, _, meaning in gained:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
