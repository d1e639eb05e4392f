"""Shows a job's topology, hold and dependencies, and a queue's past share."""

from alembic import context, op

revision = "0003"
down_revision = "0002"

PAST_SHARES = """LEFT JOIN (
    SELECT name AS pool, key AS name, value::float8 AS share FROM pools, json_each_text(memory->'past_shares')
) AS past USING (pool, name)"""

ADDED: dict[str, tuple[str, list[tuple[str, str, str]]]] = {
    "jobs": (
        "",
        [
            (
                "topology",
                "nullif(g.spec->'topology', 'null')",
                "The node labels that keep its pods together, as required and preferred; null for none",
            ),
            ("held", "j.held", "Whether it waits for a release command"),
            (
                "waiting_for",
                "ARRAY(SELECT jsonb_array_elements_text(j.waiting_for))",
                "The jobs in its dependsOn that have not succeeded",
            ),
        ],
    ),
    "queues": (
        PAST_SHARES,
        [
            (
                "past_share",
                "coalesce(past.share, 0)",
                "Its share averaged over the past, which counts in the order with fairShare.halfLifeSeconds",
            )
        ],
    ),
}
"""By view: what joins its sources, and each new column's name, expression and comment."""


def upgrade() -> None:
    """Replacing a view in place keeps its grants, and the users' own views that rest on it."""
    connection = op.get_bind()
    run = connection.exec_driver_sql
    schema = connection.dialect.identifier_preparer.quote_identifier(
        context.config.attributes["settings"].view_schema
    )
    before = context.script.get_revision(down_revision).module.VIEWS
    for view, (join, added) in ADDED.items():
        _, source, columns = before[view]
        selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in columns + added)
        run(f"CREATE OR REPLACE VIEW {schema}.{view} AS SELECT {selected} {source} {join}")
        for name, _, meaning in added:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
