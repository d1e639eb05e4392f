"""The PodGroups, Queues and ElasticQuotas of Kubernetes, kube-batch, Volcano and scheduler-plugins."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes import native
from phalanx.formats.kubernetes.pod_groups import kubernetes_group, pod_group, read_amounts
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import storable
from phalanx.model.native.groups import GroupKey, PodGroup, PriorityClass
from phalanx.model.scheduling.queues import Queue

Object = Mapping[str, Any]

_INT32 = 2**31 - 1
_VOLCANO_ROOT = "root"


class Dialect(StrEnum):
    VOLCANO = "volcano"
    KUBE_BATCH = "kube-batch"
    PLUGINS = "scheduler-plugins"
    KUBERNETES = "kubernetes"


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    dialect: Dialect
    fields: tuple[str, ...]
    """The keys of its spec that we act on."""
    link: str = ""
    """For a PodGroup, the annotation or label by which pods join it."""

    def path(self, namespace: str = "", name: str = "") -> str:
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{self.api_version}{within}/{self.name.lower()}s" + (f"/{name}" if name else "")


_VOLCANO = "scheduling.volcano.sh/v1beta1"
_KUBE_BATCH = ("scheduling.sigs.dev/v1alpha2", "scheduling.incubator.k8s.io/v1alpha1")
_PLUGINS = {
    "scheduling.x-k8s.io/v1alpha1": native.GROUP_LABEL,
    "scheduling.sigs.k8s.io/v1alpha1": native.OLD_GROUP_LABEL,
}
_GROUP = ("minMember", "queue", "priorityClassName")
_OWN = ("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2")
_OWN_GROUP = (
    *("schedulingPolicy", "schedulingConstraints", "priorityClassName", "priority", "preemptionPolicy"),
    *("disruptionMode", "podGroupTemplateRef", "workloadRef"),
)
_QUEUE = ("weight", "capability")

KINDS = (
    Kind(
        _VOLCANO,
        "PodGroup",
        Dialect.VOLCANO,
        (*_GROUP, "minTaskMember", "minResources", "networkTopology", "subGroupPolicy"),
        native.GROUP_ANNOTATION,
    ),
    *(Kind(api, "PodGroup", Dialect.KUBE_BATCH, _GROUP, native.GROUP_ANNOTATION) for api in _KUBE_BATCH),
    *(Kind(api, "PodGroup", Dialect.PLUGINS, ("minMember",), link) for api, link in _PLUGINS.items()),
    *(Kind(api, "PodGroup", Dialect.KUBERNETES, _OWN_GROUP, native.GROUP_FIELD) for api in _OWN),
    Kind(_VOLCANO, "Queue", Dialect.VOLCANO, (*_QUEUE, "deserved", "guarantee", "reclaimable", "parent")),
    *(Kind(api, "Queue", Dialect.KUBE_BATCH, _QUEUE) for api in _KUBE_BATCH),
    *(Kind(api, "ElasticQuota", Dialect.PLUGINS, ("min", "max")) for api in _PLUGINS),
)
"""Where two objects define the same group or queue, that of the earlier kind wins."""


@dataclass(frozen=True, slots=True)
class Definition:
    """One object. A PodGroup always has `group`. Any other has `queue` unless it defines none."""

    kind: Kind
    namespace: str
    name: str
    uid: str = ""
    created_at: float = 0
    group: PodGroup | None = None
    queue: Queue | None = None
    closed: bool = False
    """A Volcano queue that takes no more work."""
    problem: str = ""
    ignored: tuple[str, ...] = ()
    """The fields that are set and have no effect."""
    status: Object = field(default_factory=dict, compare=False)

    @property
    def queue_name(self) -> str:
        """That of the queue which it defines, or would if it were valid."""
        return self.namespace or self.name

    @property
    def rank(self) -> tuple[int, float, str]:
        """The lowest wins among the definitions of one group or queue."""
        return KINDS.index(self.kind), self.created_at, self.name


class _Guarantee(Part):
    resource: Quantities | None = None


class _QueueSpec(Part):
    weight: int | float = 1
    capability: Quantities | None = None
    deserved: Quantities | None = None
    guarantee: _Guarantee | None = None
    reclaimable: bool = True
    parent: str = ""
    min: Quantities | None = None
    max: Quantities | None = None


def kind_of(raw: Object) -> Kind | None:
    wanted = raw.get("apiVersion"), raw.get("kind")
    return next((kind for kind in KINDS if (kind.api_version, kind.name) == wanted), None)


def read_definition(kind: Kind, raw: Object) -> Definition:
    """Never raises for a bad spec: the result then has a `problem`."""
    metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status")
    namespace = "" if kind.name == "Queue" else metadata.get("namespace") or "default"
    key = GroupKey(namespace, metadata["name"], kind.link)
    status = status if isinstance(status, Mapping) else {}
    group, queue, problem = None, None, ""
    ignored: list[str] = []
    try:
        given = {name: value for name, value in typed(spec, dict[str, Any], "spec").items() if _is_set(value)}
        ignored += sorted(f"spec.{storable(name, 100)}" for name in given if name not in kind.fields)
        read = {name: value for name, value in given.items() if name in kind.fields}
        if kind.dialect is Dialect.KUBERNETES:
            group = kubernetes_group(key, read, metadata)
        elif kind.link:
            group = pod_group(key, read, metadata, ignored)
        else:
            queue = _queue(kind, key, typed(read, _QueueSpec, "spec"), ignored)
            guarantee = read.get("guarantee") or ()
            ignored += [f"spec.guarantee.{storable(name, 100)}" for name in guarantee if name != "resource"]
    except InvalidInput as error:
        problem = storable(str(error))
        group = PodGroup(key, problem=problem) if kind.link else None
    return Definition(
        kind,
        namespace,
        key.name,
        metadata.get("uid", ""),
        seconds_of(metadata.get("creationTimestamp")) or 0,
        group,
        queue,
        kind.dialect is Dialect.VOLCANO and status.get("state") in ("Closed", "Closing"),
        problem,
        tuple(ignored),
        status,
    )


def unreadable_definition(kind: Kind, raw: Object, problem: str) -> Definition:
    bare = read_definition(kind, {"metadata": raw["metadata"]})
    return replace(
        bare, group=bare.group and PodGroup(bare.group.key, problem=problem), queue=None, problem=problem
    )


def priority_class(raw: Object) -> tuple[str, PriorityClass]:
    return raw["metadata"]["name"], PriorityClass(raw.get("value", 0), raw.get("preemptionPolicy") != "Never")


def _is_set(value: object) -> bool:
    return value not in (None, "", {}, [])


def _queue(kind: Kind, key: GroupKey, spec: _QueueSpec, ignored: list[str]) -> Queue | None:
    if kind.name == "ElasticQuota":
        return Queue(
            key.namespace, min=read_amounts(spec.min, "spec.min"), max=read_amounts(spec.max, "spec.max")
        )
    if kind.dialect is Dialect.VOLCANO and key.name == _VOLCANO_ROOT:
        if spec.capability or spec.deserved or (spec.guarantee and spec.guarantee.resource):
            ignored.append("spec (the root queue stands for the whole cluster)")
        return None
    if not 0 <= spec.weight <= _INT32:
        raise InvalidInput("spec.weight", f"must be from 1 to {_INT32}")
    least = read_amounts(spec.deserved, "spec.deserved")
    guaranteed = spec.guarantee.resource if spec.guarantee else None
    for name, amount in read_amounts(guaranteed, "spec.guarantee.resource").items():
        least[name] = max(amount, least.get(name, 0))
    most = read_amounts(spec.capability, "spec.capability")
    # As in Volcano, a queue deserves no more than it is capable of.
    for name in sorted(name for name in most if least.get(name, 0) > most[name]):
        ignored.append(f"the {name} that it is promised beyond spec.capability")
        least[name] = most[name]
    return Queue(
        key.name,
        None if spec.parent in ("", _VOLCANO_ROOT) else storable(spec.parent, 253),
        spec.weight or 1,
        least or None,
        most,
        reclaimable=spec.reclaimable,
    )
