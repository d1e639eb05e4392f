"""Postgres loses commits, by a restore or a failover, and no work is destroyed."""

import asyncio
import copy
import subprocess

import pytest
import yaml
from prometheus_client import REGISTRY

from phalanx.adapters.kafka.consuming import Membership
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.epochs import take_over
from phalanx.adapters.postgres.eras import EraOver, present_era
from phalanx.adapters.postgres.store import Store
from phalanx.sandbox.downloads import program
from tests.rig.devices import Driver, gpu
from tests.rig.installation import installed, role
from tests.rig.servers import own_servers
from tests.rig.waiting import until


async def run(name, *arguments, **options):
    command = [program(name), *arguments]
    return await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True, **options)


async def back_up(phalanx):
    """Returns what restores the backup, with the services stopped."""
    database, schemas = phalanx.sandbox.postgres, [phalanx.prefix, f"{phalanx.prefix}_store"]
    backup = await run("pg_dump", database, *(f"--schema={schema}" for schema in schemas))

    async def restore():
        await phalanx.stop()
        await phalanx.sql(f"DROP SCHEMA {', '.join(schemas)} CASCADE")
        await run("psql", database, "--set=ON_ERROR_STOP=1", input=backup.stdout)
        await phalanx._pool.expire_connections()

    return restore


async def live_uids(phalanx, job, count):
    pods = await phalanx.pods(job, count)
    return {pod["metadata"]["uid"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


async def numbers(phalanx, statement="max(id) FROM {store}.TABLE", epoch="max(epoch)"):
    tables = [f"(SELECT {statement.replace('TABLE', name)}) AS {name}" for name in ("jobs", "pods", "events")]
    return (await phalanx.sql(f"SELECT {', '.join(tables)}, {epoch} AS epoch FROM {{store}}.epochs"))[0]


async def test_after_a_restore_newer_pods_are_kept_counted_and_reported_until_they_are_deleted(phalanx):
    await phalanx.cluster.add_node("n", cpu=6)
    await phalanx.start()
    await phalanx.submit("before", role(replicas=2))
    await phalanx.command("submit", "placed-later", roles=[role()], hold=True)
    await phalanx.job("before", state="running")
    await phalanx.job("placed-later", reason="Held")
    restore = await back_up(phalanx)
    await phalanx.command("release", "placed-later")
    await phalanx.submit("after", role(replicas=2))
    await phalanx.rows("pods", 5, state="running")
    jobs = {"before": 2, "placed-later": 1, "after": 2}
    running = {job: await live_uids(phalanx, job, count) for job, count in jobs.items()}
    noticed = REGISTRY.get_sample_value("phalanx_history_lost_total", {"server": "postgres"})

    await restore()
    # The inventory from before the restore is still fresh, and shows the strays' room as free.
    await phalanx.start("intake", "scheduler", "binder", ready=False)
    await phalanx.submit("large", role(cpu=2), priority=-1)
    await phalanx.job("large")
    await phalanx.start("observer")

    strays = await phalanx.rows("stray_pods", 3, phase="Running", node="n")
    assert {row["uid"] for row in strays} == running["after"] | running["placed-later"]
    await phalanx.rows("nodes", 1, resource="cpu", used=2, foreign_used=3)
    await phalanx.rows("job_events", 1, name="placed-later", type="requeued", reason="Held")
    await phalanx.job("large", reason="InsufficientResources")
    assert REGISTRY.get_sample_value("phalanx_stray_pods", {"cluster": "default"}) == 3
    assert REGISTRY.get_sample_value("phalanx_history_lost_total", {"server": "postgres"}) > noticed
    await phalanx.ask("cancel", "large")
    await phalanx.ask("cancel", "placed-later")
    await phalanx.stop("observer")
    await phalanx.start("observer")
    assert {job: await live_uids(phalanx, job, count) for job, count in jobs.items()} == running

    for row in strays:
        await phalanx.cluster.delete(f"/api/v1/namespaces/{phalanx.namespace}/pods/{row['name']}")
    await phalanx.rows("stray_pods", 0)
    await phalanx.ask("release", "after")
    await phalanx.job("after", state="running", running=2)


async def test_no_number_comes_twice_though_nothing_remembers_it_and_the_backup_is_restored_again(phalanx):
    await phalanx.cluster.add_node("n", cpu=2)
    phalanx.configure(retention={"podSeconds": 0})
    restore = await back_up(phalanx)
    await phalanx.submit("job", role(command="sleep 0"))
    highest = None
    for _ in range(3):
        await phalanx.start()
        await phalanx.job("job", state="succeeded")
        await phalanx.pods("job", 0)

        lowest = await numbers(phalanx, "min(id) FROM {store}.TABLE", "min(epoch)")
        if highest is None:
            assert set(lowest.values()) == {1}
        else:
            assert all(highest[kind] < lowest[kind] < 2**53 for kind in lowest)
        highest = await numbers(phalanx)
        await restore()


async def test_nothing_is_written_in_an_era_that_is_over_and_ids_leap_though_the_clock_is_behind(phalanx):
    database, by_a_fast_clock = Database(phalanx.settings.postgres), 2**50
    try:
        store = Store(database, lambda: phalanx.settings, "", await present_era(database))
        await phalanx.sql("SELECT setval('{store}.jobs_id_seq', $1)", by_a_fast_clock)
        await phalanx.sql("VACUUM FULL {store}.eras")

        with pytest.raises(EraOver):
            await take_over(database, "observer")
        assert await present_era(database) > by_a_fast_clock + 10**8
        for epoch in None, await take_over(database, "observer"):
            with pytest.raises(EraOver):
                async with store.editing(epoch):
                    pass
    finally:
        await database.close()


async def test_a_pod_on_room_that_was_only_held_at_the_backup_is_a_stray_and_keeps_its_gpu(phalanx):
    driver = Driver(phalanx.cluster, phalanx.namespace)
    await driver.add_class()
    await phalanx.cluster.add_node("n", cpu=4)
    await driver.add_slice("n", [gpu(0)])
    await phalanx.start()
    await phalanx.submit("low", role(gpus=1))
    await phalanx.job("low", state="running")
    await phalanx.stop("binder")
    await phalanx.submit("high", role(gpus=1), priority=9)
    await phalanx.until(lambda: phalanx.sql("SELECT FROM {store}.pods WHERE state = 'held'"))
    restore = await back_up(phalanx)
    await phalanx.start("binder")
    await phalanx.job("high", state="running")
    running = await live_uids(phalanx, "high", 1)

    await restore()
    await phalanx.start()

    await phalanx.rows("stray_pods", 1, job="high")
    await phalanx.rows("gpus", 1, foreign_used=1)
    await phalanx.job("low", state="pending")
    await phalanx.rows("gpus", 1, used=0, foreign_used=1)
    assert await live_uids(phalanx, "high", 1) == running


async def test_a_cancel_by_labels_that_is_read_again_spares_the_jobs_sent_after_it(phalanx, monkeypatch):
    def submit(name):
        return {"submit": {"name": name, "roles": [role()], "labels": {"sweep": "a"}}}

    restore = await back_up(phalanx)
    await phalanx.start("intake")
    await phalanx.send(submit("old"), partition=0)
    await phalanx.job("old")
    await phalanx.send({"cancel": {"labels": {"sweep": "a"}}}, partition=1)
    await phalanx.job("old", state="cancelled")
    await phalanx.send(submit("new"), partition=0)
    await phalanx.job("new")
    await restore()
    poll, waiting = Membership.poll, {}

    async def the_submits_first(membership, timeout, most=2000, among=(), *more):
        waiting.update(await poll(membership, timeout, most, among, *more))
        has_both = len(await phalanx.sql("SELECT FROM jobs")) == 2
        return {key: waiting.pop(key) for key in list(waiting) if key in among and (key[1] == 0 or has_both)}

    monkeypatch.setattr(Membership, "poll", the_submits_first)
    await phalanx.start("intake")

    await phalanx.job("old", state="cancelled")
    await phalanx.job("new", state="pending")


@pytest.fixture
async def replicated(sandbox, tmp_path):
    """An installation on a Postgres of its own, and the standby that its URL also names."""
    with own_servers() as servers:
        primary = await servers.postgres()
        standby = await servers.postgres(standby_of=primary)
        await primary.set("synchronous_standby_names", "")
        url = (
            f"postgresql://phalanx@{primary.address},{standby.address}/postgres?target_session_attrs=primary"
        )
        own, config = copy.copy(sandbox), yaml.safe_load(sandbox.config.read_text())
        own.postgres = config["postgres"]["url"] = url
        own.config = tmp_path / "own.yaml"
        own.config.write_text(yaml.safe_dump(config))
        async with installed(own, tmp_path) as phalanx:
            yield phalanx, primary, standby


async def test_running_services_come_through_a_failover_that_loses_commits(replicated):
    phalanx, primary, standby = replicated
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await phalanx.submit("before")
    await phalanx.job("before", state="running")
    await until(lambda: standby.answers(f"SELECT state = 'running' FROM {phalanx.prefix}.jobs"))
    await standby.set("primary_conninfo", "")
    await until(lambda: primary.sql("SELECT count(*) = 0 FROM pg_stat_replication"))
    await phalanx.submit("lost")
    await phalanx.job("lost", state="running")
    running = {job: await live_uids(phalanx, job, 1) for job in ("before", "lost")}
    highest = await numbers(phalanx)

    primary.kill()
    await phalanx._pool.expire_connections()
    await phalanx.submit("new")
    await standby.promote()

    new = await phalanx.job("new", state="running")
    again = await phalanx.job("lost", reason="Held")
    await phalanx.rows("stray_pods", 1, job="lost")
    await phalanx.rows("nodes", 1, resource="cpu", used=2, foreign_used=1)
    assert {job: await live_uids(phalanx, job, 1) for job in running} == running
    assert min(new["job_id"], again["job_id"]) > highest["jobs"]
    assert (await numbers(phalanx, epoch="min(epoch)"))["epoch"] > highest["epoch"]
    events = await phalanx.published()
    assert len({event["id"] for event in events}) == len({str(event) for event in events})
