"""Applies a group's terms to its job. A gang that runs never falls below its minimum by that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from phalanx.model.jobs.gangs import Gang, Role
from phalanx.model.jobs.leads import leads
from phalanx.model.life.records import JobRecord
from phalanx.model.native import subgroups
from phalanx.model.native.groups import LONE, NativeReason, Obstacle, Terms
from phalanx.model.native.roles import Roles, task_of


def take_terms(job: JobRecord, roles: Roles, terms: Terms | None, was_started: bool) -> None:
    """Its minimum rises only as far as it has pods, so nothing is released unless it loses one."""
    old = job.gang
    if terms is None or (terms.provisional and old.roles):
        before = {role.name: role.min_available for role in old.roles}
        kept = [
            replace(each, min_available=min(before.get(each.name, 0), each.replicas))
            for each in roles.listed({})
        ]
        gang = replace(old, roles=tuple(kept))
    else:
        job.queue, job.pool, job.owner, job.labels = terms.queue, terms.pool, terms.user, dict(terms.labels)
        job.priority = terms.priority if job.priority_override is None else job.priority_override
        least, by_task = _within_reach(job, terms, was_started)
        listed = _with_leads(job, roles.listed(by_task))
        if terms.subgroups:
            whole = subgroups.in_the_minimum(job, listed, terms, least)
            listed = [
                replace(each, min_available=max(each.min_available, whole.get(each.name, 0)))
                for each in listed
            ]
        gang = Gang(
            tuple(listed),
            least,
            terms.preemptible,
            terms.may_preempt,
            terms.topology,
            native=True,
            pledge=terms.pledge,
            evicted_whole=terms.evicted_whole,
        )
    if gang != old:
        job.gang = gang


def take_time_limit(job: JobRecord, terms: Terms) -> Obstacle | None:
    """A queue's limit binds no job that runs already, and a limit that we enforce is fixed at the start."""
    seconds, is_advice, per_pod, most = terms.time_limit
    starts = [pod.placed_at or 0 for pod in job.present]
    if not starts:
        own = None if per_pod and most and not job.origin.startswith(LONE) else seconds
        if job.started_at is None:
            job.time_limit_seconds, job.limit_is_advice = own or most, is_advice and most is None
        if seconds and most and seconds > most:
            cause = f'has the time limit {seconds} s; the queue "{terms.queue}" allows at most {most}'
            return NativeReason.FORBIDDEN, cause
    elif job.limit_is_advice:
        late = ceil(max(starts) - (job.started_at or min(starts))) if per_pod else 0
        job.time_limit_seconds, job.limit_is_advice = seconds and seconds + max(0, late), is_advice
    return None


def _within_reach(job: JobRecord, terms: Terms, was_started: bool) -> tuple[int, dict[str, int]]:
    if not (present := [pod.slot for pod in job.present]):
        return terms.min_available, dict(terms.task_minimums)
    have, before = Counter(task_of(role) for role, _ in job.done.union(present)), Counter[str]()
    for role in job.gang.roles if was_started else ():
        before[task_of(role.name)] += role.min_available
    least = min(terms.min_available, max(have.total(), job.gang.min_available * was_started))
    return least, {task: min(wanted, max(have[task], before[task])) for task, wanted in terms.task_minimums}


def _with_leads(job: JobRecord, roles: Sequence[Role]) -> list[Role]:
    """A lead that is made only after the others run is not waited for. It is their first surplus."""
    counted = set(job.done.counts())
    if present := job.present:
        counted |= {pod.role for pod in present} | {
            role.name for role in job.gang.roles if role.min_available
        }
    else:
        counted |= {pod.role for pod in job.pods if pod.is_unplaced}
    leading, placed = leads(roles), job.done.counts().keys() | {pod.role for pod in present}
    ready = {pod.role for pod in job.pods if pod.is_unplaced and not pod.reason}
    by_task: dict[str, str] = {}
    for role in sorted(
        (role for role in roles if role.name in leading and role.name in counted),
        key=lambda role: (role.name not in placed, role.name not in ready, -role.priority),
    ):
        by_task.setdefault(task_of(role.name), role.name)
    needed = set(by_task.values())
    return [
        replace(role, min_available=role.min_available or 1) if role.name in needed else role
        for role in sorted(roles, key=lambda role: role.name not in leading)
    ]
