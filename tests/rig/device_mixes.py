"""Random ResourceSlices and claims, with every feature that allocation has."""

from tests.rig.devices import cel

KINDS = ("plain", "selectors", "alternatives", "all", "match", "tolerations", "two claims")
SHARING_KINDS = ("plain", "selectors", "alternatives", "capacity", "two claims")
POLICIES = (
    None,
    {"default": "2Gi", "validRange": {"min": "1Gi", "step": "1Gi"}},
    {"default": "2Gi", "validRange": {"min": "2Gi", "max": "6Gi"}},
    {"default": "4Gi", "validValues": ["2Gi", "4Gi", "8Gi"]},
)


def shared_slice_spec(random):
    device = _device(random, "d") | {"allowMultipleAllocations": random.random() < 0.85}
    if device["allowMultipleAllocations"] and (policy := random.choice(POLICIES)):
        device["capacity"]["memory"]["requestPolicy"] = policy
    return {"devices": [device]}


def slice_spec(random, *, prefix="d", partitions=True):
    """The devices of one pool. Some are the partitions of one piece of hardware."""
    devices = [_device(random, f"{prefix}{number}") for number in range(random.randint(1, 5))]
    if not (partitions and random.random() < 0.4):
        return {"devices": devices}
    for device in devices:
        device["consumesCounters"] = [
            {"counterSet": "card", "counters": {"parts": {"value": str(random.choice([1, 2, 4]))}}}
        ]
    return {"devices": devices, "sharedCounters": [{"name": "card", "counters": {"parts": {"value": "4"}}}]}


def _device(random, name):
    attributes = {
        "model": {"string": random.choice(["a100", "h100"])},
        "driverVersion": {"version": random.choice(["1.2.0", "1.10.0-rc.1", "1.10.0"])},
        "example.org/healthy": {"bool": random.random() < 0.8},
    } | ({"numa": {"int": random.randint(0, 1)}} if random.random() < 0.9 else {})
    device = {
        "name": name,
        "attributes": attributes,
        "capacity": {"memory": {"value": random.choice(["8Gi", "16Gi"])}},
    }
    if random.random() < 0.15:
        device["taints"] = [
            {"key": "example.org/hot", "value": "yes", "effect": random.choice(["NoSchedule", "NoExecute"])}
        ]
    return device


def _selector(random, driver):
    own, memory = f'device.attributes["{driver}"]', f'device.capacity["{driver}"].memory'
    return random.choice(
        [
            f'{own}.model == "h100"',
            f'{own}.model.upperAscii().matches("^A[0-9]+$")',
            f'{own}.driverVersion.isGreaterThan(semver("1.9.0"))',
            f'{own}.driverVersion.compareTo(semver("1.10.0")) < 0 || {own}.driverVersion.minor() == 3',
            f'{memory}.compareTo(quantity("12Gi")) >= 0',
            f'{memory}.sub(quantity("4Gi")) == quantity("4096Mi")',
            f"cel.bind(own, {own}, has(own.numa) && own.numa == 1)",
            f"{own}.?numa.orValue(0) == 0",
            'device.attributes["example.org"].healthy',
            '!("x" in device.attributes["unknown.example"])',
            f'["h100", "b200"].exists(model, model == {own}.model)',
        ]
    )


def claim_spec(random, driver, kinds, counts):
    def choice(is_first=True):
        # kube-scheduler 1.34 goes astray where a later alternative is `All`.
        wanted = {"deviceClassName": driver, "count": random.choice(counts)}
        if "selectors" in kinds or ("all" in kinds and random.random() < 0.7):
            wanted["selectors"] = cel(*(_selector(random, driver) for _ in range(random.randint(1, 2))))
        if "all" in kinds and is_first and random.random() < 0.7:
            del wanted["count"]
            wanted["allocationMode"] = "All"
        if "tolerations" in kinds:
            wanted["tolerations"] = [
                {
                    "key": "example.org/hot",
                    "operator": "Exists",
                    "effect": random.choice(["NoSchedule", "NoExecute"]),
                }
            ]
        if "capacity" in kinds:
            wanted["capacity"] = {
                "requests": {"memory": random.choice(["1Gi", "1500Mi", "5Gi", "7Gi", "12Gi"])}
            }
        return wanted

    def request(name):
        if "alternatives" in kinds:
            return {
                "name": name,
                "firstAvailable": [choice(each == "best") | {"name": each} for each in ("best", "other")],
            }
        return {"name": name, "exactly": choice()}

    requests = [request(name) for name in ("first", "second")[: random.randint(1, 2)]]
    match = {"matchAttribute": f"{driver}/{random.choice(['numa', 'model'])}"} | random.choice(
        [{}, {"requests": ["first"]}]
    )
    # kube-scheduler reports an error, and no verdict, where `All` breaks a constraint.
    return {
        "devices": {"requests": requests, "constraints": [match] * ("match" in kinds and "all" not in kinds)}
    }
