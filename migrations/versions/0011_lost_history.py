"""Adds what tells lost history from orphans and repeats: eras, withdrawn pods, strays and receipts."""

from alembic import context, op

revision = "0011"
down_revision = "0010"

# Only a database that no service has used gets its first era here. Any other may be a restored one.
TABLES = """
CREATE TABLE eras (
    server TEXT PRIMARY KEY,
    first_id BIGINT NOT NULL,
    began_at TIMESTAMPTZ NOT NULL DEFAULT now()
);
INSERT INTO eras (server, first_id)
    SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath('eras'), 0
    WHERE NOT EXISTS (SELECT FROM pools) AND NOT EXISTS (SELECT FROM jobs);

CREATE TABLE withdrawn_pods (id BIGINT PRIMARY KEY, at TIMESTAMPTZ NOT NULL DEFAULT now());
CREATE INDEX withdrawn_by_time ON withdrawn_pods (at);

CREATE TABLE strays (
    cluster TEXT,
    uid TEXT,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    node TEXT NOT NULL,
    phase TEXT NOT NULL,
    job TEXT NOT NULL,
    job_id BIGINT NOT NULL,
    array_index INTEGER NOT NULL,
    PRIMARY KEY (cluster, uid)
);
CREATE INDEX strays_by_job ON strays (job, namespace);

CREATE TABLE receipts (
    topic TEXT,
    partition INTEGER,
    incarnation INTEGER,
    next_offset BIGINT,
    digests BYTEA NOT NULL,
    at TIMESTAMPTZ NOT NULL DEFAULT now(),
    PRIMARY KEY (topic, partition, incarnation, next_offset)
);
ALTER TABLE bookmarks ADD receipts_since_ms BIGINT, ADD receipts_since_incarnation INTEGER;
UPDATE bookmarks
    SET receipts_since_ms = extract(epoch FROM now()) * 1000, receipts_since_incarnation = incarnation
    WHERE next_offset > 0;
ALTER TABLE templates ADD sent_ms BIGINT
"""

STRAY_PODS = [
    ("cluster", "cluster", "The cluster that it is in"),
    ("namespace", "namespace", "Its namespace"),
    ("name", "name", "The pod's name"),
    ("uid", "uid", "Its UID"),
    ("node", "node", "The node that it is on"),
    ("phase", "phase", "Pending, Running, Succeeded or Failed"),
    ("job", "job", "The name of the job that it was created for"),
    ("job_id", "job_id", "The id that this job had then, which is its label phalanx/job-id"),
    ("array_index", "nullif(array_index, -1)", "Its index, if the job was a task"),
]


def upgrade() -> None:
    settings, connection = context.config.attributes["settings"], op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    view = f"{quote(settings.view_schema)}.stray_pods"
    for statement in TABLES.split(";"):
        run(statement)
    selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in STRAY_PODS)
    run(f"CREATE VIEW {view} AS SELECT {selected} FROM strays")
    for name, _, meaning in STRAY_PODS:
        run(f'COMMENT ON COLUMN {view}."{name}" IS $${meaning}$$')
    run(f"COMMENT ON VIEW {view} IS $$One row per pod whose placement the database has lost$$")
    run(f"GRANT SELECT ON {view} TO {quote(settings.reader_role)}")
