"""Keeps the notifications that are yet to be sent, and which pods' logs are archived."""

from alembic import context, op

revision = "0007"
down_revision = "0006"

TABLES = """
ALTER TABLE jobs ADD COLUMN notify jsonb NOT NULL DEFAULT 'null';

CREATE TABLE notifications (
    webhook text, job_id bigint, seq bigint, body bytea NOT NULL, at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now(), busy_until timestamptz, tries integer NOT NULL DEFAULT 0,
    PRIMARY KEY (webhook, job_id, seq));
CREATE INDEX notifications_due ON notifications (webhook, due_at);
CREATE INDEX notifications_by_time ON notifications (at);

CREATE TABLE pod_logs (
    pod_id bigint PRIMARY KEY, job_id bigint NOT NULL, namespace text NOT NULL, name text NOT NULL,
    uid text NOT NULL, state text NOT NULL, due_at timestamptz, busy_until timestamptz,
    tries integer NOT NULL DEFAULT 0);
CREATE INDEX pod_logs_by_job ON pod_logs (job_id);
CREATE INDEX pod_logs_due ON pod_logs (state, due_at) WHERE due_at IS NOT NULL"""

POD_COLUMNS = [
    ("uid", "p.uid", "Its UID in Kubernetes, or null until it exists"),
    (
        "log_archive",
        """coalesce((SELECT CASE WHEN l.due_at IS NULL THEN l.state ELSE 'pending' END
                     FROM pod_logs l WHERE l.pod_id = p.id AND l.state <> 'empty'
                       AND (p.stop IS NOT NULL OR p.finished_at IS NOT NULL)), '')""",
        "pending, archived or lost; empty while it runs, if it never ran, or with no archive",
    ),
]


def upgrade() -> None:
    connection = op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    schema = quote(context.config.attributes["settings"].view_schema)
    for statement in TABLES.split(";"):
        run(statement)
    _, source, had, gained = context.script.get_revision("0006").module.views()["pods"]
    selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in had + gained + POD_COLUMNS)
    run(f"CREATE OR REPLACE VIEW {schema}.pods AS SELECT {selected} {source}")
    for name, _, meaning in POD_COLUMNS:
        run(f'COMMENT ON COLUMN {schema}.pods."{name}" IS $${meaning}$$')
