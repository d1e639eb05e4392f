import pytest

from phalanx.formats.files.documents import parse_document
from phalanx.formats.kubernetes.pods import pod_requests
from phalanx.model.pods.resources import MAX_AMOUNT


def container(name="main", limits=None, **requests):
    return {"name": name, "resources": {"requests": requests, "limits": limits}}


def sidecar(**requests):
    return container("proxy", **requests) | {"restartPolicy": "Always"}


def charged(*containers, status=None, **spec):
    amounts = dict(pod_requests({"containers": list(containers), **spec}, status=status))
    assert amounts.pop("pods") == 1
    return amounts


def test_a_pod_that_asks_for_nothing_takes_only_its_slot():
    assert charged({"name": "main"}, container(cpu=0)) == {}


def test_a_limit_stands_in_only_for_a_missing_request():
    limits = {"cpu": 3, "memory": "1Ki", "nvidia.com/gpu": 2}
    assert charged(container(limits=limits, cpu=0, memory=5)) == {"memory": 5, "nvidia.com/gpu": 2}


def test_each_resource_has_its_own_init_peak():
    init = [container(cpu=3, memory=1), container(cpu=1, memory=2)]
    app = container(cpu=1, memory=4)
    assert charged(app, app, initContainers=init) == {"cpu": 3000, "memory": 8}


def test_an_init_container_runs_beside_only_the_sidecars_before_it():
    proxy, setup, overhead = sidecar(cpu=2), container(cpu=3), {"cpu": "250m"}
    assert charged(container(cpu=2), initContainers=[proxy, setup], overhead=overhead) == {"cpu": 5250}
    assert charged(container(cpu=2), initContainers=[setup, proxy], overhead=overhead) == {"cpu": 4250}


def test_pod_level_requests_replace_only_cpu_memory_and_huge_pages():
    pod_level = {"requests": {"cpu": 4, "hugepages-2Mi": 8, "ephemeral-storage": 9}}
    app = container(cpu=1, memory=2, **{"ephemeral-storage": 3})
    assert charged(app, resources=pod_level, overhead={"cpu": 1}) == {
        "cpu": 5000,
        "memory": 2,
        "ephemeral-storage": 3,
        "hugepages-2Mi": 8,
    }


def test_a_pod_level_limit_stands_in_where_no_container_asks():
    assert charged(container(cpu=1), resources={"limits": {"cpu": 4, "memory": 7}}) == {
        "cpu": 1000,
        "memory": 7,
    }


def test_cpu_is_rounded_per_container_and_bytes_per_pod():
    app = container(cpu="100u", memory="400m")
    assert charged(app, app) == {"cpu": 2, "memory": 1}


@pytest.mark.parametrize(
    ("wanted", "reason", "cpu"), [(1, None, 3000), (8, "Deferred", 8000), (8, "Infeasible", 3000)]
)
def test_a_resize_counts_the_most_that_the_pod_may_hold(wanted, reason, cpu):
    state = {"resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": 3}}
    conditions = [{"type": "PodResizePending", "reason": reason}]
    status = {"containerStatuses": [state | {"name": "main"}], "conditions": conditions}
    assert charged(container(cpu=wanted), status=status) == {"cpu": cpu}
    status = {"initContainerStatuses": [state | {"name": "proxy"}], "conditions": conditions}
    assert charged(container(), initContainers=[sidecar(cpu=wanted)], status=status) == {"cpu": cpu}


def test_an_absurd_request_fits_in_64_bits_and_on_no_node():
    assert charged(container(cpu="8Ei")) == {"cpu": MAX_AMOUNT + 1}


def test_a_decimal_from_a_yaml_file_is_a_quantity():
    assert charged(parse_document("resources: {requests: {cpu: 1.10}}", "pod.yaml")) == {"cpu": 1100}
