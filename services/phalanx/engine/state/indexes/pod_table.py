"""All our placed pods as arrays, for the searches that must look at every one of them."""

from collections.abc import Callable, Collection, Sequence
from math import inf

import numpy as np
from msgspec import Struct

from phalanx.engine.state.journal import Reader
from phalanx.engine.state.memory import Loans
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints, Mask
from phalanx.engine.state.runs import Pod, Run, Runs
from phalanx.engine.state.shapes import Shape
from phalanx.model.jobs.gangs import Presence
from phalanx.model.jobs.slots import Slot
from phalanx.model.pods.resources import MAX_AMOUNT

_FACTS = 16
NODE, ENDS_AT, ACTIVE, SINCE, INDEX, SPARE, LOAN = range(7)
QUEUE, PRIORITY, SUBMITTED_AT, JOB_ID, STARTED_AT, JOB_PODS, JOB_SINCE, WHOLE, JOB_LOAN = range(7, _FACTS)
"""The rows of `PodTable.facts`.

SPARE is 1 for a pod that may be evicted as surplus, and WHOLE for one that may go with its whole job.
JOB_PODS and JOB_SINCE count and sum over the job's active pods.
"""
_IDLE_CHORE = 1000
"""A cycle with nothing to decide takes so many changes off the hands of the next search for victims."""


class Exposure(Struct, frozen=True):
    surplus: Collection[Pod]
    """Any one of these may be evicted alone."""
    minimum: Collection[Pod]
    """These go last, and together. Empty if the job may not be evicted whole."""


SHIELDED = Exposure((), ())


class PodTable:
    def __init__(self, nodes: Nodes, runs: Runs, loans: Loans, exposure: Callable[[Run], Exposure]) -> None:
        self._nodes = nodes
        self._runs = runs
        self._loans = loans
        self._exposure = exposure
        self._changes = Reader(runs.changes)
        self._read_at = 0
        self.pods: list[Pod | None] = []
        self.facts: Floats = np.zeros((_FACTS, 0))
        self.requests: Ints = np.zeros((0, 0), np.int64)
        """What each takes of its node's room."""
        self.charges = self.requests.copy()
        """What its queues are charged, and in `job_requests` for all its job's active pods."""
        self.job_requests: Floats = np.zeros((0, 0))
        self.entries: dict[Run, list[int]] = {}
        self._vacant: list[int] = []
        self._by_queue: tuple[Ints, Ints] | None = None

    def refresh(self) -> "PodTable":
        if has_new_rows := len(self._nodes.resources) != self.requests.shape[0]:
            self._grow(0)
        if (stale := self._changes.take()) is None or has_new_rows:
            stale = dict.fromkeys([*self.entries, *self._runs.values()])
        for run in stale:
            self._vacate(run)
        if runs := [run for run in stale if run.active or run.held or run.leaving]:
            self._write(runs)
        self._read_at = self._runs.changes.position
        return self

    def use_idle_time(self) -> None:
        if self._runs.changes.position - self._read_at > _IDLE_CHORE:
            self.refresh()

    def in_queues(self, is_wanted: Mask) -> Ints:
        """The entries of the pods of these leaves, which are given by number."""
        if self._by_queue is None:
            queues = self.facts[QUEUE].astype(np.int16 if len(is_wanted) < 2**15 else np.int64)
            order = queues.argsort(kind="stable")
            order = order[queues.take(order) >= 0]
            self._by_queue = order, queues.take(order).astype(np.int64)
        order, leaves = self._by_queue
        return order[is_wanted.take(leaves)]

    def pod(self, entry: int) -> Pod:
        pod = self.pods[entry]
        assert pod is not None
        return pod

    def give_back(self, room: Ints, entries: Ints, sign: int = 1) -> None:
        """Add the requests of these pods to the room of their nodes."""
        nodes, requests = self.facts[NODE].take(entries).astype(np.int64), self.requests.take(entries, axis=1)
        for cells, amounts in zip(room, requests, strict=True):
            (np.add if sign > 0 else np.subtract).at(cells, nodes, amounts)

    def leave_in_turn(self, room: Ints, entries: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """If these pods go in this order: each one's turn and node, and the room there before and after."""
        columns = self.facts[NODE].take(entries).astype(np.int64)
        # NumPy sorts 16-bit numbers in linear time.
        turns = (columns.astype(np.uint16) if room.shape[1] <= 2**16 else columns).argsort(kind="stable")
        columns, requests = columns.take(turns), self.requests.take(entries.take(turns), axis=1)
        freed = requests.cumsum(axis=1) - requests
        before = room.take(columns, axis=1) + freed - freed.take(columns.searchsorted(columns), axis=1)
        return turns, columns, before, before + requests

    def _write(self, runs: Sequence[Run]) -> None:
        pods: list[Pod] = []
        of_pods: list[float] = []
        of_jobs: list[float] = []
        ends = []
        for run in runs:
            self._describe(run, pods, of_pods, of_jobs)
            ends.append(len(pods))
        if len(self._vacant) < len(pods):
            self._grow(len(pods) + len(self.pods) // 4)
        taken = self._vacant[-len(pods) :]
        del self._vacant[-len(pods) :]
        for entry, pod in zip(taken, pods, strict=True):
            self.pods[entry] = pod
        for run, start, end in zip(runs, [0, *ends], ends, strict=False):
            self.entries[run] = taken[start:end]
        at = np.array(taken)
        jobs = np.array(ends).searchsorted(np.arange(len(pods)), "right")
        facts = np.array(of_pods).reshape(len(pods), -1).T
        self.facts[:QUEUE, at] = facts
        self.facts[QUEUE:, at] = np.array(of_jobs).reshape(len(runs), -1)[jobs].T
        self.facts[WHOLE, at] *= facts[ACTIVE]
        self.requests[:, at], self.charges[:, at] = _, charges = self._amounts_of(pods)
        for row, amounts in enumerate(charges):
            self.job_requests[row, at] = np.bincount(jobs, amounts * facts[ACTIVE])[jobs]
        self._by_queue = None

    def _amounts_of(self, pods: Sequence[Pod]) -> Ints:
        shapes: dict[Shape, int] = {}
        numbers = [shapes.setdefault(pod.shape, len(shapes)) for pod in pods]
        by_shape, rows = np.zeros((2, self.requests.shape[0], len(shapes)), np.int64), self._nodes.resources
        for number, shape in enumerate(shapes):
            for row, amount in shape.needs:
                by_shape[0, row, number] = amount
            for name, amount in shape.requests:
                if name in rows:
                    by_shape[1, rows[name], number] = min(amount, MAX_AMOUNT + 1)
        return by_shape.take(numbers, axis=2)

    def _describe(self, run: Run, pods: list[Pod], of_pods: list[float], of_jobs: list[float]) -> None:
        """Append the run's pods and their facts, in the order of the rows."""
        job, active, ends_at = run.job, run.active.values(), run.ends_at
        exposed = self._exposure(run)
        surplus, minimum = exposed.surplus, exposed.minimum
        loans = self._loans.by_job.get(job.id)
        lent: Collection[Slot] = set().union(*loans.values()) if loans else ()
        since = 0.0
        for slot, pod in run.active.items():
            since += pod.since
            of_pods += pod.node, ends_at, 1, pod.since, pod.slot[1], pod in surplus, slot in lent
        pods += active
        for pod in (*run.held.values(), *run.leaving) if run.held or run.leaving else ():
            gone_at = inf if pod.overdue or pod.gone_at is None else pod.gone_at
            of_pods += pod.node, ends_at if pod.presence is Presence.HELD else gone_at, 0, 0, 0, 0, 0
            pods.append(pod)
        of_jobs += run.account.number, job.priority, job.submitted_at, job.id, run.started_at or 0
        of_jobs += len(active), since, bool(minimum), bool(lent) and any(pod.slot in lent for pod in minimum)

    def _vacate(self, run: Run) -> None:
        """A vacant entry never ends and is no victim."""
        if entries := self.entries.pop(run, None):
            for entry in entries:
                self.pods[entry] = None
            self.facts[:, entries] = _VACANT
            self._vacant += entries
            self._by_queue = None

    def _grow(self, more: int) -> None:
        size = len(self.pods)
        rows = (0, len(self._nodes.resources) - self.requests.shape[0])
        self.facts = np.hstack([self.facts, np.repeat(_VACANT, more, axis=1)])
        self.requests = np.pad(self.requests, (rows, (0, more)))
        self.charges = np.pad(self.charges, (rows, (0, more)))
        self.job_requests = np.pad(self.job_requests, (rows, (0, more)))
        self.pods += [None] * more
        self._vacant[:0] = range(size + more - 1, size - 1, -1)


_VACANT = np.zeros((_FACTS, 1))
_VACANT[ENDS_AT], _VACANT[QUEUE] = inf, -1
