"""Pods get their devices through ResourceClaims, and give them back."""

import pytest

from phalanx.adapters.kubernetes.claims import claims_path
from tests.rig.devices import Driver, cel, claiming, entry, gpu
from tests.rig.installation import role

GPU = "nvidia.com/gpu"


@pytest.fixture
async def driver(phalanx):
    made = Driver(phalanx.cluster, phalanx.namespace)
    await made.add_class(config=[{"opaque": {"driver": made.name, "parameters": {"sharing": "time"}}}])
    return made


async def start_with(phalanx, driver, **nodes):
    for name, devices in nodes.items():
        await phalanx.cluster.add_node(name, cpu=16, labels={"nvidia.com/gpu.product": "h100"})
        await driver.add_slice(name, devices)
    await phalanx.start()


async def nothing_is_allocated(phalanx, driver):
    async def is_so():
        return not await driver.allocated()

    await phalanx.until(is_so)


async def test_fractions_share_one_gpu_and_a_whole_request_takes_the_other(phalanx, driver):
    await start_with(phalanx, driver, a=[gpu(0), gpu(1)])
    await phalanx.submit("parts", role(replicas=4, gpus=0.25))
    await phalanx.submit("whole", role(gpus=1))

    await phalanx.job("parts", state="running")
    await phalanx.job("whole", state="running")
    await phalanx.submit("late", role(gpus=0.1, command="sleep 0"))
    await phalanx.job("late", reason="InsufficientResources")
    taken = sorted((each["consumedCapacity"]["memory"], each["device"]) for each in await driver.allocated())
    assert [memory for memory, _ in taken] == [str(20 * 2**30)] * 4 + [str(80 * 2**30)]
    assert len({device for _, device in taken[:4]} - {taken[4][1]}) == 1
    await phalanx.rows("queues", 1, name="default", resource=f"{GPU}@h100", used=2)
    gpus = await phalanx.rows("gpus", 2, used=1, free=0, device_type="h100")
    assert sorted(row["jobs"] for row in gpus) == [
        [f"{phalanx.namespace}/{name}"] for name in ("parts", "whole")
    ]

    for name in ("parts", "whole"):
        await phalanx.command("cancel", name)
    await phalanx.job("late", state="succeeded")
    await nothing_is_allocated(phalanx, driver)


async def test_a_gang_gets_what_its_template_selects_or_nothing(phalanx, driver):
    devices = [gpu(number, False, numa=number // 2, large=number > 0) for number in range(4)]
    await start_with(phalanx, driver, a=devices, b=devices)
    large = driver.request(count=2, selectors=cel(f'device.attributes["{driver.name}"].large'))
    await driver.add_template("pair", large, constraints=[{"matchAttribute": f"{driver.name}/numa"}])
    await phalanx.submit("three", claiming("pair", 3))
    told = await phalanx.job("three", reason="TooLarge")
    assert "there are enough for 2" in told["message"] and not await driver.claims()

    await phalanx.submit("two", claiming("pair", 2))

    await phalanx.job("two", state="running")
    found = {(each["pool"], each["device"]) for each in await driver.allocated()}
    assert found == {(node, f"gpu-{number}") for node in "ab" for number in (2, 3)}
    config = (await driver.claims())[0]["status"]["allocation"]["devices"]["config"]
    assert [(each["source"], each["requests"]) for each in config] == [("FromClass", ["gpu"])]
    await phalanx.rows("queues", 1, name="default", resource=GPU, used=4)


async def test_pods_of_two_jobs_share_a_claim_that_counts_once(phalanx, driver):
    phalanx.configure(queues=[{"name": "default", "max": {GPU: 1}}])
    await start_with(phalanx, driver, a=[gpu(0, False)], b=[gpu(0, False)])
    await driver.add_claim("ours")
    await phalanx.submit("first", claiming("ours", 2, shared=True))
    await phalanx.job("first", state="running")
    await phalanx.submit("second", claiming("ours", shared=True))

    await phalanx.job("second", state="running")

    (result,) = await driver.allocated()
    assert len(result["pods"]) == 3
    await phalanx.rows("gpus", 1, used=1)
    await phalanx.rows("pods", 3, node=result["pool"])


async def test_a_claim_that_another_scheduler_allocated_is_foreign_room(phalanx, driver):
    await driver.allocate("theirs", "a", "gpu-0")
    await start_with(phalanx, driver, a=[gpu(0, False), gpu(1, False)])
    await phalanx.submit("pair", role(replicas=2, gpus=1))
    await phalanx.job("pair", reason="TooLarge")
    await phalanx.rows("nodes", 1, resource=GPU, allocatable=2, foreign_used=1)

    await phalanx.cluster.delete(claims_path(phalanx.namespace, "theirs"))

    await phalanx.job("pair", state="running")


async def test_native_pods_get_claimed_devices_and_plain_gpus(phalanx, native, driver):
    await start_with(phalanx, driver, a=[gpu(0), gpu(1), gpu(2)])
    await driver.add_template("one")
    await native.group("gang", 2)
    await native.pod("claims", "gang", resourceClaims=[entry("one")])
    await native.pod("plain", "gang", gpus=2)

    await phalanx.job("gang", state="running")

    found = await driver.allocated()
    assert sorted(name for each in found for name in each["pods"]) == ["claims", "plain", "plain"]
    assert len({each["device"] for each in found}) == 3
    status = (await native.get("v1", "Pod", "plain"))["status"]["extendedResourceClaimStatus"]
    assert [each["resourceName"] for each in status["requestMappings"]] == [GPU]


async def test_a_guarantee_is_reclaimed_from_the_very_device_that_a_claim_needs(phalanx, driver):
    phalanx.configure(queues=[{"name": "owner", "min": {f"{GPU}@h100": 1}}, {"name": "guest"}])
    await start_with(phalanx, driver, a=[gpu(0, large=False), gpu(1, large=True)])
    await driver.add_template(
        "large", driver.request(selectors=cel(f'device.attributes["{driver.name}"].large'))
    )
    await phalanx.submit("guests", role(replicas=2, gpus=1), queue="guest", minAvailable=1)
    await phalanx.job("guests", running=2)

    await phalanx.submit("owner", claiming("large"), queue="owner")

    await phalanx.job("owner", state="running")
    await phalanx.rows("pods", 1, job="owner", devices=[f"{driver.name}/a/gpu-1"])
    await phalanx.rows("preemptions", 1, ground="guarantee")


async def test_a_selector_that_errs_or_costs_too_much_stops_only_its_own_job(phalanx, driver):
    await start_with(phalanx, driver, a=[gpu(0)])
    ten = str(list(range(10)))
    selectors = {
        "errs": 'device.attributes["x"].colour == "red"',
        "costs": f"{ten}.all(a, {ten}.all(b, {ten}.all(c, {ten}.all(d, a + b + c + d >= 0))))",
        "fine": 'device.capacity[device.driver].memory.isGreaterThan(quantity("40Gi"))',
    }
    for name, expression in selectors.items():
        await driver.add_template(name, driver.request(selectors=cel(expression)))
        await phalanx.submit(name, claiming(name))

    await phalanx.job("fine", state="running")

    assert "colour" in (await phalanx.job("errs", reason="ClaimNotReady"))["message"]
    assert "costs too much" in (await phalanx.job("costs", reason="ClaimNotReady"))["message"]


@pytest.mark.parametrize("is_native", [False, True])
async def test_the_devices_of_a_pod_that_is_never_bound_are_given_back(phalanx, native, driver, is_native):
    await start_with(
        phalanx, driver, a=[gpu(0) | {"bindingConditions": ["Attached"], "bindingFailureConditions": ["No"]}]
    )
    await (native.pod("stuck", gpus=1) if is_native else phalanx.submit("stuck", role(gpus=1)))
    await phalanx.rows("pods", 1, reason="ClaimNotReady")
    assert await driver.allocated()

    await phalanx.command("cancel", "stuck")

    await nothing_is_allocated(phalanx, driver)


async def test_a_pod_is_bound_once_the_driver_reports_its_binding_condition(phalanx, driver):
    await start_with(
        phalanx,
        driver,
        a=[gpu(0, False) | {"bindingConditions": ["Attached"], "bindingFailureConditions": ["No"]}],
    )
    await phalanx.submit("job", role(gpus=1))
    assert "Attached" in (await phalanx.rows("pods", 1, reason="ClaimNotReady"))[0]["message"]
    (claim,) = await driver.claims()
    condition = {"type": "Attached", "status": "True", "reason": "Done", "message": ""}
    device = {"driver": driver.name, "pool": "a", "device": "gpu-0"}
    device["conditions"] = [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]

    path = claims_path(phalanx.namespace, claim["metadata"]["name"]) + "/status"
    await phalanx.cluster.patch(path, {"status": {"devices": [device]}})

    await phalanx.job("job", state="running")


async def test_a_device_is_not_allocated_again_before_its_last_claim_lets_go(phalanx, driver):
    await start_with(phalanx, driver, a=[gpu(0, False)])
    await phalanx.submit("first", role(gpus=1))
    await phalanx.job("first", state="running")
    (claim,) = await driver.claims()
    path = claims_path(phalanx.namespace, claim["metadata"]["name"])
    # Without Kubernetes's own finalizer, its controller leaves the allocation.
    await phalanx.cluster.patch(path, {"metadata": {"finalizers": [], "ownerReferences": []}})
    await phalanx.command("cancel", "first")
    await phalanx.submit("second", role(gpus=1))

    (waiting,) = await phalanx.rows("pods", 1, job="second", reason="ClaimNotReady")
    assert "an earlier claim" in waiting["message"] and len(await driver.allocated()) == 1
    await phalanx.cluster.delete(path)
    await phalanx.job("second", state="running")


async def test_a_small_job_moves_so_that_a_gang_fits(phalanx):
    phalanx.configure(scheduling={"consolidation": {"enabled": True}})
    for name in "ab":
        await phalanx.cluster.add_node(name, cpu=16, gpus=4)
    await phalanx.start()
    for name, gpus in (("left", 1), ("filler", 3), ("right", 2)):
        await phalanx.submit(name, role(gpus=gpus))
        await phalanx.job(name, state="running")
    await phalanx.command("cancel", "filler")
    await phalanx.rows("gpus", 5, free=1)

    await phalanx.submit("wide", role(gpus=4))

    await phalanx.job("wide", state="running")
    (move,) = await phalanx.rows("preemptions", 1, ground="consolidate")
    await phalanx.job(move["job"], state="running", attempt=2)


async def test_a_gang_whose_pods_wait_for_their_claims_starts_under_another_binder(phalanx, driver):
    quotas = f"/api/v1/namespaces/{phalanx.namespace}/resourcequotas"
    hard = {"count/resourceclaims.resource.k8s.io": "0"}
    await phalanx.cluster.create(quotas, {"metadata": {"name": "none"}, "spec": {"hard": hard}})

    async def is_counted():
        return (await phalanx.cluster.client.find(f"{quotas}/none"))["status"].get("used")

    await phalanx.until(is_counted)
    await start_with(phalanx, driver, a=[gpu(0), gpu(1)])
    await driver.add_template("one", driver.request())
    await phalanx.submit("two", claiming("one", 2))
    await phalanx.pods("two", 2)
    await phalanx.stop("binder")

    await phalanx.cluster.delete(f"{quotas}/none")
    await phalanx.start("binder")

    await phalanx.job("two", state="running")


async def test_a_gang_that_restarts_in_its_room_keeps_its_devices(phalanx, driver):
    await start_with(phalanx, driver, a=[gpu(0), gpu(1)])
    await phalanx.submit("whole", role(replicas=2, gpus=1), framework="pytorch")
    before = await phalanx.rows("pods", 2, state="running")

    await phalanx.cluster.delete(f"/api/v1/namespaces/{phalanx.namespace}/pods/{before[0]['name']}")

    after = await phalanx.rows("pods", 2, state="running", attempt=2)
    assert {row["index"]: row["devices"] for row in after} == {row["index"]: row["devices"] for row in before}
    assert len(await driver.allocated()) == 2


@pytest.mark.parametrize("is_forgotten", [False, True], ids=["placed again", "adopted again"])
@pytest.mark.parametrize("has_a_driver", [False, True], ids=["device plugin", "other devices"])
async def test_a_native_pod_that_goes_elsewhere_keeps_nothing_of_its_first_claim(
    phalanx, native, driver, has_a_driver, is_forgotten
):
    await start_with(
        phalanx, driver, a=[gpu(0) | {"bindingConditions": ["Attached"], "bindingFailureConditions": ["No"]}]
    )
    await native.pod("moved", gpus=1)
    await phalanx.rows("pods", 1, reason="ClaimNotReady")
    await phalanx.stop()
    if has_a_driver:
        await driver.add_slice("b", [gpu(0, shareable=False)])
    await phalanx.cluster.add_node("b", cpu=16, gpus=0 if has_a_driver else 1)
    await phalanx.cluster.delete("/api/v1/nodes/a")
    if is_forgotten:
        await phalanx.sql("DELETE FROM {store}.jobs")

    await phalanx.start()

    await phalanx.rows("pods", 1, name="moved", node="b", state="running")
    assert [each["pool"] for each in await driver.allocated()] == ["b"] * has_a_driver
    assert (
        "extendedResourceClaimStatus" in (await native.get("v1", "Pod", "moved"))["status"]
    ) == has_a_driver


async def test_a_native_pod_that_has_ended_and_stays_gives_its_plain_gpu_to_the_next(phalanx, native, driver):
    await start_with(phalanx, driver, a=[gpu(0, shareable=False)])
    await native.pod("first", gpus=1, run="sleep 0")
    await phalanx.job("first", state="succeeded")

    await native.pod("second", gpus=1)

    await phalanx.job("second", state="running")
    assert [each["pods"] for each in await driver.allocated()] == [["second"]]
    assert (await native.get("v1", "Pod", "first"))["status"]["phase"] == "Succeeded"
