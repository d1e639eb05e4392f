"""Taking over from another scheduler, going back to it, and losing nothing over a restart."""

from tests.rig.installation import role
from tests.rig.native import VOLCANO, template


async def versions(phalanx, native):
    pods = await phalanx.cluster.pods(phalanx.namespace)
    groups = (await phalanx.cluster.client.request("GET", native.path(VOLCANO, "PodGroup")))["items"]
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in pods + groups}


async def bind(phalanx, native, name, node):
    body = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
    await phalanx.cluster.client.request("POST", native.path("v1", "Pod", f"{name}/binding"), body)


async def test_running_gangs_are_adopted_as_they_are(phalanx, native):
    phalanx.configure(scheduling={"repairSeconds": 0.1})
    await phalanx.cluster.add_node("n", cpu=5)
    await native.queue("small", capability={"cpu": 2})
    await native.group("over", 3, queue="small")
    await native.pods("over", 3, nodeName="n", schedulerName="volcano")
    await native.group("partial", 4)
    await native.pods("partial", 2, nodeName="n", schedulerName="volcano")
    await phalanx.submit("waiting", role())

    await phalanx.start()

    await phalanx.job("waiting", reason="InsufficientResources")
    await native.status(VOLCANO, "PodGroup", "partial", phase="Unknown", running=2)
    await phalanx.rows("queues", 1, name="small", resource="cpu", used=3)
    assert await phalanx.rows("nodes", 1, resource="cpu", used=5, foreign_used=0)
    assert await phalanx.job("partial", state="running", running=2, min_available=2, attempt=1)
    assert list((await native.nodes()).values()) == ["n"] * 5


async def test_shadow_mode_fills_the_views_and_writes_nothing(phalanx, native):
    phalanx.configure(adoption={"shadow": True})
    await phalanx.cluster.add_node("n", cpu=4)
    await native.group("g", 2, networkTopology={"mode": "soft"})
    await native.pods("g", 2)
    await native.pod("huge", cpu=5)
    untouched = await versions(phalanx, native)
    await phalanx.start()

    await phalanx.job("g", reason="Shadow", message="would start 2 pods on n")
    await phalanx.job("huge", reason="TooLarge")
    assert await versions(phalanx, native) == untouched
    for running in (1, 2):
        await bind(phalanx, native, f"g-{running - 1}", "n")
        await phalanx.job("g", state="running", running=running)
    await native.pod("last", run="sleep 1.5", nodeName="n")
    await phalanx.job("last", state="succeeded")

    now = await versions(phalanx, native)
    events = await phalanx.cluster.client.request("GET", native.path("v1", "Event"))
    assert (now["g"], now["huge"], events["items"]) == (untouched["g"], untouched["huge"], [])
    assert await phalanx.history("g") == ["accepted", "starting", "running"]


async def test_pods_outside_the_adopted_namespaces_are_foreign(phalanx, native):
    other = await phalanx.cluster.add_namespace()
    await phalanx.cluster.add_node("n", cpu=2)
    await native.group("g", 2, namespace=other)
    await native.pods("g", 2, namespace=other)
    await phalanx.start()
    await phalanx.job("g", state="running")
    await native.pod("ours")
    await phalanx.job("ours", reason="InsufficientResources")

    phalanx.configure(adoption={"namespaces": [phalanx.namespace]})

    await phalanx.job("g", state="cancelled", reason="Disowned")
    await phalanx.rows("nodes", 1, resource="cpu", used=0, foreign_used=2)
    await native.pod("theirs", namespace=other)
    await phalanx.cluster.add_node("m", cpu=2)
    await phalanx.job("ours", state="running")
    assert await native.nodes(other) == {"g-0": "n", "g-1": "n", "theirs": None}
    assert await native.nodes() == {"ours": "m"}


async def test_a_job_that_succeeded_unseen_does_not_count_for_the_next_in_its_group(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=4)
    await native.group("g", 2)
    await phalanx.start("observer")
    await native.job("first", 2, template("g", run="sleep 2", nodeName="n"))
    await phalanx.job("g", running=2)
    await phalanx.stop("observer")
    await native.status("batch/v1", "Job", "first", succeeded=2)
    await native.job("second", 1, template("g"))
    await native.status("batch/v1", "Job", "second", active=1)

    await phalanx.start("observer")

    await phalanx.job("g", state="succeeded", succeeded=2)
    assert await phalanx.job("g", state="pending", reason="WaitingForPods", succeeded=0)


async def test_an_observer_catches_up_with_what_happened_while_it_was_down(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await native.group("g", 1)
    await native.pods("g", 2)
    await native.pod("lone")
    before = await phalanx.job("g", running=2)
    await phalanx.job("lone", state="running")

    await phalanx.stop("observer")
    for name in ("g-0", "lone"):
        await native.delete("v1", "Pod", name, gracePeriodSeconds=0)
    await native.pod("lone")
    await native.pods("g", 2, first=2)
    await phalanx.start("observer")

    await phalanx.job("g", job_id=before["job_id"], running=3, replicas=3)
    await phalanx.job("lone", state="cancelled")
    await phalanx.job("lone", state="running")
    assert await phalanx.rows("nodes", 1, resource="cpu", used=4, foreign_used=0)
