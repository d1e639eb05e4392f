from phalanx.formats.kubernetes.devices.slices import GROUP_VERSION
from tests.planner.objects import manifest, node, pod, running
from tests.rig.devices import entry, gpu

DRIVER = "gpu.nvidia.com"
CLASS = manifest(GROUP_VERSION, "DeviceClass", DRIVER, spec={})


def with_slice(*devices, **spec):
    spec |= {"driver": DRIVER, "nodeName": "a", "devices": list(devices)}
    spec["pool"] = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    return [node("a"), CLASS, manifest(GROUP_VERSION, "ResourceSlice", "a", spec=spec)]


def claimant(name, *requests, **devices):
    requests = [
        {"name": f"r{at}", "exactly": {"deviceClassName": DRIVER} | each} for at, each in enumerate(requests)
    ]
    spec = {"spec": {"devices": {"requests": requests} | devices}}
    template = manifest(GROUP_VERSION, "ResourceClaimTemplate", name, spec=spec)
    return template, pod(name, resourceClaims=[entry(name)])


def devices_of(answer):
    return [device.rpartition("/")[2] for each in answer["pods"] for device in each.get("devices", ())]


def test_distinct_attribute_passes_over_a_like_device(plan):
    cluster = with_slice(*(gpu(number, False, card=number // 2) for number in range(3)))
    apart = [{"distinctAttribute": f"{DRIVER}/card"}]

    answers = plan(
        cluster,
        *claimant("three", {}, {}, {}, constraints=apart),
        *claimant("two", {}, {}, constraints=apart),
    )

    assert (answers["three"]["outcome"], devices_of(answers["two"])) == ("waits", ["gpu-0", "gpu-2"])


def test_admin_access_shares_a_device_that_is_taken(plan):
    manifests = *claimant("user", {}), *claimant("admin", {"adminAccess": True}), *claimant("late", {})

    answers = plan(with_slice(gpu(0, False)), *manifests)

    assert [devices_of(answers[name]) for name in ("user", "admin", "late")] == [["gpu-0"], ["gpu-0"], []]


def test_a_running_pod_keeps_the_device_that_is_allocated_to_it(plan):
    result = {"request": "r0", "driver": DRIVER, "pool": "a", "device": "gpu-0"}
    status = {"allocation": {"devices": {"results": [result]}}}
    status["reservedFor"] = [{"resource": "pods", "name": "old", "uid": "u"}]
    spec = claimant("old", {})[0]["spec"]["spec"]
    claim = manifest(GROUP_VERSION, "ResourceClaim", "old", spec=spec, status=status)
    old = running("old", "a", metadata={"uid": "u"}, resourceClaims=[entry("old", shared=True)])

    answers = plan([*with_slice(gpu(0, False), gpu(1, False)), claim, old], *claimant("new", {}))

    assert devices_of(answers["new"]) == ["gpu-1"]


def test_a_move_is_shown_with_where_the_job_goes(plan):
    def small(number, on):
        labels = {"phalanx/job": f"small-{number}", "phalanx/job-id": str(number)}
        metadata = {"annotations": {"phalanx/instance": "any"}}
        return running(f"small-{number}", on, 2, labels=labels | {"phalanx/role": "w"}, metadata=metadata)

    cluster = [node("a"), node("b"), small(1, "a"), small(2, "b")]

    answers = plan(cluster, pod("large", 4), config={"scheduling": {"consolidation": {"enabled": True}}})

    ((move,), (placed,)) = answers["large"]["evictions"], answers["large"]["pods"]
    assert (move["ground"], move["node"]) == ("consolidate", placed["node"])
    assert {move["node"], move["movesTo"]} == {"a", "b"}
