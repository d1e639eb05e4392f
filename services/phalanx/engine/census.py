"""All our placed pods as arrays, for the searches that must look at every one of them.

It is brought up to date only when it is read, so a cycle that just starts pods pays nothing for it.
"""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray

from phalanx.engine.demand import Kind
from phalanx.engine.memory import Loans
from phalanx.engine.nodes import Floats, Ints, Nodes
from phalanx.engine.runs import Pod, Run
from phalanx.model.jobs import Presence

_FACTS = 14
NODE, QUEUE, ENDS_AT, SINCE, INDEX, SPARE, LOAN = range(7)
PRIORITY, SUBMITTED_AT, STARTED_AT, JOB_PODS, JOB_SINCE, MINIMUM, JOB_LOAN = range(7, _FACTS)
"""The rows of `Census.facts`.

SPARE is 1 for a pod that may be evicted as surplus. MINIMUM is the size of the job's minimum if the job
may be evicted whole, else 0. JOB_PODS and JOB_SINCE count and sum over the job's active pods.
"""


class Census:
    def __init__(self, nodes: Nodes, loans: Loans) -> None:
        self._nodes = nodes
        self._loans = loans
        self.pods: list[Pod | None] = []
        self.facts: Floats = np.zeros((_FACTS, 0))
        self.requests: Ints = np.zeros((0, 0), np.int64)
        self.job_requests: Floats = np.zeros((0, 0))
        self.entries: dict[Run, list[int]] = {}
        self.stale: dict[Run, None] = {}
        self._vacant: list[int] = []
        self._by_queue: tuple[Ints, NDArray[np.integer]] | None = None

    def drop(self, run: Run) -> None:
        self.stale.pop(run, None)
        self._vacate(run)

    def refresh(self) -> "Census":
        if len(self._nodes.resources) != self.requests.shape[0]:
            self._grow(0)
        if not self.stale:
            return self
        entries: list[int] = []
        facts: list[tuple[float, ...]] = []
        kinds: dict[Kind, int] = {}
        kind_numbers: list[int] = []
        run_numbers: list[int] = []
        for number, run in enumerate(self.stale):
            self._vacate(run)
            if pods := run.pods():
                if len(self._vacant) < len(pods):
                    self._grow(len(pods) + len(self.pods) // 2)
                taken = self.entries[run] = self._vacant[-len(pods) :]
                del self._vacant[-len(pods) :]
                for entry, pod in zip(taken, pods, strict=True):
                    self.pods[entry] = pod
                    kind_numbers.append(kinds.setdefault(pod.kind, len(kinds)))
                entries += taken
                facts += self._facts_of(run, pods)
                run_numbers += [number if entry < len(run.active) else -1 for entry in range(len(pods))]
        self.stale.clear()
        self._by_queue = None
        if entries:
            self._write(np.array(entries), facts, list(kinds), kind_numbers, np.array(run_numbers) + 1)
        return self

    def in_queues(self, numbers: Sequence[int]) -> Ints:
        """The entries of these leaves' pods."""
        if self._by_queue is None:
            queues = self.facts[QUEUE].astype(
                np.int16 if self.facts[QUEUE].max(initial=0) < 2**15 else np.int64
            )
            order = queues.argsort(kind="stable")
            self._by_queue = order, queues[order]
        order, queues = self._by_queue
        wanted = np.array(numbers, queues.dtype)
        spans = zip(
            queues.searchsorted(wanted).tolist(), queues.searchsorted(wanted, "right").tolist(), strict=True
        )
        return np.concatenate([order[:0], *(order[start:end] for start, end in spans)])

    def pod(self, entry: int) -> Pod:
        pod = self.pods[entry]
        assert pod is not None
        return pod

    def give_back(self, room: Ints, entries: Ints, sign: int = 1) -> None:
        """Add the requests of these pods to the room of their nodes."""
        nodes = self.facts[NODE].take(entries).astype(np.int64)
        for row in range(room.shape[0]):
            np.add.at(room[row], nodes, sign * self.requests[row].take(entries))

    def _write(
        self, at: Ints, facts: list[tuple[float, ...]], kinds: list[Kind], kind_numbers: list[int], jobs: Ints
    ) -> None:
        by_kind = np.zeros((self.requests.shape[0], len(kinds)), np.int64)
        for number, kind in enumerate(kinds):
            for row, amount in kind.request:
                by_kind[row, number] = amount
        requests = by_kind[:, kind_numbers]
        self.facts[:, at] = np.array(facts).T
        self.requests[:, at] = requests
        for row, amounts in enumerate(requests):
            self.job_requests[row, at] = np.bincount(jobs, amounts)[jobs]

    def _facts_of(self, run: Run, pods: list[Pod]) -> list[tuple[float, ...]]:
        job, active = run.job, run.active.values()
        queue, ends_at = run.account.number, run.ends_at
        preemptible = job.gang.preemptible
        core = run.minimum_pods()
        spare = {
            name: preemptible and run.can_spare([pod])
            for name, pod in (
                {pod.role.name: pod for pod in active} if len(core) < len(active) else {}
            ).items()
        }
        whole = core and preemptible and not any(pod.protected for pod in active)
        lent = set().union(*self._loans.by_job.get(job.id, {}).values())
        of_job = (
            job.priority,
            job.submitted_at,
            run.started_at or 0,
            len(active),
            sum(pod.since for pod in active),
            run.spec.fewest_pods if whole else 0,
            bool(lent) and any(pod.slot in lent for pod in core),
        )
        facts: list[tuple[float, ...]] = []
        for pod in pods:
            if pod.presence is Presence.ACTIVE:
                is_spare = not pod.protected and spare.get(pod.role.name, False)
                is_loan = bool(lent) and pod.slot in lent
                facts.append((pod.node, queue, ends_at, pod.since, pod.index, is_spare, is_loan, *of_job))
            else:
                gone_at = inf if pod.overdue or pod.gone_at is None else pod.gone_at
                until = ends_at if pod.presence is Presence.HELD else gone_at
                facts.append((pod.node, queue, until, *[0] * (_FACTS - 3)))
        return facts

    def _vacate(self, run: Run) -> None:
        """A vacant entry never ends and is no victim."""
        if entries := self.entries.pop(run, None):
            for entry in entries:
                self.pods[entry] = None
            self.facts[:, entries] = _VACANT
            self._vacant += entries

    def _grow(self, more: int) -> None:
        size = len(self.pods)
        rows = (0, len(self._nodes.resources) - self.requests.shape[0])
        self.facts = np.hstack([self.facts, np.repeat(_VACANT, more, axis=1)])
        self.requests = np.pad(self.requests, (rows, (0, more)))
        self.job_requests = np.pad(self.job_requests, (rows, (0, more)))
        self.pods += [None] * more
        self._vacant[:0] = range(size + more - 1, size - 1, -1)


_VACANT = np.zeros((_FACTS, 1))
_VACANT[ENDS_AT], _VACANT[QUEUE] = inf, -1
