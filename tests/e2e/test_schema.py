"""What the migrations make."""

import re
from dataclasses import replace
from pathlib import Path

import asyncpg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.adapters.postgres.tables import metadata
from phalanx.model.errors import Unavailable
from phalanx.model.life.records import Reason
from phalanx.model.scheduling.plans import WaitReason
from tests.rig.installation import role

PROMISED = {
    "jobs": "job_id namespace name run_id owner labels pool queue priority attempt state reason message "
    "min_available replicas running succeeded submitted_at started_at finished_at array_index",
    "pods": "job_id namespace job role index attempt name node state exit_code reason message "
    "started_at finished_at",
    "pending_jobs": "job_id namespace name pool queue position reason message estimated_start promised_start",
    "queues": "name pool parent resource min max used pending share",
    "nodes": "name pool resource allocatable used foreign_used",
    "job_events": "id job_id namespace name run_id seq attempt type state reason message at request_id",
    "preemptions": "at job_id namespace job pod ground for_namespace for_job",
    "rejections": "at topic partition offset request_id namespace name reason message",
    "usage": "day pool queue namespace owner node_type resource resource_seconds",
    "workers": "service id pools last_seen",
    "gpus": "node gpu device device_type used foreign_used free stranded jobs",
    "arrays": "job_id namespace name run_id state indexes max_running tasks pending_tasks failed_tasks",
    "windows": "name node_selector start end queues",
    "audit": "id at caller action namespace name run_id terms result request_id topic",
    "stray_pods": "cluster namespace name uid node phase job job_id array_index",
    "clusters": "name state since nodes pods",
    "job_files": "job_id job",
}


async def test_the_schema_holds_only_the_views_and_every_column_has_a_comment(phalanx):
    columns = await phalanx.sql(
        """SELECT relname, relkind, attname, col_description(c.oid, attnum) AS comment
           FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
           WHERE relnamespace = $1::text::regnamespace""",
        phalanx.prefix,
    )
    found = {(column["relname"], column["attname"]) for column in columns}

    assert {(column["relname"], column["relkind"]) for column in columns} == {
        (view, b"v") for view in PROMISED
    }
    assert {(view, name) for view, names in PROMISED.items() for name in names.split()} <= found
    assert ("rejections", "payload") not in found
    assert [column for column in columns if not column["comment"]] == []


async def test_the_docs_list_every_column_and_reason_code(phalanx):
    docs = Path(__file__).parents[2] / "docs"
    lines = (docs / "reference/views.md").read_text().splitlines()
    everything = "".join(page.read_text() for page in docs.rglob("*.md"))
    views = await phalanx.sql(
        """SELECT table_name, string_agg(column_name, ', ' ORDER BY ordinal_position) AS names
           FROM information_schema.columns WHERE table_schema = $1 GROUP BY 1""",
        phalanx.prefix,
    )

    for view in views:
        (line,) = (line for line in lines if line.startswith(f"| `{view['table_name']}` |"))
        assert line.endswith(f"| {view['names']} |")
    assert [code for code in (*Reason, *WaitReason) if f"`{code}`" not in everything] == []


async def test_the_reader_can_read_the_views_and_nothing_else(phalanx):
    connection = await asyncpg.connect(phalanx.sandbox.postgres)
    try:
        await connection.execute("SET ROLE phalanx_reader")
        for view in PROMISED:
            assert await connection.fetch(f"SELECT * FROM {phalanx.prefix}.{view}") == []
        for statement in (
            f"SELECT * FROM {phalanx.prefix}_store.templates",
            f"DELETE FROM {phalanx.prefix}.rejections",
            f"CREATE TABLE {phalanx.prefix}.mine ()",
        ):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await connection.execute(statement)
    finally:
        await connection.close()


async def test_the_migrated_tables_equal_the_declared_ones_and_a_second_upgrade_changes_nothing(phalanx):
    (before,) = await phalanx.sql("SELECT id FROM {store}.installation")
    await upgrade(phalanx.settings.postgres)
    database = Database(phalanx.settings.postgres)
    try:
        async with database.transaction() as transaction:
            differences = await transaction.connection.run_sync(
                lambda connection: compare_metadata(MigrationContext.configure(connection), metadata)
            )
    finally:
        await database.close()

    assert differences == []
    assert await phalanx.sql("SELECT id FROM {store}.installation") == [before]


async def test_an_administrator_can_make_the_schemas_and_the_role_for_a_user_with_no_other_right(phalanx):
    name = f"{phalanx.prefix}_owner"
    await phalanx.sql(f"CREATE ROLE {name} LOGIN")
    await phalanx.sql(f"CREATE ROLE {name}_reader")
    for schema in (f"{name}_views", f"{name}_tables"):
        await phalanx.sql(f"CREATE SCHEMA {schema} AUTHORIZATION {name}")
    url = f"postgresql://{name}@{phalanx.sandbox.postgres.rpartition('@')[2]}"
    names = {"viewSchema": f"{name}_views", "tableSchema": f"{name}_tables", "readerRole": f"{name}_reader"}
    phalanx.configure(postgres={"url": url} | names)

    await upgrade(phalanx.settings.postgres)
    await phalanx.start("intake")
    await phalanx.submit("job")

    await phalanx.rows(f"{name}_views.jobs", 1)
    await phalanx.stop()
    await phalanx.sql(f"DROP OWNED BY {name}, {name}_reader")


async def test_the_migration_grants_a_separate_login_what_the_services_need_and_no_more(phalanx):
    name = f"{phalanx.prefix}_services"
    await phalanx.sql(f"CREATE ROLE {name} LOGIN")
    url = f"postgresql://{name}@{phalanx.sandbox.postgres.rpartition('@')[2]}"
    phalanx.configure(postgres={"url": url})
    await phalanx.cluster.add_node("n", cpu=2)
    services = await phalanx.start(ready=False)
    await phalanx.until(lambda: f"the login {name} has no rights" in services[0].waiting["start"])
    with pytest.raises(Unavailable, match=r"postgres\.migrationUrl"):
        await upgrade(phalanx.settings.postgres)

    await upgrade(replace(phalanx.settings.postgres, migration_url=phalanx.sandbox.postgres))

    await phalanx.submit("job", role(command="sleep 0"))
    await phalanx.job("job", state="succeeded")
    await phalanx.stop()
    connection = await asyncpg.connect(url)
    assert await connection.fetchval(f"SELECT name FROM {phalanx.prefix}.jobs") == "job"
    for statement in ("DROP TABLE {}.events", "TRUNCATE {}.events", "CREATE TABLE {}.mine ()"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await connection.execute(statement.format(f"{phalanx.prefix}_store"))
    await connection.close()
    await phalanx.sql(f"DROP OWNED BY {name}")


@pytest.mark.parametrize("view", ["jobs", "pending_jobs"])
async def test_the_planner_expects_few_rows_of_one_name_and_so_uses_indexes(phalanx, view):
    plan, *_ = await phalanx.sql(f"EXPLAIN SELECT * FROM {view} WHERE name = 'job'")

    assert int(re.search(r"rows=(\d+)", plan["QUERY PLAN"])[1]) < 100
