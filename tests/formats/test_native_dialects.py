"""PodGroups, Queues and ElasticQuotas, and the CRDs that we ship for them."""

import pytest
import yaml

from phalanx.bundled import bundled
from phalanx.config.loading import parse_settings
from phalanx.config.native_terms import rules_of
from phalanx.formats.kubernetes.dialects import KINDS, Dialect, kind_of, read_definition
from phalanx.formats.kubernetes.hypernodes import HYPERNODES_PATH
from phalanx.formats.kubernetes.statuses import changes, group_status
from phalanx.model.native.network import Network
from phalanx.model.native.standing import Stage, Standing
from phalanx.model.scheduling.queues import Queue
from tests.rig.native import KUBE_BATCH, PLUGINS, VOLCANO


def read(api, kind, spec, name="x", **rest):
    raw = {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": "ns"}, "spec": spec}
    return read_definition(kind_of(raw), raw | rest)


def test_there_is_a_crd_for_every_kind_with_every_field_that_we_read():
    files = (bundled("deploy") / "crds").glob("*.yaml")
    shipped = {}
    for spec in (crd["spec"] for file in files for crd in yaml.safe_load_all(file.read_text())):
        (version,) = spec["versions"]
        fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        shipped[f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}"] = set(fields)

    read = {kind.path(): set(kind.fields) for kind in KINDS if kind.dialect is not Dialect.KUBERNETES}
    assert shipped == read | {HYPERNODES_PATH: {"tier", "tierName", "members"}}


def test_a_volcano_queues_min_is_the_larger_of_deserved_and_guarantee():
    spec = {
        "parent": "root",
        "reclaimable": False,
        "deserved": {"cpu": 4, "memory": "1Gi"},
        "guarantee": {"resource": {"cpu": "6500m", "memory": "1Mi"}},
        "priority": 3,
    }
    found = read(VOLCANO, "Queue", spec, status={"state": "Closed"})

    assert found.queue == Queue("x", min={"cpu": 6500, "memory": 2**30}, reclaimable=False)
    assert (found.ignored, found.closed) == (("spec.priority",), True)


def test_a_group_from_volcanos_job_controller_asks_for_its_requests_once():
    needs = {"count/pods": 2, "pods": 2, "cpu": 2, "requests.cpu": 2, "limits.cpu": 4, "requests.x.io/gpu": 1}
    found = read(VOLCANO, "PodGroup", {"minMember": 2, "minTaskMember": {"w": 5}, "minResources": needs})

    assert found.group.min_resources == (("cpu", 2000), ("pods", 2), ("x.io/gpu", 1))
    assert (found.group.min_member, found.group.task_minimums) == (2, ())
    assert found.ignored[0].startswith("spec.minTaskMember")


def test_a_field_of_another_dialect_is_reported_and_has_no_effect():
    found = read(PLUGINS, "PodGroup", {"minMember": 2, "queue": "q", "scheduleTimeoutSeconds": 10})

    assert (found.group.queue, found.ignored) == ("", ("spec.queue", "spec.scheduleTimeoutSeconds"))


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        ("PodGroup", {"minMember": "three"}, "spec.minMember"),
        ("PodGroup", {"minMember": 2**40}, "spec.minMember"),
        ("PodGroup", {"minTaskMember": {"w": -1}}, "spec.minTaskMember.w"),
        ("PodGroup", {"minResources": {"cpu": "-1"}}, "spec.minResources.cpu"),
        ("PodGroup", ["minMember"], "spec"),
        ("Queue", {"weight": -2}, "spec.weight"),
        ("Queue", {"guarantee": {"resource": {"cpu": True}}}, "spec.guarantee.resource.cpu"),
    ],
)
def test_a_bad_spec_names_its_field(kind, spec, field):
    found = read(VOLCANO, kind, spec)

    assert found.problem.startswith(f"{field}: ")
    assert found.queue is None


def test_of_two_objects_for_one_queue_the_earlier_dialect_wins():
    quota = read(PLUGINS, "ElasticQuota", {"max": {"cpu": 1}})
    old, new = (read(api, "Queue", {"weight": n}, "ns") for api, n in ((KUBE_BATCH, 2), (VOLCANO, 3)))

    rules = rules_of(parse_settings({}), [quota, old, new], {}, Network())

    assert rules.tree.queues["ns"].weight == 3
    assert [definition for definition, _ in rules.left_out] == [old, quota]


def test_a_status_is_patched_only_where_it_differs():
    wanted = {"phase": "Pending", "running": 0, "conditions": [{"type": "Unschedulable", "status": "True"}]}
    written = changes(wanted, {}, "then")

    assert written["conditions"][0]["lastTransitionTime"] == "then"
    assert changes(wanted, written, "now") == {}
    assert changes({"phase": "Pending", "running": 0}, {"phase": "Pending"}, "now") == {}
    assert changes({"used": {"cpu": "1"}}, {"used": {"gpu": "2"}}, "now") == {
        "used": {"cpu": "1", "gpu": None}
    }


@pytest.mark.parametrize(
    ("version", "condition", "once_it_waits_again"),
    [("v1alpha2", "PodGroupScheduled", "False"), ("v1beta1", "PodGroupInitiallyScheduled", None)],
)
def test_kubernetes_own_pod_group_gets_the_condition_of_its_version(version, condition, once_it_waits_again):
    def conditions(stage, status):
        group = read(
            f"scheduling.k8s.io/{version}", "PodGroup", {"schedulingPolicy": {"basic": {}}}, status=status
        )
        wanted = group_status(group, Standing(stage), True, ("TooLarge", "needs 9"))
        return changes(wanted, group.status, "2026-01-01T00:00:00Z").get("conditions", [{}])

    (running,) = conditions(Stage.RUNNING, {})

    assert (running["type"], running["status"]) == (condition, "True")
    assert conditions(Stage.RUNNING, {"conditions": [running]}) == [{}]
    assert conditions(Stage.WAITING, {"conditions": [running]})[0].get("status") == once_it_waits_again
