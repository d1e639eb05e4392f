"""The little that the observer keeps of each pod in the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from phalanx.adapters.kubernetes.client import Object
from phalanx.config.native_terms import is_adopted
from phalanx.config.settings import Settings
from phalanx.contract.rendering import INSTANCE_ANNOTATION, PLACEMENT_ANNOTATION
from phalanx.formats.kubernetes.native import group_key, native_pod, requests_or_a_slot
from phalanx.formats.kubernetes.owner_kinds import OwnerKind
from phalanx.formats.kubernetes.owners import Lineage, lineage_of
from phalanx.formats.kubernetes.pods import foreign_pod
from phalanx.formats.kubernetes.sightings import sighting_of
from phalanx.formats.kubernetes.storing import require_storable
from phalanx.model.jobs.gangs import JOB_ID_LABEL
from phalanx.model.life.sightings import Sighting
from phalanx.model.native.groups import GroupKey, NativePod
from phalanx.model.nodes.cluster import ForeignPod


@dataclass(frozen=True, slots=True)
class Placed:
    """The row that a pod of ours was created from, going by its own word."""

    job_id: int
    pod_id: int


class Unscheduled(NamedTuple):
    """What a pod's `PodScheduled` condition says, and the version of the pod that says so."""

    version: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class SeenPod:
    namespace: str
    name: str
    sighting: Sighting
    placed: Placed | None = None
    footprint: ForeignPod | None = None
    """What it takes on its node while it lives. Not read for a pod of ours: its row has that."""
    lineage: Lineage | None = None
    """Set for a pod that we adopt."""
    native: NativePod | None = None
    """The same pod in its gang, once its owners are known."""
    unscheduled: Unscheduled | None = None
    """Set for a native pod with no node."""
    others_group: GroupKey | None = None
    """The group of a foreign pod."""


def seen_pod(
    pod: Object, instance: str, settings: Settings, kinds: Sequence[OwnerKind], problem: str = ""
) -> SeenPod:
    """With a `problem`, which an earlier call raised, only the room that it takes is read of its spec."""
    metadata, sighting = pod["metadata"], sighting_of(pod)
    namespace, name = metadata["namespace"], metadata["name"]
    if placed := _placed(metadata, instance):
        return SeenPod(namespace, name, sighting, placed)
    if (
        pod["spec"].get("schedulerName") in settings.scheduling.scheduler_names
        and is_adopted(settings, namespace)
        and (metadata.get("annotations") or {}).get(INSTANCE_ANNOTATION, instance) == instance
    ):
        unscheduled = None if sighting.node else _unscheduled(pod)
        lineage = lineage_of(pod, native_pod(pod, problem), kinds)
        return SeenPod(namespace, name, sighting, lineage=lineage, unscheduled=unscheduled)
    footprint = None
    if sighting.node is not None and not sighting.ended:
        footprint = bare_footprint(pod) if problem else require_storable(foreign_pod(pod), pod)
    return SeenPod(namespace, name, sighting, footprint=footprint, others_group=group_key(pod))


def _unscheduled(pod: Object) -> Unscheduled:
    conditions = (pod.get("status") or {}).get("conditions") or ()
    found: Object = next((each for each in conditions if each["type"] == "PodScheduled"), {})
    return Unscheduled(pod["metadata"]["resourceVersion"], found.get("reason", ""), found.get("message", ""))


def bare_footprint(pod: Object) -> ForeignPod:
    return ForeignPod(requests_or_a_slot(pod), pod["metadata"]["namespace"])


def _placed(metadata: Object, instance: str) -> Placed | None:
    """A copy of our pod, as `kubectl debug` makes one, has our annotations but not the id in its name."""
    annotations = metadata.get("annotations") or {}
    if annotations.get(INSTANCE_ANNOTATION) != instance:
        return None
    pod_id, job_id = (
        annotations.get(PLACEMENT_ANNOTATION, ""),
        (metadata.get("labels") or {}).get(JOB_ID_LABEL, ""),
    )
    is_id = [text.isascii() and text.isdecimal() and len(text) < 19 for text in (pod_id, job_id)]
    return (
        Placed(int(job_id), int(pod_id)) if all(is_id) and metadata["name"].endswith(f"-{pod_id}") else None
    )
