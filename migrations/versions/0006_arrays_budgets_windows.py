"""Keeps arrays, conditions, requeues, windows and prices, and shows them."""

from alembic import context, op

revision = "0006"
down_revision = "0005"

Column = tuple[str, str, str]

TABLES = """
ALTER TABLE jobs
    ADD COLUMN tasks jsonb NOT NULL DEFAULT 'null', ADD COLUMN array_id bigint,
    ADD COLUMN array_index integer NOT NULL DEFAULT -1, ADD COLUMN parked boolean NOT NULL DEFAULT false,
    ADD COLUMN warn_seconds integer, ADD COLUMN is_warned boolean NOT NULL DEFAULT false,
    ADD COLUMN max_requeues integer, ADD COLUMN requeues integer NOT NULL DEFAULT 0,
    ADD COLUMN queued_at timestamptz, ADD COLUMN wish jsonb NOT NULL DEFAULT 'null';
DROP INDEX jobs_identity;
CREATE UNIQUE INDEX jobs_identity ON jobs (name, namespace, run_id, origin, array_index);
CREATE INDEX jobs_arrays ON jobs (id) WHERE tasks <> 'null';
CREATE INDEX jobs_tasks ON jobs (array_id, id) WHERE array_id IS NOT NULL;
CREATE INDEX jobs_open_tasks ON jobs (array_id, parked, priority DESC, array_index)
    WHERE array_id IS NOT NULL AND finished_at IS NULL;
ALTER TABLE templates ADD COLUMN document json;
ALTER TABLE events ADD COLUMN array_index integer;
ALTER TABLE nodes ADD COLUMN labels jsonb NOT NULL DEFAULT '{}';
ALTER TABLE queue_resources
    ADD COLUMN user_max numeric, ADD COLUMN user_max_running_jobs integer, ADD COLUMN budget_hours numeric,
    ADD COLUMN budget_hours_left numeric, ADD COLUMN budget_renews_at timestamptz;

ALTER TABLE dependencies
    ADD COLUMN condition text, ADD COLUMN array_index integer NOT NULL DEFAULT -1,
    ADD COLUMN state text NOT NULL DEFAULT 'open';
UPDATE dependencies SET condition = name;
ALTER TABLE dependencies DROP CONSTRAINT dependencies_pkey, ADD PRIMARY KEY (job_id, condition);
INSERT INTO dependencies (job_id, name, namespace, run_id, added_at, condition)
    SELECT id, awaited, namespace, run_id, now(), awaited
    FROM jobs, jsonb_array_elements_text(waiting_for) awaited
    WHERE finished_at IS NOT NULL ON CONFLICT DO NOTHING;
DROP INDEX dependencies_on;
CREATE INDEX dependencies_on ON dependencies (name, namespace, run_id, array_index);
CREATE INDEX dependencies_by_state ON dependencies (state);

CREATE TABLE windows (
    name text PRIMARY KEY, node_selector jsonb NOT NULL, starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL, queues jsonb NOT NULL);
CREATE TABLE disruption_budgets (
    namespace text, name text, selector jsonb NOT NULL, PRIMARY KEY (namespace, name));
CREATE TABLE prices (resource text PRIMARY KEY, of_a_second double precision NOT NULL);
CREATE FUNCTION indexes_in(spans jsonb) RETURNS SETOF integer
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 1 AS $$
    SELECT generate_series((span->>0)::int, (span->>1)::int, (span->>2)::int)
    FROM jsonb_array_elements(spans) span $$;
GRANT EXECUTE ON FUNCTION indexes_in TO PUBLIC;
ANALYZE jobs (tasks, array_id, array_index, parked)"""
"""Without `indexes_in` the planner expects 100,000 tasks of an array, and so reads all waits for one job."""

OF_AN_ARRAY = """namespace name run_id origin owner labels pool queue priority gang_id time_limit_seconds
                 submitted_at waiting_for held running succeeded requeues"""
OF_A_TASK = {
    "id": "NULL::bigint",
    "attempt": "1",
    "state": "CASE WHEN part.key = 'cancelled' THEN 'cancelled' WHEN a.finished_at IS NULL THEN 'pending' "
    "ELSE a.state END",
    "reason": "CASE part.key WHEN 'cancelled' THEN 'Cancelled' ELSE a.reason END",
    "message": "CASE part.key WHEN 'cancelled' THEN 'cancelled by a command' ELSE a.message END",
    "blocked": "true",
    "started_at": "NULL::timestamptz",
    "finished_at": "coalesce(a.finished_at, CASE part.key WHEN 'cancelled' THEN now() END)",
    "array_id": "a.id",
    "array_index": "number",
    "parked": "false",
    "tasks": "'null'::jsonb",
}
OF_A_WAITING_TASK = {"job_id": "j.id", "position": "NULL::int"}
OF_A_WAITING_TASK |= dict.fromkeys(("estimated_start", "promised_start"), "NULL::timestamptz")
LATE_ID = "Never reused. A task far back in its array has none yet"


def unmade(parts: str) -> str:
    """The tasks that have no row yet. A query that asks for a `job_id`, or for no task, never makes these."""
    own = ", ".join(f"{expression} AS {name}" for name, expression in OF_A_TASK.items())
    return f"""SELECT {", ".join(f"a.{name}" for name in OF_AN_ARRAY.split())}, {own}
               FROM jobs a, (VALUES {parts}) part(key),
                    LATERAL (SELECT indexes_in(a.tasks->part.key)) AS streamed(number)
               WHERE a.tasks <> 'null'"""


STORED = f"SELECT {', '.join([*OF_AN_ARRAY.split(), *OF_A_TASK])} FROM jobs"
INDEX: Column = ("array_index", "nullif(j.array_index, -1)", "A task's index in its array, or null")
ARRAY_ID: Column = ("array_id", "j.array_id", "For a task: the job_id of its array in the view arrays")
REQUEUES: Column = ("requeues", "j.requeues", "How often it has been requeued at its time limit")


def parked(column: Column) -> Column:
    """A parked task that waits for nothing of its own has its array's reason."""
    name, expression, meaning = column
    of_array = f"SELECT a.{name} FROM jobs a WHERE a.id = j.array_id"
    shared = f"CASE WHEN j.parked AND j.reason = 'Queued' THEN ({of_array}) ELSE {expression} END"
    return (name, shared, meaning) if name in ("reason", "message") else column


def size(part: str) -> str:
    count = "((span->>1)::bigint - (span->>0)::bigint) / (span->>2)::bigint + 1"
    return f"(SELECT coalesce(sum({count}), 0)::bigint FROM jsonb_array_elements(j.tasks->'{part}') span)"


def made(*states: str) -> str:
    return f"(SELECT count(*) FROM jobs t WHERE t.array_id = j.id AND t.state = ANY(ARRAY{list(states)}))"


def unmade_if(condition: str) -> str:
    return f"CASE WHEN {condition} THEN {size('unmade')} ELSE 0 END"


ARRAY_COLUMNS: list[Column] = [
    ("indexes", "j.tasks->>'indexes'", "The indexes of its tasks, as they were written"),
    ("max_running", "(j.tasks->>'max_running')::int", "The most tasks that run at a time; null for any"),
    ("tasks", size("every"), "How many tasks it has"),
    ("pending_tasks", f"{made('pending')} + {unmade_if('j.finished_at IS NULL')}", "Those that wait"),
    ("running_tasks", made("starting", "running"), "Those that are starting or running"),
    ("succeeded_tasks", made("succeeded"), "Those that have succeeded"),
    ("failed_tasks", f"{made('failed')} + " + unmade_if("j.state = 'failed'"), "Those that have failed"),
    ("cancelled_tasks", f"{made('cancelled')} + {size('cancelled')}", "Those that were cancelled"),
]
QUEUE_COLUMNS: list[Column] = [
    ("user_max", "q.user_max", "Its cap for each user, in cores, bytes or devices; null for none"),
    ("user_max_running_jobs", "q.user_max_running_jobs", "The most jobs that one user runs; null for any"),
    ("budget_hours", "q.budget_hours", "Its budget for a period, in cores, bytes or devices times hours"),
    ("budget_hours_left", "q.budget_hours_left", "What is neither spent, nor may be by its running jobs"),
    ("budget_renews_at", "q.budget_renews_at", "When the next period starts"),
]
COST: Column = (
    "cost",
    "sum(j.resource_seconds) * (SELECT of_a_second FROM prices WHERE prices.resource = j.resource)",
    "At the config's present price; null for a resource that has none",
)
WINDOW_COLUMNS: list[Column] = [
    ("name", "w.name", "The window"),
    ("node_selector", "w.node_selector", "The labels that its nodes have"),
    ("start", "w.starts_at", "When it takes them"),
    ("end", "w.ends_at", "When it gives them back"),
    (
        "queues",
        "ARRAY(SELECT jsonb_array_elements_text(w.queues))",
        "Those that it is for; none for maintenance",
    ),
    (
        "nodes",
        "(SELECT count(*) FROM nodes WHERE labels @> w.node_selector)",
        "How many nodes it selects now",
    ),
]
FILE_COLUMNS: list[Column] = [
    ("job_id", "j.id", "The id of the job or the array"),
    ("job", "t.document::jsonb", "The fields of its submit, as they came"),
]
FILES = """FROM jobs j JOIN templates t ON t.job_id = j.id
           WHERE t.document IS NOT NULL AND (current_user IN (j.owner, j.namespace)
                                             OR has_table_privilege('templates'::regclass, 'SELECT'))"""


def views() -> dict[str, tuple[str | None, str, list[Column], list[Column]]]:
    """By view: its comment if it is new, its source, the columns that it had, and those that it gains."""
    second, third, fifth = (context.script.get_revision(each).module for each in ("0002", "0003", "0005"))
    sources = {name: source for name, (_, source, _) in second.VIEWS.items()}
    had = {name: list(columns) for name, (_, _, columns) in second.VIEWS.items()}
    for name, (join, added) in third.ADDED.items():
        sources[name], had[name] = f"{sources[name]} {join}", had[name] + added
    joins = sources["jobs"].removeprefix("FROM jobs j")
    both = "('unmade'), ('cancelled')"
    waiting = [parked(column) for column in had["pending_jobs"]]
    of_unmade = ", ".join(OF_A_WAITING_TASK.get(name, f"j.{name}") for name, _, _ in [*waiting, INDEX])
    tasks = unmade("('unmade')") + " AND a.finished_at IS NULL"
    return {
        "jobs": (
            None,
            f"FROM ({STORED} UNION ALL {unmade(both)}) j {joins} WHERE j.tasks = 'null'",
            [parked(column) for column in had["jobs"]],
            [INDEX, ARRAY_ID, REQUEUES],
        ),
        "arrays": (
            "One row per array. Each of its tasks is a row of jobs",
            f"{sources['jobs']} WHERE j.tasks <> 'null'",
            [],
            had["jobs"] + ARRAY_COLUMNS,
        ),
        "pending_jobs": (
            None,
            f"{sources['pending_jobs']} UNION ALL SELECT {of_unmade} FROM ({tasks}) j",
            waiting,
            [INDEX],
        ),
        "pods": (None, sources["pods"], [*had["pods"], fifth.POD_DEVICES], [INDEX]),
        "job_events": (
            None,
            sources["job_events"],
            had["job_events"],
            [("array_index", "e.array_index", INDEX[2])],
        ),
        "preemptions": (None, sources["preemptions"], had["preemptions"], [INDEX]),
        "queues": (None, sources["queues"], had["queues"], QUEUE_COLUMNS),
        "usage": (None, sources["usage"], had["usage"], [COST]),
        "windows": ("One row per window", "FROM windows w", [], WINDOW_COLUMNS),
        "job_files": (
            "What was submitted, for its own login",
            FILES,
            [],
            FILE_COLUMNS,
        ),
    }


def upgrade() -> None:
    settings, connection = context.config.attributes["settings"], op.get_bind()
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    schema = quote(settings.view_schema)
    for statement in TABLES.split(";"):
        run(statement)
    for view, (comment, source, had, gained) in views().items():
        selected = ", ".join(f'{expression} AS "{name}"' for name, expression, _ in had + gained)
        barrier = "WITH (security_barrier)" * (view == "job_files")
        run(f"CREATE OR REPLACE VIEW {schema}.{view} {barrier} AS SELECT {selected} {source}")
        if comment:
            run(f"GRANT SELECT ON {schema}.{view} TO {quote(settings.reader_role)}")
            run(f"COMMENT ON VIEW {schema}.{view} IS $${comment}$$")
        for name, _, meaning in gained:
            run(f'COMMENT ON COLUMN {schema}.{view}."{name}" IS $${meaning}$$')
    run(f"COMMENT ON COLUMN {schema}.jobs.job_id IS $${LATE_ID}$$")
    run(f"COMMENT ON COLUMN {schema}.jobs.waiting_for IS $$Its conditions that do not hold yet$$")
    run(f"COMMENT ON COLUMN {schema}.preemptions.ground IS $$Such as priority, guarantee or window$$")
