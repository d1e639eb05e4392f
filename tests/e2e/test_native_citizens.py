"""Gangs without a PodGroup, and what native jobs share with those from Kafka."""

from tests.rig.installation import role
from tests.rig.native import template
from tests.rig.witness import witnessing

GANG = {"phalanx/min-available": "all"}
HYPERNODES = "topology.volcano.sh/v1alpha1"


async def gang(native, name, pods, annotations=None, **spec):
    metadata = {"annotations": GANG | (annotations or {})}
    spec = {"parallelism": pods, "completions": pods, "template": template()} | spec
    await native.create("batch/v1", "Job", name, None, metadata, spec=spec)


async def test_a_batch_job_is_a_gang_only_if_it_opts_in(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()

    await gang(native, "together", 3, {"phalanx/user": "ada"})
    await phalanx.job("together", reason="TooLarge", min_available=3, owner="ada")
    await native.job("apart", 3, template())

    await phalanx.rows("jobs", 2, state="running", replicas=1)


async def test_a_kind_from_the_config_makes_gangs_and_follows_its_owners_size(phalanx, native):
    row = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "ElasticQuota", "size": "spec.max.pods"}
    phalanx.configure(adoption={"ownerKinds": [row | {"nameLabel": "of"}]})
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    for index in range(2):
        await native.pod(f"p{index}", labels={"of": "late"})
    await native.create(row["apiVersion"], row["kind"], "late", spec={"max": {"pods": 3}})
    await phalanx.job("late", reason="WaitingForPods", min_available=3)

    await native.edit(row["apiVersion"], row["kind"], "late", spec={"max": {"pods": 2}})

    await phalanx.job("late", running=2)
    assert len(await phalanx.rows("jobs")) == 1


async def test_hold_reprioritize_and_cancel_reach_a_native_job(phalanx, native):
    await phalanx.start()
    await gang(native, "a.b", 2)
    await phalanx.job("a.b", state="pending", replicas=2)
    await phalanx.command("hold", "a.b")
    await phalanx.command("reprioritize", "a.b", priority=7)
    await phalanx.job("a.b", reason="Held", priority=7)
    await phalanx.cluster.add_node("n", cpu=3)
    await phalanx.submit("later")
    await phalanx.job("later", state="running")
    await phalanx.job("a.b", reason="Held")

    await phalanx.command("release", "a.b")
    await phalanx.job("a.b", state="running", priority=7)
    old = {name for name in await native.nodes() if name.startswith("a.b")}
    await phalanx.command("cancel", "a.b")

    async def replacement():
        return next(
            (name for name in await native.nodes() if name.startswith("a.b") and name not in old), None
        )

    name = await phalanx.until(replacement, timeout=60)
    assert (await native.events(name, "FailedScheduling"))[0]["message"].startswith("Cancelled")
    assert [each["state"] for each in await phalanx.rows("jobs", name="a.b")] == ["cancelled"]
    assert (await native.nodes())[name] is None and not old & (await native.nodes()).keys()


async def test_cancelling_a_waiting_native_job_deletes_its_pods(phalanx, native):
    await phalanx.start()
    await native.group("g", 2)
    await native.pods("g", 2)
    await phalanx.job("g", replicas=2)

    await phalanx.command("cancel", "g")

    await phalanx.rows("pods", 2, job="g", state="cancelled")
    assert await native.nodes() == {}
    assert [each["state"] for each in await phalanx.rows("jobs")] == ["cancelled"]


async def test_a_native_time_limit_lets_it_backfill_and_ends_it(phalanx, native):
    phalanx.configure(scheduling={"backfill": {"mode": "safe"}})
    await phalanx.cluster.add_node("n", cpu=3)
    await phalanx.start()
    await gang(native, "first", 1, activeDeadlineSeconds=3600)
    await phalanx.job("first", state="running", time_limit_seconds=3600)
    await phalanx.submit("head", role(replicas=3))
    await phalanx.job("head", reason="InsufficientResources")

    await gang(native, "endless", 2)
    await phalanx.job("endless", reason="Reserved")
    await gang(native, "short", 2, {"phalanx/time-limit-seconds": "2"})

    await phalanx.job("short", state="failed", reason="TimeLimit")
    await phalanx.rows("pods", 2, job="short", state="cancelled")


async def test_a_queues_time_limit_binds_no_native_job_that_runs_already(phalanx, native):
    queue = {"name": "default", "maxTimeLimitSeconds": 600}
    phalanx.configure(queues=[queue])
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await gang(native, "old", 1)
    assert (await phalanx.job("old", state="running"))["time_limit_seconds"] is None

    phalanx.configure(queues=[queue | {"limitNativeJobs": True}])
    await gang(native, "new", 1)
    await gang(native, "long", 1, {"phalanx/time-limit-seconds": "601"})

    await phalanx.job("new", state="running", time_limit_seconds=600)
    await phalanx.job("long", reason="Forbidden")
    assert (await phalanx.job("old", state="running"))["time_limit_seconds"] is None


async def test_a_hard_network_topology_keeps_a_gang_under_one_hypernode(phalanx, native, sandbox):
    for name in ("a0", "a1", "b0"):
        await phalanx.cluster.add_node(name, cpu=1)
    for name in "ab":
        members = [{"type": "Node", "selector": {"regexMatch": {"pattern": f"^{name}"}}}]
        await native.create(HYPERNODES, "HyperNode", name, spec={"tier": 1, "members": members})
    await phalanx.start()

    async with witnessing(sandbox.kubeconfig, phalanx.namespace):
        await native.group("g", 3, networkTopology={"mode": "hard", "highestTierAllowed": 1})
        await native.pods("g", 3)
        assert "phalanx/tier-1" in (await phalanx.job("g", reason="TooLarge"))["message"]
        members = [{"type": "Node", "selector": {"regexMatch": {"pattern": "0|1"}}}]
        await native.edit(HYPERNODES, "HyperNode", "a", spec={"members": members})
        await phalanx.job("g", running=3)


async def test_a_kafka_roles_subgroups_each_keep_to_a_rack(phalanx):
    for rack in "ab":
        await phalanx.cluster.add_node(rack, cpu=3, labels={"rack": rack})
    await phalanx.start()

    await phalanx.submit("j", role(replicas=4, subgroupSize=2, topology={"required": "rack"}))

    pods = await phalanx.rows("pods", 4, state="running")
    assert len({(pod["index"] // 2, pod["node"]) for pod in pods}) == 2
