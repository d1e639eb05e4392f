"""Interleavings that would lose or double work, each staged on the real servers."""

import asyncio
from itertools import pairwise

import pytest

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.epochs import require_epoch, take_over
from phalanx.adapters.redis.inventory import Changes, Cursor, open_inventory
from phalanx.model.errors import Fenced, Unavailable
from phalanx.model.nodes.cluster import Surroundings
from tests.rig.gates import Gate
from tests.rig.installation import role

CREATE = "phalanx.adapters.kubernetes.pods.create_pod"
COMMIT = "phalanx.scheduler.running.commit"


@pytest.fixture
async def one_node(phalanx):
    await phalanx.cluster.add_node("n", cpu=2)
    return phalanx


@pytest.fixture
def short_leases(phalanx, monkeypatch):
    for module in ("leasing", "dispatching"):
        monkeypatch.setattr(f"phalanx.binder.{module}.LEASE_SECONDS", 1)
    phalanx.configure(kubernetes={"requestTimeoutSeconds": 2})


@pytest.mark.parametrize("in_a_new_era", [False, True])
async def test_a_pod_that_a_paused_binder_creates_after_a_cancel_is_removed(
    one_node, monkeypatch, short_leases, in_a_new_era
):
    create = Gate(monkeypatch, CREATE)
    await one_node.start()
    await one_node.submit("job", role(cpu=2))
    await one_node.until(create.reached.is_set)
    (claim,) = await one_node.sql("SELECT doubt_until FROM {store}.pods")
    await one_node.command("cancel", "job")
    await one_node.submit("next", role(cpu=2))

    successor = await one_node.job("next", state="running")
    if in_a_new_era:
        await one_node.stop("observer")
    create.open()
    await one_node.until(create.passed.is_set)
    if in_a_new_era:
        await one_node.sql("VACUUM FULL {store}.eras")
        await one_node.start("observer")

    assert successor["started_at"] >= claim["doubt_until"]
    await one_node.pods("job", 0)
    await one_node.job("next", running=1)


async def test_a_binder_sends_nothing_past_its_deadline(one_node, monkeypatch, short_leases):
    order = Gate(monkeypatch, "phalanx.binder.calling.Caller.carry_out")
    create = Gate(monkeypatch, CREATE)
    await one_node.start()
    await one_node.submit("job")
    await one_node.until(order.reached.is_set)
    await one_node.command("cancel", "job")
    await one_node.rows("pods", 1, state="cancelled")

    order.open()
    await one_node.until(order.passed.is_set)

    assert not create.reached.is_set()


async def test_a_create_whose_answer_is_lost_is_not_doubled(one_node, monkeypatch):
    await one_node.start("intake", "scheduler", "binder", "observer")
    await one_node.stop("observer")
    create = Gate(monkeypatch, CREATE, after=True)
    create.open(Unavailable("kubernetes", "timed out"))
    await one_node.submit("job")

    async def uid():
        return (await one_node.sql("SELECT max(uid) AS uid FROM {store}.pods"))[0]["uid"]

    assert await one_node.until(uid) == (await one_node.pods("job", 1))[0]["metadata"]["uid"]
    assert await one_node.sql("SELECT claims FROM {store}.pods") == [{"claims": 2}]


async def test_a_pod_that_is_made_and_deleted_unseen_is_made_again(one_node, monkeypatch):
    await one_node.start()
    await one_node.stop("observer")
    create = Gate(monkeypatch, CREATE, after=True)
    await one_node.submit("job")
    (first,) = await one_node.pods("job", 1)
    await one_node.cluster.delete(f"/api/v1/namespaces/{one_node.namespace}/pods/{first['metadata']['name']}")
    await one_node.pods("job", 0)

    create.open(Unavailable("kubernetes", "timed out"))
    await one_node.start("observer")

    await one_node.job("job", state="running", attempt=1)
    (row,) = await one_node.rows("pods", 1)
    assert row["uid"] != first["metadata"]["uid"]


async def test_a_retry_does_not_take_the_last_attempts_exit_for_its_own(one_node):
    await one_node.start()
    await one_node.submit("job", role(command="sleep 1; exit 1"), retries=5)
    (first,) = await one_node.rows("pods", 1, attempt=1, state="failed")
    await one_node.stop("observer")
    await one_node.start("observer")

    (second,) = await one_node.rows("pods", 1, attempt=2, state="failed")

    assert first["name"] != second["name"]
    (retry,) = await one_node.rows("job_events", 1, type="requeued", attempt=3)
    assert second["name"] in retry["message"]


async def test_a_pod_that_vanishes_while_the_observer_is_down_is_replaced(one_node):
    await one_node.start()
    await one_node.submit("job", role(replicas=2))
    await one_node.job("job", running=2)
    await one_node.stop("observer")
    name = (await one_node.pods("job", 2))[0]["metadata"]["name"]
    await one_node.cluster.delete(
        f"/api/v1/namespaces/{one_node.namespace}/pods/{name}", gracePeriodSeconds=0
    )

    await one_node.start("observer")

    await one_node.rows("pods", 1, name=name, reason="PodLost", state="failed")
    await one_node.job("job", running=2, attempt=1)


async def test_only_our_own_orphans_are_removed(one_node):
    await one_node.sql("SELECT setval('{store}.pods_id_seq', 1000)")
    await one_node.start()
    await one_node.submit("job", role(cpu="100m"))
    (pod,) = await one_node.pods("job", 1)
    ours = {key: pod["metadata"][key] for key in ("labels", "annotations")}
    unknown = ours["annotations"] | {"phalanx/placement": "999"}
    for name, metadata in {
        "a-debug-copy": ours,
        "another-installations-999": ours | {"annotations": unknown | {"phalanx/instance": "other"}},
        "orphan-999": ours | {"annotations": unknown},
    }.items():
        await one_node.cluster.add_pod(
            one_node.namespace, name, {"cpu": "100m"}, metadata=metadata, nodeName="n"
        )

    left = {each["metadata"]["name"] for each in await one_node.pods("job", 3)}

    assert left == {pod["metadata"]["name"], "a-debug-copy", "another-installations-999"}


async def test_a_cancel_that_commits_during_a_plan_drops_the_unit_and_its_evictions(one_node, monkeypatch):
    await one_node.start()
    await one_node.submit("low", role(cpu=2))
    await one_node.job("low", state="running")
    commit = Gate(monkeypatch, COMMIT)
    await one_node.submit("high", role(cpu=2), priority=9)
    await one_node.until(commit.reached.is_set)
    await one_node.command("cancel", "high")
    await one_node.job("high", state="cancelled")

    commit.open()
    await one_node.until(commit.passed.is_set)

    assert await one_node.sql("SELECT state, stop FROM {store}.pods") == [{"state": "running", "stop": None}]
    await one_node.submit("next", role(cpu=2), priority=9)
    await one_node.job("next", state="running")


@pytest.mark.parametrize("committed", [False, True])
async def test_a_commit_of_unknown_result_places_the_gang_once(one_node, monkeypatch, committed):
    Gate(monkeypatch, COMMIT, after=committed).open(Unavailable("postgres", "connection lost"))
    await one_node.start()

    await one_node.submit("job", role(replicas=2))
    await one_node.job("job", running=2)
    await one_node.submit("next")

    await one_node.job("next", state="pending", reason="InsufficientResources")
    await one_node.rows("pods", 2)


async def test_a_takeover_ends_the_old_writers_transaction_and_shuts_it_out(phalanx):
    database = Database(phalanx.settings.postgres)
    try:
        old = await take_over(database, "pool/default")
        with pytest.raises(Unavailable):
            async with database.transaction() as transaction:
                await require_epoch(transaction, old)
                await take_over(database, "pool/default")
        with pytest.raises(Fenced):
            async with database.transaction() as transaction:
                await require_epoch(transaction, old)
        with pytest.raises(Fenced):
            await take_over(database, "pool/default", old)
    finally:
        await database.close()


async def test_an_old_observer_cannot_write_the_inventory(phalanx):
    whole = Changes({}, Surroundings(), whole=True)
    async with open_inventory(phalanx.settings.redis, phalanx.prefix) as inventory:
        old = await inventory.write(1, Cursor(), whole)
        new = await inventory.write(2, Cursor(), whole)

        for changes in (whole, Changes({"n": None})):
            with pytest.raises(Fenced):
                await inventory.write(1, old, changes)
        assert (await inventory.read(Cursor()))[0] == new


async def test_nothing_is_planned_on_a_stale_inventory(one_node):
    one_node.configure(redis={"staleSeconds": 2})
    scheduler, *_ = await one_node.start("scheduler", "intake", "binder", "observer")
    await one_node.stop("observer")
    await one_node.until(lambda: "stale" in scheduler.waiting.get("pool default", ""))
    await one_node.submit("job", role(cpu=2))
    await one_node.job("job")
    await one_node.cluster.add_pod(one_node.namespace, "foreign", {"cpu": "1"}, nodeName="n")

    await one_node.start("observer")

    await one_node.job("job", reason="TooLarge")
    await one_node.rows("pods", 0)


async def test_a_relabelled_node_is_not_empty_to_its_new_pool(phalanx):
    pools = [{"name": name, "nodeSelector": {"pool": name}} for name in "ab"]
    phalanx.configure(pools=pools, queues=[{"name": name, "pool": name} for name in "ab"])
    await phalanx.cluster.add_node("n", cpu=3, labels={"pool": "a"})
    await phalanx.start()
    await phalanx.submit("old", role(cpu=2), queue="a")
    await phalanx.job("old", state="running")
    await phalanx.submit("new", role(replicas=3), queue="b", minAvailable=1)

    await phalanx.cluster.patch("/api/v1/nodes/n", {"metadata": {"labels": {"pool": "b"}}})

    await phalanx.job("new", state="running", running=1)
    await phalanx.rows("pods", 1, job="new")
    await phalanx.command("cancel", "old")
    await phalanx.job("new", running=3)
    await phalanx.rows("pods", 3, job="new")


async def test_a_pod_that_the_kubelet_refuses_is_a_lost_member_and_spends_no_retry(one_node, monkeypatch):
    await one_node.cluster.add_node("spare", cpu=4)
    create = Gate(monkeypatch, CREATE)
    await one_node.start()
    await one_node.submit("job", role(cpu=2))
    await one_node.until(create.reached.is_set)
    (planned,) = await one_node.rows("pods", 1)
    size = {"n": "2", "spare": "4"}[planned["node"]]
    await one_node.cluster.add_pod(one_node.namespace, "foreign", {"cpu": size}, nodeName=planned["node"])

    create.open()

    await one_node.rows("pods", 1, state="failed", reason="OutOfcpu")
    await one_node.job("job", state="running")


async def test_events_leave_in_order_through_many_relays(phalanx):
    await phalanx.cluster.add_node("n", cpu=40)
    await phalanx.start("intake", "intake", "binder", "binder", "scheduler", "observer")
    await asyncio.gather(*(phalanx.submit(f"j{n}", role(replicas=2, command="sleep 0")) for n in range(40)))
    await phalanx.rows("jobs", 40, state="succeeded")

    events = sorted(await phalanx.published(), key=lambda event: event["jobId"])

    assert {event["id"] for event in events} == {row["id"] for row in await phalanx.rows("job_events", 160)}
    assert all(b["seq"] == a["seq"] + 1 for a, b in pairwise(events) if a["jobId"] == b["jobId"])
