"""Commits a plan. A decision whose job has changed since the engine saw it is dropped, with its evictions."""

from collections.abc import Collection, Mapping, Sequence

from phalanx.adapters.postgres.editing import Edit, skimming
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.placing import hold_nodes
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.postgres.strays import jobs_with_strays
from phalanx.model.life import lifecycle, members
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import JobRecord, JobState, PodState, Reason
from phalanx.model.scheduling.plans import Decision, DropHold, Evict, GiveUpRepair, Start, Vacate
from phalanx.model.scheduling.policy import Policy
from phalanx.runtime import metrics
from phalanx.scheduler.mirroring import Mirror


async def commit(store: Store, mirror: Mirror, epoch: Epoch, decisions: Sequence[Decision]) -> bool:
    """Afterwards the engine has each job of the plan as it is stored. Returns whether nothing was dropped."""
    job_ids = {job_id for decision in decisions for job_id in _jobs_of(decision)}

    async def store_them(skim: Collection[int] | None) -> tuple[Edit, list[Decision], set[int]]:
        async with store.editing(epoch, quiet_pool=mirror.pool) as edit:
            nodes = {node for decision in decisions for node in _nodes_of(decision)}
            node_types = await hold_nodes(edit.transaction, mirror.pool, nodes)
            await edit.lock(job_ids, skim=skim)
            held = await _hold_for_strays(decisions, edit)
            unchanged = {job_id: job for job_id, job in edit.jobs.items() if job_id not in held}
            kept = _still_valid(decisions, unchanged, mirror, node_types)
            first = {d.job_id for d in kept if isinstance(d, Start) and _never_ran(edit.jobs[d.job_id])}
            for decision in kept:
                _apply(decision, edit, node_types, mirror.settings.scheduling)
        return edit, kept, first

    edit, kept, first_starts = await skimming(store_them)
    await mirror.take_in(job_ids, edit.jobs.values())
    for job in map(edit.jobs.__getitem__, first_starts):
        metrics.WAIT_SECONDS.labels(mirror.pool, job.queue).observe(edit.at.now - job.submitted_at)
    _count(mirror.pool, kept, len(decisions) - len(kept))
    return len(kept) == len(decisions)


async def _hold_for_strays(decisions: Sequence[Decision], edit: Edit) -> list[int]:
    """A job must not start beside the pods of a run of its own that the database has lost."""
    starting = filter(None, (edit.jobs.get(each.job_id) for each in decisions if _nodes_of(each)))
    idle = {job.id for job in starting if not (job.finished or job.present)}
    held = await jobs_with_strays(edit.transaction, idle)
    for job in map(edit.jobs.__getitem__, held):
        job.held = True
        message = "held, because it has pods that the database has lost; see the view stray_pods"
        lifecycle.requeue(job, edit.at, Reason.HELD, message)
    return held


def _still_valid(
    decisions: Sequence[Decision], jobs: Mapping[int, JobRecord], mirror: Mirror, nodes: Mapping[str, str]
) -> list[Decision]:
    """A start only takes room that is free, so dropping one decision never makes a later start unsafe.

    A later hold may count on what an earlier eviction frees, though, so those go with it.
    """
    kept: list[Decision] = []
    spoiled: set[int] = set()
    eviction_dropped = False
    for decision in decisions:
        involved = _jobs_of(decision)
        as_planned = all(key in jobs and jobs[key].version == mirror.versions.get(key) for key in involved)
        if (
            spoiled.isdisjoint(involved)
            and (as_planned or _adds_to_a_whole_gang(decision, jobs.get(decision.job_id), mirror))
            and all(node in nodes for node in _nodes_of(decision))
            and not (eviction_dropped and isinstance(decision, Evict))
        ):
            kept.append(decision)
        else:
            spoiled |= involved
            eviction_dropped |= isinstance(decision, Evict | Vacate)
    return kept


def _adds_to_a_whole_gang(decision: Decision, job: JobRecord | None, mirror: Mirror) -> bool:
    """A large elastic job changes with each pod that ends, and would otherwise never get its surplus."""
    if not isinstance(decision, Start) or job is None or job.pool != mirror.pool:
        return False
    if job.gang.native:
        return _places_pods_that_still_wait(decision, job, mirror)
    if job.state is not JobState.RUNNING or job.broken_since is not None:
        return False
    progress = engine_view(job)[1]
    taken = progress.done.union(progress.absent, job.unread, ((pod.role, pod.index) for pod in progress.pods))
    return (
        not progress.blocked
        and mirror.gangs_of_started.get(job.id) == job.gang
        and all((pod.role, pod.index) not in taken for pod in decision.pods)
    )


def _places_pods_that_still_wait(decision: Start, job: JobRecord, mirror: Mirror) -> bool:
    """A native job also changes with each pod that its controller adds."""
    planned = mirror.engine.job(job.id)
    if planned is None or planned.queue != job.queue or planned.gang.preemptible != job.gang.preemptible:
        return False
    before = {role.name: (role.shape, role.labels) for role in planned.gang.roles}
    alike = {role.name for role in job.gang.roles if before.get(role.name) == (role.shape, role.labels)}
    waiting = {pod.slot: pod for pod in job.pods if pod.state is PodState.WAITING and not pod.reason}
    slots = [(pod.role, pod.index) for pod in decision.pods]
    return (
        not engine_view(job)[1].blocked
        and all(slot in waiting and slot[0] in alike for slot in slots)
        and lifecycle.makes_minimum(job, [*job.members, *(waiting[slot] for slot in slots)])
    )


def _apply(decision: Decision, edit: Edit, node_types: Mapping[str, str], policy: Policy) -> None:
    job, at = edit.jobs[decision.job_id], edit.at
    match decision:
        case Start():
            members.place(job, decision.pods, PodState.PLACED, at, node_types)
        case Evict():
            members.place(job, decision.pods, PodState.HELD, at, node_types)
            job.hold_until = max(decision.hold_until, job.hold_until or 0)
            for victim_id in {victim.job_id for victim in decision.victims}:
                victims = [victim for victim in decision.victims if victim.job_id == victim_id]
                members.evict(edit.jobs[victim_id], victims, job, at, at.now + policy.preemption.hold_seconds)
        case Vacate():
            members.evict(job, decision.victims, decision.window, at, at.now + policy.preemption.hold_seconds)
        case DropHold():
            members.drop_hold(job)
        case GiveUpRepair():
            message = (
                f"was below its minimum for {policy.repair_seconds:g} s, so its other pods were released"
            )
            lifecycle.requeue(job, at, Reason.REPAIR_TIMEOUT, message, backoff=job.setbacks > 1)


def _jobs_of(decision: Decision) -> set[int]:
    victims = decision.victims if isinstance(decision, Evict) else ()
    return {decision.job_id, *(victim.job_id for victim in victims)}


def _nodes_of(decision: Decision) -> set[str]:
    return {pod.node for pod in decision.pods} if isinstance(decision, Start | Evict) else set()


def _never_ran(job: JobRecord) -> bool:
    return job.attempt == 1 and job.started_at is None and not job.setbacks


def _count(pool: str, kept: Sequence[Decision], dropped: int) -> None:
    metrics.CONFLICTS.labels(pool).inc(dropped)
    metrics.PLACED.labels(pool).inc(
        sum(len(decision.pods) for decision in kept if isinstance(decision, Start))
    )
    for decision in kept:
        for victim in decision.victims if isinstance(decision, Evict | Vacate) else ():
            metrics.EVICTED.labels(pool, victim.ground).inc()
