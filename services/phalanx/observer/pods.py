"""The little that the observer keeps of each pod in the cluster."""

from dataclasses import dataclass

import structlog

from phalanx.adapters.kubernetes.client import Object
from phalanx.contract.rendering import INSTANCE_ANNOTATION, PLACEMENT_ANNOTATION
from phalanx.formats.pods import foreign_pod
from phalanx.formats.sightings import sighting_of
from phalanx.model.cluster import ForeignPod
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs import JOB_ID_LABEL
from phalanx.model.members import Sighting
from phalanx.model.resources import PODS, Amounts

log = structlog.get_logger(__name__)

_ONE_SLOT: Amounts = ((PODS, 1),)


@dataclass(frozen=True, slots=True)
class Placed:
    """The row that a pod of ours was created from, going by its own word."""

    job_id: int
    pod_id: int


@dataclass(frozen=True, slots=True)
class SeenPod:
    namespace: str
    name: str
    sighting: Sighting
    placed: Placed | None = None
    footprint: ForeignPod | None = None
    """What it takes on its node while it lives. Not read for a pod that we created: its row has that."""


def seen_pod(pod: Object, instance: str) -> SeenPod:
    metadata, sighting = pod["metadata"], sighting_of(pod)
    placed = _placed(metadata, instance)
    takes_room = placed is None and sighting.node is not None and not sighting.ended
    return SeenPod(
        metadata["namespace"], metadata["name"], sighting, placed, footprint_of(pod) if takes_room else None
    )


def footprint_of(pod: Object) -> ForeignPod:
    try:
        return foreign_pod(pod)
    except InvalidInput as error:
        metadata = pod["metadata"]
        log.warning(
            "cannot read a pod", namespace=metadata["namespace"], name=metadata["name"], cause=str(error)
        )
        return ForeignPod(_ONE_SLOT, metadata["namespace"])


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
