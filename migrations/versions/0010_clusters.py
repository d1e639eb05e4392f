"""Says which cluster each node, pod and job is in, and how each cluster is doing."""

from alembic import context, op

revision = "0010"
down_revision = "0009"

Column = tuple[str, str, str]

CLUSTER = "ADD COLUMN cluster text NOT NULL DEFAULT 'default'"
TABLES = f"""
ALTER TABLE jobs {CLUSTER}, ADD COLUMN unknown_since timestamptz,
    ADD COLUMN leftovers_in jsonb NOT NULL DEFAULT '["default"]';
CREATE INDEX jobs_unknown ON jobs (id) WHERE unknown_since IS NOT NULL;
ALTER TABLE pods {CLUSTER};
ALTER TABLE pod_logs {CLUSTER};
ALTER TABLE nodes {CLUSTER}, DROP CONSTRAINT nodes_pkey, ADD PRIMARY KEY (name, cluster);
ALTER TABLE cluster_queues {CLUSTER}, DROP CONSTRAINT cluster_queues_pkey, ADD PRIMARY KEY (name, cluster);
ALTER TABLE disruption_budgets {CLUSTER},
    DROP CONSTRAINT disruption_budgets_pkey, ADD PRIMARY KEY (namespace, name, cluster);
ALTER TABLE workers ADD COLUMN clusters jsonb NOT NULL DEFAULT '[]';
CREATE TABLE clusters (
    name text PRIMARY KEY, uid text, state text NOT NULL DEFAULT 'open',
    since timestamptz NOT NULL DEFAULT now());
INSERT INTO clusters (name) SELECT 'default' WHERE EXISTS (SELECT FROM nodes) OR EXISTS (SELECT FROM pods)"""

OF_A_JOB: list[Column] = [
    (
        "cluster",
        """CASE WHEN j.origin <> ''
                  OR (j.state <> 'pending' AND j.started_at IS NOT NULL AND j.tasks = 'null')
                THEN j.cluster END""",
        "Where it runs or last ran; null until it has nodes, unless it is native",
    ),
    (
        "unknown_since",
        "CASE WHEN j.finished_at IS NULL THEN j.unknown_since END",
        "Set while its cluster is silent: its state is then the last that was known",
    ),
]
UNKNOWN = {
    "reason": "'ClusterSilent'",
    "message": """'the cluster "' || j.cluster || '" is silent; what its pods do is unknown'""",
}
CLUSTER_STATE: Column = (
    "cluster_state",
    "coalesce((SELECT state FROM clusters WHERE name = n.cluster), 'open')",
    "open, draining or silent. The rest of a silent one's row is the last that was known",
)
CLUSTER_COLUMNS: list[Column] = [
    ("name", "c.name", "The cluster"),
    ("state", "c.state", "open, draining, silent or removed"),
    ("since", "c.since", "When it came into that state"),
    ("nodes", "(SELECT count(*) FROM nodes WHERE cluster = c.name)", "How many nodes it had when last heard"),
    (
        "pods",
        "(SELECT count(*) FROM pods WHERE cluster = c.name AND finished_at IS NULL AND node IS NOT NULL)",
        "The pods of our jobs that take room there",
    ),
]
STILL_OF_NOTE = """FROM clusters c WHERE c.state <> 'removed'
                   OR EXISTS (SELECT FROM pods WHERE cluster = c.name AND finished_at IS NULL)"""


def marked(column: Column) -> Column:
    name, expression, meaning = column
    unknown = "j.unknown_since IS NOT NULL AND j.finished_at IS NULL"
    if name not in UNKNOWN:
        return column
    return name, f"CASE WHEN {unknown} THEN {UNKNOWN[name]} ELSE {expression} END", meaning


def gpus() -> tuple[str, list[Column]]:
    """A node is known by its cluster and name together. The text has `{columns}` in place of those."""
    fifth = context.script.get_revision("0005").module
    source = fifth.GPUS
    for old, new in (
        ("p.id, p.node,", "p.id, p.cluster || '/' || p.node AS node,"),
        ("SELECT n.name, ", "SELECT n.cluster || '/' || n.name AS name, "),
        ("ON o.node = n.name", "ON o.node = n.cluster || '/' || n.name"),
        ("n.name AS node,", "n.cluster || '/' || n.name AS node, n.cluster, n.name,"),
        ("= (n.name, coalesce", "= (n.cluster || '/' || n.name, coalesce"),
        ("PARTITION BY coalesce(g->>", "PARTITION BY split_part(o.node, '/', 1), coalesce(g->>"),
    ):
        source = source.replace(old, new)
    return source, [("node", "g.name", "The node"), *fifth.GPU_COLUMNS[1:]]


def views() -> dict[str, tuple[str, list[Column], list[Column]]]:
    """By view: its source, the columns that it had, and those that it gains."""
    sixth, seventh, eighth, ninth = (context.script.get_revision(f"000{each}").module for each in "6789")
    before = {
        view: (source, had + gained)
        for view, (source, had, gained) in (eighth.views() | ninth.views()).items()
    }
    _, pods, had, gained = sixth.views()["pods"]
    of_a_pod = ("cluster", "p.cluster", "The cluster of its node")
    nodes, of_nodes = before["nodes"]
    found = {
        "pods": (pods, had + gained + seventh.POD_COLUMNS, [of_a_pod]),
        "preemptions": (*before["preemptions"], [of_a_pod]),
        "nodes": (
            nodes.replace("p.node = n.name", "p.node = n.name AND p.cluster = n.cluster"),
            of_nodes,
            [
                ("cluster", "n.cluster", "Its cluster. Another may have a node of the same name"),
                CLUSTER_STATE,
            ],
        ),
        "gpus": (*gpus(), [("cluster", "g.cluster", "The cluster of its node")]),
        "clusters": (STILL_OF_NOTE, [], CLUSTER_COLUMNS),
    }
    for view in ("jobs", "arrays"):
        source, columns = before[view]
        source = source.replace("a.owner,", "a.owner, a.cluster, a.unknown_since,")
        source = source.replace(" owner,", " owner, cluster, unknown_since,")
        found[view] = source, list(map(marked, columns)), OF_A_JOB
    return found


def upgrade() -> None:
    settings, connection = context.config.attributes["settings"], op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    schema = quote(settings.view_schema)
    for statement in TABLES.split(";"):
        run(statement)
    for view, (source, had, gained) in views().items():
        selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in had + gained)
        query = source.replace("{columns}", selected) if view == "gpus" else f"SELECT {selected} {source}"
        run(f"CREATE OR REPLACE VIEW {schema}.{view} AS {query}")
        for name, _, meaning in gained:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
    run(f"GRANT SELECT ON {schema}.clusters TO {quote(settings.reader_role)}")
    run(f"COMMENT ON VIEW {schema}.clusters IS $$One row per cluster, and for a removed one with pods$$")
