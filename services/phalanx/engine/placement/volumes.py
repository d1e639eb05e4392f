"""The nodes from which a pod reaches its volumes."""

from collections.abc import Iterator

import numpy as np

from phalanx.engine.state.room import Mask
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.clusters import name_of
from phalanx.model.jobs.gangs import Job
from phalanx.model.nodes.cluster import Claim
from phalanx.model.nodes.storage import pick_volumes


def claim_problem(state: State, job: Job, shape: Shape) -> str | None:
    for called, claim in _claims(state, job, shape):
        if claim is None or claim.problem:
            return f"{called} {claim.problem if claim else 'does not exist'}"
    return None


def reaches_volumes(state: State, job: Job, shape: Shape) -> Mask:
    nodes = state.nodes
    if claim_problem(state, job, shape):
        return np.zeros(nodes.width, np.bool_)
    reaches = np.ones(nodes.width, np.bool_)
    claims = [claim for _, claim in _claims(state, job, shape) if claim and claim.node_terms]
    free = state.around.of(shape.cluster).free_volumes
    rivals = [claim for claim in claims if claim.volumes]
    for column, (node, labels) in enumerate(
        zip(map(name_of, nodes.names), nodes.labels, strict=True) if claims else ()
    ):
        reaches[column] = all(claim.allows(node, labels) for claim in claims) and (
            len(rivals) < 2 or pick_volumes(rivals, free, node, labels) is not None
        )
    return reaches


def _claims(state: State, job: Job, shape: Shape) -> Iterator[tuple[str, Claim | None]]:
    for name in shape.pod.claims:
        yield (
            f'the PersistentVolumeClaim "{name}"',
            state.around.claims.get((shape.cluster, job.namespace, name)),
        )
    for name in shape.pod.storage_classes:
        called = f'the StorageClass "{name}"' if name else "the default StorageClass"
        yield f"{called} of its ephemeral volume", state.around.of(shape.cluster).storage_classes.get(name)
