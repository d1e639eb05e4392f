"""Keeps what a job needs to survive its machines, more terms of native jobs, and quarantines."""

from alembic import context, op

revision = "0004"
down_revision = "0003"

COLUMNS = {
    "jobs": [
        "restarts_whole boolean NOT NULL DEFAULT false",
        "suspect_until timestamptz",
        "suspicion text NOT NULL DEFAULT ''",
        "lost_at timestamptz",
        "crashes integer NOT NULL DEFAULT 0",
        "avoided jsonb NOT NULL DEFAULT '[]'",
        "priority_override integer",
        "limit_is_advice boolean NOT NULL DEFAULT false",
        "controllers jsonb NOT NULL DEFAULT 'null'",
    ],
    "pods": ["kept boolean NOT NULL DEFAULT false"],
    "nodes": ["quarantine jsonb NOT NULL DEFAULT '{}'"],
}

FIXED_GANGS_OF_FRAMEWORKS = """
    UPDATE jobs j SET restarts_whole = true FROM templates t, gangs g
    WHERE j.live AND t.job_id = j.id AND t.framework <> '' AND g.id = j.gang_id
      AND (g.spec->>'min_available')::bigint
          = (SELECT sum((role->>'replicas')::bigint) FROM jsonb_array_elements(g.spec->'roles') role)"""

ADDED = [
    (
        "quarantined_until",
        "CASE WHEN n.quarantine->>'cause' <> '' THEN to_timestamp((n.quarantine->>'until')::float8) END",
        "When its quarantine ends, or null when it is in none",
    ),
    ("quarantine_cause", "coalesce(n.quarantine->>'cause', '')", "Why it is in quarantine, or empty"),
]


def upgrade() -> None:
    connection = op.get_bind()
    run = connection.exec_driver_sql
    for table, columns in COLUMNS.items():
        run(f"ALTER TABLE {table} " + ", ".join(f"ADD COLUMN {column}" for column in columns))
    run(FIXED_GANGS_OF_FRAMEWORKS)
    schema = connection.dialect.identifier_preparer.quote_identifier(
        context.config.attributes["settings"].view_schema
    )
    _, source, before = context.script.get_revision("0002").module.VIEWS["nodes"]
    selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in before + ADDED)
    run(f"CREATE OR REPLACE VIEW {schema}.nodes AS SELECT {selected} {source}")
    for name, _, meaning in ADDED:
        run(f'COMMENT ON COLUMN {schema}.nodes."{name}" IS $${meaning}$$')
