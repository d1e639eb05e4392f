"""Rows of an earlier schema come through the migrations, and their jobs go on."""

from pathlib import Path

import asyncpg
import pytest

from phalanx.adapters.postgres.migrating import upgrade

STORED = Path(__file__).parent / "stored"


async def test_a_pipeline_that_was_stored_under_revision_0002_runs_to_its_end(phalanx):
    views, store = phalanx.prefix, phalanx.settings.postgres.table_schema
    await phalanx.sql(f"DROP SCHEMA {views}, {store} CASCADE")
    await upgrade(phalanx.settings.postgres, "0002")
    rows = (STORED / "0002.sql").read_text().replace("NAMESPACE", phalanx.namespace)
    connection = await asyncpg.connect(phalanx.sandbox.postgres, server_settings={"search_path": store})
    try:
        await connection.execute(f"{rows} CREATE VIEW a_users_own AS SELECT * FROM {views}.jobs")
        before = await connection.fetch("SELECT * FROM a_users_own ORDER BY job_id")

        await upgrade(phalanx.settings.postgres)

        assert await connection.fetch("SELECT * FROM a_users_own ORDER BY job_id") == before
        await connection.execute("SET ROLE phalanx_reader")
        added = await connection.fetch(
            f"SELECT name, topology->>'required', held, waiting_for FROM {views}.jobs ORDER BY job_id"
        )
    finally:
        await connection.close()
    assert list(map(tuple, added)) == [
        ("done", None, False, []),
        ("prepare", "rack", True, []),
        ("report", None, False, ["prepare"]),
    ]
    (queue,) = await phalanx.rows("queues", resource="cpu")
    assert queue["past_share"] == pytest.approx(0.000105, abs=1e-6)

    await phalanx.cluster.add_node("n", cpu=2, labels={"rack": "a"})
    await phalanx.start()
    await phalanx.command("release", "prepare")
    await phalanx.job("report", state="succeeded", waiting_for=[])
