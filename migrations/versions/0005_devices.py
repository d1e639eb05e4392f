"""Keeps the devices of pods and nodes, and shows each GPU."""

from alembic import context, op

revision = "0005"
down_revision = "0004"

COLUMNS = {
    "pods": ["devices jsonb NOT NULL DEFAULT '[]'"],
    "nodes": ["device_type text NOT NULL DEFAULT ''", "gpus jsonb NOT NULL DEFAULT '[]'"],
}


def amount(resource: str, pairs: str) -> str:
    found = f"SELECT (e->>1)::numeric FROM jsonb_array_elements({pairs}) e WHERE e->>0 = '{resource}'"
    return f"coalesce(({found}), 0)"


def left(resource: str) -> str:
    offered, foreign = amount(resource, "n.allocatable"), amount(resource, "n.foreign_used")
    return f"{offered} - {foreign} - coalesce(o.{resource}, 0)"


GPU = "nvidia.com/gpu"

# A device plugin does not tell which GPUs a pod has, so there ours are numbered up, and foreign ones down.
GPUS = f"""
WITH open AS MATERIALIZED (
    SELECT p.id, p.node, p.devices, j.namespace || '/' || j.name AS job, {amount(GPU, "p.requests")} AS gpus,
           {amount("cpu", "p.requests")} AS cpu, {amount("memory", "p.requests")} AS memory
    FROM pods p JOIN jobs j ON j.id = p.job_id
    WHERE p.finished_at IS NULL AND p.node IS NOT NULL AND p.state <> 'held'),
kinds AS MATERIALIZED (
    SELECT cpu, memory, gpus FROM open WHERE gpus > 0
    UNION SELECT * FROM (
        SELECT {amount("cpu", "r")}, {amount("memory", "r")}, {amount(GPU, "r")} AS gpus
        FROM gangs, jsonb_path_query(spec, '$.roles[*].shape.requests') r) AS asked WHERE gpus > 0),
uses AS (
    SELECT node, device, sum(part) AS part, array_agg(DISTINCT job) AS jobs FROM (
        SELECT o.node, g->>'device' AS device, o.job,
               coalesce((g->>'thousandths')::numeric, 1000) / 1000
               / count(*) OVER (PARTITION BY coalesce(g->>'shared_as', concat(o.id, '/', g->>'claim')),
                                             g->>'request', g->>'device') AS part
        FROM open o, jsonb_array_elements(o.devices) g WHERE g->'admin' IS NULL
        UNION ALL
        SELECT node, (row_number() OVER (PARTITION BY node ORDER BY id) - 1)::text, job, 1
        FROM open, generate_series(1, least(gpus, 1024)::int) WHERE devices = '[]') AS each
    GROUP BY 1, 2),
rest AS (
    SELECT n.name, {left("cpu")} AS cpu, {left("memory")} AS memory
    FROM nodes n LEFT JOIN (SELECT node, sum(cpu) AS cpu, sum(memory) AS memory FROM open GROUP BY 1) o
        ON o.node = n.name),
each AS (
    SELECT n.name AS node, n.pool, n.device_type, d.number::int - 1 AS number, d.gpu->>0 AS id,
           least(1, coalesce(u.part, 0)) AS used, (d.gpu->>1)::numeric / 1000 AS foreign_used,
           coalesce(u.jobs, '{{}}') AS jobs,
           greatest(0, 1 - coalesce(u.part, 0) - (d.gpu->>1)::numeric / 1000) AS free
    FROM nodes n CROSS JOIN jsonb_array_elements(n.gpus) WITH ORDINALITY AS d(gpu, number)
    LEFT JOIN uses u ON (u.node, u.device) = (n.name, coalesce(d.gpu->>0, (d.number - 1)::text)))
SELECT {{columns}}
FROM (SELECT *, count(*) FILTER (WHERE free = 1) OVER (PARTITION BY node) AS whole FROM each) g
JOIN rest ON rest.name = g.node"""

STRANDED = """CASE WHEN g.free = 0 OR NOT EXISTS (SELECT FROM kinds) OR EXISTS (
    SELECT FROM kinds k WHERE k.cpu <= rest.cpu AND k.memory <= rest.memory
                          AND k.gpus <= CASE WHEN g.free = 1 THEN g.whole ELSE g.free END)
    THEN 0 ELSE g.free END"""

GPU_COLUMNS = [
    ("node", "g.node", "The node"),
    ("pool", "g.pool", "Its pool, or null when no pool's selector matches it"),
    ("gpu", "g.number", "From 0 on its node. Only with `device` does it stand for one physical GPU"),
    ("device", "g.id", "Its driver, pool and name, or null on a node with a device plugin"),
    ("device_type", "g.device_type", "Its node's value of the label scheduling.deviceTypeLabel, or empty"),
    ("used", "trim_scale(round(g.used, 3))", "The part of it that the pods of our jobs have, from 0 to 1"),
    ("foreign_used", "trim_scale(g.foreign_used)", "The part of it that others have"),
    ("free", "trim_scale(round(g.free, 3))", "The part of it that is left"),
    (
        "stranded",
        f"trim_scale(round({STRANDED}, 3))",
        "As `free`, if no kind of pod that jobs have asked for could use it",
    ),
    ("jobs", "g.jobs", "The jobs on it, as namespace/name"),
]

POD_DEVICES = (
    "devices",
    "ARRAY(SELECT g->>'device' FROM jsonb_array_elements(p.devices) g WHERE p.state <> 'held')",
    "The devices that its claims have, each as driver/pool/name",
)


def upgrade() -> None:
    settings, connection = context.config.attributes["settings"], op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    schema = quote(settings.view_schema)
    for table, columns in COLUMNS.items():
        run(f"ALTER TABLE {table} " + ", ".join(f"ADD COLUMN {column}" for column in columns))

    def selected(columns: list[tuple[str, str, str]]) -> str:
        return ", ".join(f'{expression} AS "{name}"' for name, expression, _ in columns)

    _, source, before = context.script.get_revision("0002").module.VIEWS["pods"]
    run(f"CREATE OR REPLACE VIEW {schema}.pods AS SELECT {selected([*before, POD_DEVICES])} {source}")
    run(f"CREATE VIEW {schema}.gpus AS " + GPUS.replace("{columns}", selected(GPU_COLUMNS)))
    run(f"GRANT SELECT ON {schema}.gpus TO {quote(settings.reader_role)}")
    run(f"COMMENT ON VIEW {schema}.gpus IS $$One row per GPU$$")
    for view, added in (("pods", [POD_DEVICES]), ("gpus", GPU_COLUMNS)):
        for name, _, meaning in added:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
