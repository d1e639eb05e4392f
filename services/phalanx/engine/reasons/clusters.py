"""Why a unit waits, where clusters are the cause or the causes differ by cluster."""

from collections.abc import Mapping

from phalanx.engine.reasons.words import listed
from phalanx.engine.state.catalog import NOWHERE
from phalanx.engine.state.state import State
from phalanx.model.clusters import ClusterState
from phalanx.model.jobs.gangs import Job
from phalanx.model.scheduling.plans import Wait, WaitReason

_MOST_NAMED = 4


def closed_to(state: State, job: Job, cluster: str) -> Wait | None:
    if cluster == NOWHERE:
        wanted = job.gang.clusters or state.catalog.clusters
        known = [name for name in wanted if name in state.catalog.clusters]
        causes = [f'the namespace "{job.namespace}" does not exist in {listed(known)}'] if known else []
        if others := [name for name in wanted if name not in known]:
            causes.append(f"nothing is known of {listed(others)}")
        return Wait(WaitReason.NO_CLUSTER, f"has no cluster to go to: {listed(causes)}")
    if (found := state.nodes.cluster_states.get(cluster, ClusterState.OPEN)) is not ClusterState.OPEN:
        return Wait(WaitReason.NO_CLUSTER, f'the cluster "{cluster}" is {found}')
    return None


def of_all(waits: Mapping[str, Wait]) -> Wait:
    """`waits` is by cluster, and first is the one where it comes closest to starting."""
    first = next(iter(waits.values()))
    if all(each == first for each in waits.values()):
        return Wait(first.reason, f"in each cluster: {first.message}") if first.reason.wants_nodes else first
    parts = [
        each.message if each.reason is WaitReason.NO_CLUSTER else f"in {name}: {each.message}"
        for name, each in list(waits.items())[:_MOST_NAMED]
    ]
    return Wait(first.reason, ". ".join(parts))
