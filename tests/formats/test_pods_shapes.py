import pytest

from phalanx.formats.kubernetes.constraints import label_selector, node_terms
from phalanx.formats.kubernetes.pods import foreign_pod, pod_shape
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import ForeignPod
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, Selector
from phalanx.model.pods.shapes import HostPort, PodTerm, Preference, Spread, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
IN_ZONE_A = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
ZONE_A = (Requirement("zone", Operator.IN, ("a",)),)
TERM = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"zone": "a"}}}
VOLUMES = [
    {"name": "data", "persistentVolumeClaim": {"claimName": "shared"}},
    {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
    {"name": "tmp", "emptyDir": {}},
]


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def test_node_affinity_has_required_terms_and_preferences():
    affinity = requiring(IN_ZONE_A)
    affinity["nodeAffinity"][PREFERRED] = [{"weight": 5, "preference": IN_ZONE_A}]
    shape = pod_shape({"affinity": affinity})
    assert shape.node_affinity == node_terms([IN_ZONE_A]) == (NodeTerm(ZONE_A),)
    assert shape.preferences == (Preference(5, NodeTerm(ZONE_A)),)


def test_no_affinity_differs_from_an_affinity_with_no_terms():
    assert pod_shape({"affinity": {"nodeAffinity": {}}}).node_affinity is None
    assert pod_shape({"affinity": requiring()}).node_affinity == ()


def test_a_null_selector_differs_from_an_empty_one():
    assert label_selector(None) is None
    assert label_selector({}) == Selector()


def test_only_hard_pod_affinity_and_spread_count():
    spread = TERM | {"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
    shape = pod_shape(
        {
            "affinity": {
                "podAffinity": {REQUIRED: [TERM | {"namespaceSelector": {}, "matchLabelKeys": ["run"]}]},
                "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": TERM}]},
            },
            "topologySpreadConstraints": [spread, spread | {"whenUnsatisfiable": "ScheduleAnyway"}],
        }
    )
    assert shape.affinity == (PodTerm("rack", Selector(ZONE_A), (), Selector(), ("run",)),)
    assert shape.anti_affinity == ()
    assert shape.spread == (Spread("rack", 2, Selector(ZONE_A), honors_taints=True),)


def test_a_templates_node_name_narrows_its_affinity_and_a_pods_does_not():
    spec = {"nodeName": "n", "affinity": requiring(IN_ZONE_A, {})}
    pin = (Requirement("metadata.name", Operator.IN, ("n",)),)
    assert pod_shape(spec).node_affinity == (NodeTerm(ZONE_A, pin),)
    assert pod_shape({"nodeName": "n"}).node_affinity == (NodeTerm((), pin),)
    assert pod_shape({"nodeName": "n"}, pod_name="p") == pod_shape({})


def test_host_ports_come_from_containers_and_sidecars():
    spec = {
        "containers": [
            {"ports": [{"containerPort": 1}, {"hostPort": 2, "protocol": "UDP", "hostIP": "::1"}]}
        ],
        "initContainers": [
            {"ports": [{"hostPort": 3}], "restartPolicy": "Always"},
            {"ports": [{"hostPort": 4}]},
        ],
    }
    ports = (HostPort(2, "UDP", "::1"), HostPort(3))
    assert pod_shape(spec).host_ports == ports
    assert pod_shape(spec | {"hostNetwork": True}).host_ports == (HostPort(1), *ports)


def test_an_ephemeral_volumes_claim_is_named_after_its_pod():
    assert pod_shape({"volumes": VOLUMES}).claims == ("shared",)
    assert pod_shape({"volumes": VOLUMES}, pod_name="p").claims == ("p-scratch", "shared")


def test_a_constraint_that_cannot_be_checked_is_named():
    assert "iscsi" in pod_shape({"volumes": [{"name": "disk", "iscsi": {}}]}).unsupported


def test_order_and_the_tolerations_from_admission_do_not_change_a_shape():
    own = [{"key": "b", "operator": "Exists"}, {"key": "a", "value": "x"}]
    added = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    shape = pod_shape({"tolerations": [*own, added | {"tolerationSeconds": 300}]})
    assert shape == pod_shape({"tolerations": own[::-1]})
    assert shape.tolerations == (Toleration("a", value="x"), Toleration("b", "Exists"))


def test_a_foreign_pod_keeps_what_limits_its_neighbours():
    metadata = {"name": "p", "namespace": "web", "labels": {"app": "x"}, "deletionTimestamp": "2030-01-01"}
    spec = {
        "containers": [{"resources": {"limits": {"cpu": 1}}, "ports": [{"hostPort": 80}]}],
        "affinity": {"podAntiAffinity": {REQUIRED: [TERM]}},
        "volumes": VOLUMES,
    }
    assert foreign_pod({"metadata": metadata, "spec": spec}) == ForeignPod(
        (("cpu", 1000), ("pods", 1)),
        "web",
        (("app", "x"),),
        (PodTerm("rack", Selector(ZONE_A)),),
        (HostPort(80),),
        ("p-scratch", "shared"),
        terminating=True,
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([], "spec: must be an object, not a list"),
        ({"nodeSelector": {"a": "b", "ssd": True}}, "spec.nodeSelector.ssd: must be text; put it in quotes"),
        (
            {"containers": [{}, {"resources": {"limits": {"cpu": "x"}}}]},
            "containers[1].resources.limits.cpu:",
        ),
        ({"containers": [{"resources": {"limits": {"cpu": None}}}]}, "containers[0].resources.limits.cpu:"),
        ({"containers": [{"ports": [{"hostPort": 70000}]}]}, "ports[0].hostPort: must be from 1 to 65535"),
        ({"tolerations": [{"key": "a", "effect": "Never"}]}, 'tolerations[0].effect: "Never" is not one of'),
        ({"tolerations": [{"key": "a", "effect": "\x1b[2J"}]}, r'effect: "\x1b[2J" is not one of'),
        ({"tolerations": [{"value": "a"}]}, "tolerations[0].key: is required"),
        ({"affinity": {"podAffinity": {REQUIRED: [{}]}}}, "[0].topologyKey: is required"),
        ({"affinity": requiring({"matchExpressions": [{"key": "a", "operator": "Is"}]})}, "[0].operator:"),
        (
            {"affinity": requiring({"matchExpressions": [{"key": "a", "operator": "Gt"}]})},
            "exactly one value",
        ),
    ],
)
def test_a_mistake_names_its_field(spec, message):
    with pytest.raises(InvalidInput) as refusal:
        pod_shape(spec)
    assert message in str(refusal.value)
