"""Recounts the pool's state from its pods, to catch a fault in the engine before it reaches a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from phalanx.engine.state.accounts import Account
from phalanx.engine.state.room import charge
from phalanx.engine.state.state import State
from phalanx.model.devices.devices import Grant
from phalanx.model.jobs.gangs import Presence
from phalanx.model.pods.resources import WHOLE
from phalanx.model.scheduling.plans import Evict, Plan, Start, Vacate


class BrokenInvariant(Exception):
    """The engine's own state is wrong. Its pool must be loaded afresh."""


def check(state: State, plan: Plan | None = None) -> None:
    if faults := [
        *_book_faults(state),
        *_backlog_faults(state),
        *(_plan_faults(state, plan) if plan else ()),
    ]:
        raise BrokenInvariant("; ".join(faults[:5]))


def _book_faults(state: State) -> Iterator[str]:
    nodes = state.nodes
    physical, leaving, held = nodes.empty.copy(), np.zeros_like(nodes.empty), np.zeros_like(nodes.empty)
    used: defaultdict[Account, Counter[str]] = defaultdict(Counter)
    for run in state.runs.values():
        for pod in (*run.pods(), *run.kept):
            if pod.presence is Presence.HELD:
                charge(held, pod.shape.needs, (pod.node,), -1)
            else:
                charge(physical, pod.shape.needs, (pod.node,))
            if pod.presence is not Presence.LEAVING:
                for account in run.charged:
                    used[account].update(dict(pod.shape.requests))
            elif not pod.overdue:
                charge(leaving, pod.shape.needs, (pod.node,), -1)
        if {nodes.clusters[pod.node] for pod in run.pods()} - {run.spec.cluster}:
            yield f"job {run.job.id} has pods outside its cluster"
        if +Counter(run.have) != Counter(name for name, _ in run.done.union(run.active)):
            yield f"job {run.job.id} miscounts its pods"
    for name, found, kept in (
        ("free", physical, nodes.physical),
        ("leaving", leaving, nodes.leaving),
        ("held", held, nodes.held),
    ):
        for column in (found != kept).any(axis=0).nonzero()[0]:
            yield f"the {name} room of node {nodes.names[column]} does not match its pods"
    for account in {*state.accounts.all, *(user for run in state.runs.values() for user in run.users)}:
        if Counter(account.used) != used[account]:
            yield f"the use of queue {account.name} does not match its pods"


def _backlog_faults(state: State) -> Iterator[str]:
    backlog = state.backlog
    if sum(bucket.size for bucket in backlog.buckets.values()) != len(backlog.rows):
        yield "the buckets do not hold each waiting job once"
    fronts = sorted(bucket.front.job_id for bucket in backlog.buckets.values() if bucket.asks)
    if fronts != sorted(row.job_id for rows in backlog.fronts.values() for row in rows):
        yield "a bucket is missing from the order"
    for job_id, run in state.runs.items():
        if (run.demand() is None) == (job_id in backlog.rows):
            yield f"the next unit of job {job_id} is not filed as it should be"


def _plan_faults(state: State, plan: Plan) -> Iterator[str]:
    """Laws 1, 2 and 5, for what this plan did. The cluster may have broken them elsewhere on its own."""
    for decision in plan.decisions:
        run = state.runs[decision.job_id]
        if isinstance(decision, Evict | Vacate):
            for job_id in {victim.job_id for victim in decision.victims}:
                if state.runs[job_id].is_broken:
                    yield f"an eviction leaves job {job_id} below its minimum"
        elif isinstance(decision, Start):
            if run.is_broken:
                yield f"job {run.job.id} starts below its minimum"
            for placement in decision.pods:
                column = state.nodes.columns[placement.node]
                shape = run.spec.shapes[placement.role]
                if any(state.nodes.physical[row, column] < 0 for row, _ in shape.needs):
                    yield f"job {run.job.id} overcommits node {placement.node}"
                if run.is_over_a_cap(dict(shape.on(column, ()).requests)):
                    yield f"job {run.job.id} exceeds a max"
                yield from _device_faults(state, column, placement.devices)


def _device_faults(state: State, column: int, grants: Iterable[Grant]) -> Iterator[str]:
    running = [pod for pod in state.tenants.of(column) if pod.presence is not Presence.HELD]
    held = {each if each.shared_as else (pod, each): each for pod in running for each in pod.devices}
    for device in {grant.device for grant in grants if not grant.claim}:
        if (
            sum(each.thousandths for each in held.values() if each.device == device and not each.admin)
            > WHOLE
        ):
            yield f"the device {device} of node {state.nodes.names[column]} is given out twice"
