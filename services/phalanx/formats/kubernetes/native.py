"""What a pod says about the job that it belongs to, from its Kubernetes JSON."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from phalanx.formats.kubernetes.devices.claims import extended_claim_name
from phalanx.formats.kubernetes.pods import pod_requests, pod_shape
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.formats.kubernetes.storing import require_storable
from phalanx.formats.kubernetes.wishes import MOST_SECONDS, wishes_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Role
from phalanx.model.life.records import storable
from phalanx.model.native.groups import LONE, GroupKey, NativePod
from phalanx.model.pods.resources import PODS, Amounts
from phalanx.model.pods.selectors import Labels
from phalanx.model.pods.shapes import PodShape, PodTerm, Spread

Object = Mapping[str, Any]

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
OLD_GROUP_LABEL = "pod-group.scheduling.sigs.k8s.io"
GROUP_FIELD = "spec.schedulingGroup.podGroupName"

_LINKS = (("annotations", GROUP_ANNOTATION), ("labels", GROUP_LABEL), ("labels", OLD_GROUP_LABEL))
_TASKS = (
    ("annotations", "volcano.sh/task-spec"),
    ("labels", "volcano.sh/task-spec"),
    ("labels", "training.kubeflow.org/replica-type"),
    ("labels", "training.kubeflow.org/job-role"),
    ("labels", "jobset.sigs.k8s.io/replicatedjob-name"),
    ("labels", "ray.io/group"),
    ("labels", "spark-role"),
)
_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_PREEMPTABLE = (("annotations", "volcano.sh/preemptable"), ("labels", "volcano.sh/preemptable"))
_PER_POD_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        _WORKER_INDEX,
        "replica-index",
        "spark-exec-id",
        "statefulset.kubernetes.io/pod-name",
        "training.kubeflow.org/replica-index",
        "volcano.sh/task-index",
    }
)
_GRACE_SECONDS = 30
_LONGEST_GRACE_SECONDS = 2**31


def group_key(pod: Object) -> GroupKey | None:
    metadata = pod["metadata"]
    named = [((pod["spec"].get("schedulingGroup") or {}).get("podGroupName"), GROUP_FIELD)]
    for name, link in named + [((metadata.get(part) or {}).get(link), link) for part, link in _LINKS]:
        if name:
            return GroupKey(metadata.get("namespace") or "default", storable(name, 253), link)
    return None


def controller_of(metadata: Object) -> Object:
    return next((owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")), {})


def native_pod(pod: Object, problem: str = "") -> NativePod:
    """`pod` is as the API server shows it: with a UID, and its priority filled in from its class.

    With a `problem`, which an earlier call raised, its constraints are not read and it is never placed.
    """
    metadata, spec = pod["metadata"], pod["spec"]
    name = metadata["name"]
    shape = PodShape(requests_or_a_slot(pod), unsupported=problem) if problem else _shape(pod)
    grace = spec.get("terminationGracePeriodSeconds")
    found, priority, controller = (
        metadata.get("labels") or {},
        spec.get("priority") or 0,
        controller_of(metadata),
    )
    task = _first(metadata, _TASKS) or {None: "main", "0": "leader"}.get(found.get(_WORKER_INDEX), "worker")
    role = Role(
        task_name(task),
        1,
        shape,
        labels=_shared_labels(found, shape),
        grace_seconds=_GRACE_SECONDS if grace is None else min(grace, _LONGEST_GRACE_SECONDS),
        priority=priority,
    )
    return NativePod(
        name,
        group_key(pod) or GroupKey(metadata.get("namespace") or "default", name, LONE + metadata["uid"]),
        _shared(role),
        priority,
        spec.get("preemptionPolicy") != "Never",
        is_preemptible(metadata),
        wishes_of(metadata),
        tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
        storable(controller.get("uid", ""), 253),
        seconds_of(metadata.get("creationTimestamp")),
        (storable(controller.get("kind", ""), 63), storable(controller.get("name", ""), 253)),
        tuple(sorted((key, found[key]) for key in _PER_POD_LABELS.intersection(found))),
        min(spec.get("activeDeadlineSeconds") or 0, MOST_SECONDS) or None,
        was_tried=extended_claim_name(pod) is not None,
    )


def task_name(text: str) -> str:
    return storable(text, 253).replace("/", "-")


def is_preemptible(metadata: Object) -> bool:
    return _first(metadata, _PREEMPTABLE).lower() not in ("false", "f", "0")


def _first(metadata: Object, places: tuple[tuple[str, str], ...]) -> str:
    for part, key in places:
        if (value := (metadata.get(part) or {}).get(key)) not in (None, ""):
            return str(value)
    return ""


def _shape(pod: Object) -> PodShape:
    return require_storable(
        pod_shape(pod["spec"], status=pod.get("status"), pod_name=pod["metadata"]["name"]), pod
    )


def requests_or_a_slot(pod: Object) -> Amounts:
    """What a pod that cannot be read whole takes on its node, as far as that can be told."""
    for status in (pod.get("status"), None):
        with suppress(InvalidInput):
            return require_storable(pod_requests(pod["spec"], status=status), pod)
    return ((PODS, 1),)


def _shared_labels(found: Mapping[str, str], shape: PodShape) -> Labels:
    """A label that numbers the pods would give each a role of its own, so it goes unless the pod uses it."""
    dropped = _PER_POD_LABELS.intersection(found)
    if dropped:
        dropped = dropped.difference(_keys_in_use(shape))
    return tuple(sorted(pair for pair in found.items() if pair[0] not in dropped))


def _keys_in_use(shape: PodShape) -> Iterator[str]:
    terms: tuple[PodTerm | Spread, ...] = (*shape.affinity, *shape.anti_affinity, *shape.spread)
    for term in terms:
        yield from term.match_label_keys
        yield from term.mismatch_label_keys if isinstance(term, PodTerm) else ()
        yield from (each.key for each in term.selector.requirements) if term.selector else ()


@lru_cache(maxsize=4096)
def _shared(role: Role) -> Role:
    """The pods of one template then hold one object between them."""
    return role
