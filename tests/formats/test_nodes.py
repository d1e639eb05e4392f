import pytest

from phalanx.formats.kubernetes.nodes import node_of
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import MAX_AMOUNT
from phalanx.model.pods.shapes import Taint


def node(**status):
    return node_of({"metadata": {"name": "n"}, "status": status})


def test_a_node_has_its_allocatable_labels_taints_and_cordon():
    assert node_of(
        {
            "metadata": {"name": "n", "labels": {"zone": "a", "disk": "ssd"}},
            "spec": {"unschedulable": True, "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
            "status": {"capacity": {"cpu": "8"}, "allocatable": {"cpu": "7500m", "hugepages-1Gi": "0"}},
        }
    ) == Node("n", (("cpu", 7500),), (("disk", "ssd"), ("zone", "a")), (Taint("gpu", "NoSchedule"),), True)


@pytest.mark.parametrize(("status", "ready"), [("True", True), ("False", False), ("Unknown", False)])
def test_only_the_ready_condition_decides_readiness(status, ready):
    conditions = [{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": status}]
    assert node(conditions=conditions).ready is ready


def test_capacity_stands_in_for_a_missing_allocatable():
    assert node(capacity={"cpu": 2}).allocatable == (("cpu", 2000),)


def test_an_absurd_allocatable_is_clamped():
    assert node(allocatable={"cpu": "8Ei"}).allocatable == (("cpu", MAX_AMOUNT),)


def test_a_mistake_names_its_field():
    with pytest.raises(InvalidInput, match=r"^status\.allocatable\.memory: .*16G or 16Gi"):
        node(allocatable={"memory": "16GB"})
    with pytest.raises(InvalidInput, match=r"^metadata\.name: is required"):
        node_of({"metadata": {}})


def test_half_a_unicode_character_is_bad_input():
    with pytest.raises(InvalidInput, match="half of a Unicode character"):
        node(**{"\ud800": "x"})
