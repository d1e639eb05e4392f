"""Workers join and leave, and queues and nodes change pools, while jobs run."""

from collections import defaultdict

from phalanx.scheduler import running
from tests.faults.trial import trying
from tests.rig.depth import IS_FULL
from tests.rig.installation import role
from tests.rig.witness import witnessing


async def spread(phalanx, wanted):
    """Waits until `workers` shows each pool once, and the schedulers with these numbers of them."""

    async def is_so():
        rows = await phalanx.sql("SELECT pools FROM workers WHERE service = 'scheduler'")
        pools = {pool for row in rows for pool in row["pools"]}
        return [len(row["pools"]) for row in rows] == wanted and len(pools) == sum(wanted)

    await phalanx.until(is_so, wanted=f"pools spread as {wanted}")


async def test_from_one_worker_of_each_kind_to_four_and_back_under_load(phalanx, monkeypatch):
    commit, writers = running.commit, defaultdict(list)

    async def noting_the_writer(store, mirror, epoch, *arguments):
        outcome = await commit(store, mirror, epoch, *arguments)
        writers[mirror.pool].append((epoch.number, id(store)))
        return outcome

    monkeypatch.setattr(running, "commit", noting_the_writer)
    async with trying(phalanx, pools=4, nodes_per_pool=2) as trial:
        await phalanx.start("observer")
        teams = []
        async with trial.under_load(per_second=4):
            for count in (1, 2, 4, 2, 1) if IS_FULL else (1, 4, 1):
                while len(teams) < count:
                    teams.append(await phalanx.start("intake", "scheduler", "binder", ready=False))
                if leaving := [service for team in teams[:-count] for service in team]:
                    await phalanx.stop(*leaving)
                teams = teams[-count:]
                await spread(phalanx, [4 // count] * count)
                await phalanx.rows("workers", count, service="intake")
                await phalanx.rows("workers", count, service="binder")
                for pool in trial.load.pools:
                    probe = [role(command="sleep 0")]
                    name = await trial.load.submit("probe", probe, queue=f"{pool}-vision", priority=20)
                    await phalanx.rows("pods", job=name)

        assert await trial.verdict() == []
    for history in writers.values():
        epochs = [epoch for epoch, _ in history]
        assert epochs == sorted(epochs)
        assert len(set(history)) == len(set(epochs)) > 1


async def two_pools(phalanx):
    phalanx.configure(
        pools=[{"name": name, "nodeSelector": {"pool": name}} for name in "ab"],
        queues=[{"name": "moving", "pool": "a"}, {"name": "staying", "pool": "b"}],
    )
    for name in "ab":
        await phalanx.cluster.add_node(name, cpu=8, labels={"pool": name})
    await phalanx.start()


async def test_a_queue_moves_to_another_pool_with_its_jobs(phalanx):
    await two_pools(phalanx)
    async with witnessing(phalanx.sandbox.kubeconfig, phalanx.namespace):
        await phalanx.submit("runs", role(cpu=8), queue="moving")
        await phalanx.job("runs", state="running")
        await phalanx.submit("waits", role(cpu=8), queue="moving")
        await phalanx.rows("pending_jobs", 1, name="waits", position=1)

        phalanx.configure(queues=[{"name": "moving", "pool": "b"}, {"name": "staying", "pool": "b"}])
        await phalanx.rows("pods", 1, job="waits", node="b", state="running")
        await phalanx.job("runs", pool="b", state="running", attempt=1)
        await phalanx.submit("next", role(cpu=8))
        await phalanx.rows("pending_jobs", 1, name="next", pool="a", position=1)

        await phalanx.command("cancel", "runs")
        await phalanx.rows("pods", 1, job="next", node="a", state="running")
        await phalanx.rows("queues", 0, name="moving", pool="a")


async def test_a_node_moves_to_a_pool_that_is_added_while_it_is_in_use(phalanx):
    await two_pools(phalanx)
    async with witnessing(phalanx.sandbox.kubeconfig, phalanx.namespace):
        await phalanx.submit("old", role(cpu=6), queue="moving")
        await phalanx.job("old", state="running")

        phalanx.configure(
            pools=[{"name": name, "nodeSelector": {"pool": name}} for name in "abc"],
            queues=[{"name": "moving", "pool": "a"}, {"name": "new", "pool": "c"}],
        )
        await phalanx.cluster.patch("/api/v1/nodes/a", {"metadata": {"labels": {"pool": "c"}}})
        await phalanx.submit("large", role(cpu=8), queue="new")
        await phalanx.rows("nodes", 1, name="a", pool="c", resource="cpu", used=6)
        await spread(phalanx, [3])
        await phalanx.rows("pending_jobs", 1, name="large", position=1)
        await phalanx.job("old", state="running", attempt=1)

        await phalanx.command("cancel", "old")
        await phalanx.rows("pods", 1, job="large", node="a", state="running")
