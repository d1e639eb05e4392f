"""What a pod says about the job that it belongs to, from its Kubernetes JSON."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from phalanx.formats.kubernetes.pods import pod_requests, pod_shape
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.formats.kubernetes.storing import require_storable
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

_LINKS = (("annotations", GROUP_ANNOTATION), ("labels", GROUP_LABEL), ("labels", OLD_GROUP_LABEL))
_TASKS = (
    ("annotations", "volcano.sh/task-spec"),
    ("labels", "volcano.sh/task-spec"),
    ("labels", "training.kubeflow.org/replica-type"),
    ("labels", "ray.io/group"),
    ("labels", "spark-role"),
)
_QUEUES = (("annotations", "scheduling.volcano.sh/queue-name"),)
_PREEMPTABLE = (("annotations", "volcano.sh/preemptable"), ("labels", "volcano.sh/preemptable"))
_PER_POD_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "leaderworkerset.sigs.k8s.io/worker-index",
        "replica-index",
        "spark-exec-id",
        "statefulset.kubernetes.io/pod-name",
        "training.kubeflow.org/replica-index",
        "volcano.sh/task-index",
    }
)
_GRACE_SECONDS = 30
_LONGEST_GRACE_SECONDS = 2**31


def group_key(metadata: Object) -> GroupKey | None:
    for part, link in _LINKS:
        if name := (metadata.get(part) or {}).get(link):
            return GroupKey(metadata.get("namespace") or "default", storable(name, 253), link)
    return None


def native_pod(pod: Object, problem: str = "") -> NativePod:
    """`pod` is as the API server shows it: with a UID, and its priority filled in from its class.

    With a `problem`, which an earlier call raised, its constraints are not read and it is never placed.
    """
    metadata, spec = pod["metadata"], pod["spec"]
    name = metadata["name"]
    shape = PodShape(requests_or_a_slot(pod), unsupported=problem) if problem else _shape(pod)
    grace = spec.get("terminationGracePeriodSeconds")
    role = Role(
        task_name(_first(metadata, _TASKS) or "main"),
        1,
        shape,
        labels=_shared_labels(metadata.get("labels") or {}, shape),
        grace_seconds=_GRACE_SECONDS if grace is None else min(grace, _LONGEST_GRACE_SECONDS),
    )
    owners = metadata.get("ownerReferences") or ()
    return NativePod(
        name,
        group_key(metadata) or GroupKey(metadata.get("namespace") or "default", name, LONE + metadata["uid"]),
        _shared(role),
        spec.get("priority") or 0,
        spec.get("preemptionPolicy") != "Never",
        is_preemptible(metadata),
        storable(_first(metadata, _QUEUES), 253),
        tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
        next((owner.get("uid", "") for owner in owners if owner.get("controller")), ""),
        seconds_of(metadata.get("creationTimestamp")),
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
