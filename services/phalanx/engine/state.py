"""A pool's state, and the few changes from which all others are made. Each keeps every index in step."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from math import inf
from operator import attrgetter

import numpy as np

from phalanx.engine.accounts import Accounts
from phalanx.engine.backlog import COOLING, READY, Backlog, Standing
from phalanx.engine.ceilings import Ceilings
from phalanx.engine.census import Census
from phalanx.engine.demand import Ask, Catalog, Kind
from phalanx.engine.lineup import Lineup
from phalanx.engine.memory import Loans, PastUse
from phalanx.engine.neighbours import Neighbours
from phalanx.engine.nodes import Nodes
from phalanx.engine.roster import Roster
from phalanx.engine.runs import ACTIVE, HELD, LEAVING, Pod, Run
from phalanx.engine.sites import Site, Sites
from phalanx.model.cluster import Budget, Claim, Surroundings
from phalanx.model.jobs import Job, Presence
from phalanx.model.policy import Policy
from phalanx.model.queues import QueueTree

_MOST_LINEUPS = 32
_BOOKED_ALIKE = attrgetter("kind", "presence", "overdue")


class State:
    def __init__(self, policy: Policy, queues: QueueTree) -> None:
        self.policy = policy
        self.nodes = Nodes()
        self.catalog = Catalog(self.nodes)
        self.accounts = Accounts(queues, self.nodes.totals)
        self.backlog = Backlog()
        self.runs: dict[int, Run] = {}
        self.holding: dict[int, Run] = {}
        self.broken: dict[int, Run] = {}
        self.terminating: dict[int, Run] = {}
        self.loans = Loans()
        self.census = Census(self.nodes, self.loans)
        self.neighbours = Neighbours(self.nodes)
        self.surroundings = Surroundings()
        self.claims: dict[tuple[str, str], Claim] = {}
        self.budgets: dict[str, list[Budget]] = {}
        """By namespace."""
        self.disruptions: dict[Budget, int] = {}
        """Our evictions since each budget last changed."""
        self.cooling_since: dict[int, float] = {}
        self.head_since: dict[int, float] = {}
        self.draining_since: dict[int, float] = {}
        self.past_use = PastUse()
        self.heads: list[int] = []
        """The jobs that held a reservation when the last cycle ended, in order."""
        self.pinned_heads: list[int] = []
        self.moves = 0
        """Counts the changes to pods and nodes."""
        self.fruitless: dict[int, tuple[int, bool | None]] = {}
        """By job, since the pool was last at rest: `moves` at a failed search for victims, and why."""
        self.stirred = False
        """Whether a job arrived or a pod finished since the last cycle."""
        self.changed = True
        self.feasible: dict[Ask, bool] = {}
        """Whether an ask fits with all our pods gone. Cleared when a node changes."""
        self._sites = Sites(self.nodes)
        self.ceilings = Ceilings(self.nodes, self._sites)
        self.roster = Roster(self.nodes, self.backlog, self.ceilings)
        self._lineups: dict[str, Lineup] = {}
        self._idle: dict[str, float] = {}

    def site(self, kind: Kind) -> Site:
        return self._sites.of(kind.site_key, kind.shape)

    def lineup(self, kind: Kind) -> Lineup:
        lineup = self._lineups.get(kind.site_key)
        if lineup is None:
            if len(self._lineups) == _MOST_LINEUPS:
                del self._lineups[next(iter(self._lineups))]
            lineup = self._lineups[kind.site_key] = Lineup(self.nodes)
        return lineup

    def idle(self, resource: str) -> float:
        """At most so much of the resource is free once leaving pods have gone."""
        if not self._idle:
            totals = np.maximum(self.nodes.later(), 0).sum(axis=1, dtype=np.float64) * (1 + 1e-9)
            self._idle = dict(zip(self.nodes.resources, totals.tolist(), strict=True))
        return self._idle.get(resource, 0)

    def node_changed(self) -> None:
        self.accounts.forget_shares()
        self.feasible.clear()
        self._idle.clear()
        self.moves += 1
        self.changed = True

    def job(self, job_id: int) -> Job | None:
        if row := self.backlog.rows.get(job_id):
            return row[5]
        return self.runs[job_id].job if job_id in self.runs else None

    def run_of(self, job: Job) -> Run:
        if job.id not in self.runs:
            self.runs[job.id] = Run(job, self.catalog.spec(job.gang), self.accounts.leaf(job.queue))
        return self.runs[job.id]

    def attach(self, run: Run, pods: Sequence[Pod]) -> None:
        for pod in pods:
            if pod.presence is LEAVING:
                run.leaving.append(pod)
            else:
                (run.active if pod.presence is ACTIVE else run.held)[pod.slot] = pod
        self.book(run, pods, 1)

    def detach(self, run: Run, pods: Sequence[Pod]) -> None:
        self.book(run, pods, -1)
        for pod in pods:
            if pod.presence is not LEAVING:
                del (run.active if pod.presence is ACTIVE else run.held)[pod.slot]
        if run.leaving:
            gone = set(pods)
            run.leaving = [pod for pod in run.leaving if pod not in gone]

    def turn(self, run: Run, pods: Sequence[Pod], presence: Presence) -> None:
        self.detach(run, pods)
        for pod in pods:
            pod.presence = presence
        self.attach(run, pods)

    def book(self, run: Run, pods: Iterable[Pod], sign: int) -> None:
        """Charge pods to their nodes and queues, or with a sign of -1 take the charge back."""
        nodes = self.nodes
        for (kind, presence, overdue), alike in groupby(pods, _BOOKED_ALIKE):
            steps: dict[int, int] = {}
            for pod in alike:
                steps[pod.node] = steps.get(pod.node, 0) + sign
            count = sum(steps.values())
            if presence is HELD:
                nodes.shift(nodes.held, kind.request, steps, 1)
                nodes.held_pods += count
            else:
                nodes.shift(nodes.physical, kind.request, steps, -1)
            if presence is LEAVING and not overdue:
                nodes.shift(nodes.leaving, kind.request, steps, 1)
                nodes.leaving_pods += count
            for column, step in steps.items():
                nodes.load[column] += step
            _book_queues(run, kind, presence, overdue, count)
        nodes.freed |= sign < 0 or nodes.held_pods > 0
        self._idle.clear()
        self.moves += 1

    def enlist(self, job: Job) -> None:
        """Queue the minimum of a job that has made no progress."""
        standing = COOLING if job.id in self.cooling_since else READY
        limit = job.time_limit_seconds
        self.backlog.add(job, self.catalog.spec(job.gang).fresh, standing, inf if limit is None else limit)
        self.changed = True

    def refile(self, run: Run) -> None:
        """Bring the indexes up to date with a run that changed, and queue its next unit."""
        job, broken = run.job, run.is_broken
        run.snapshot = run.core = None
        self.fruitless.pop(job.id, None)
        self.changed = True
        self.census.stale[run] = None
        self.neighbours.note(run)
        run.file_smallest_unit()
        if run.held or broken or run.leaving or self.holding or self.broken or self.terminating:
            for index, belongs in (
                (self.holding, run.held),
                (self.broken, broken),
                (self.terminating, run.leaving),
            ):
                if belongs:
                    index[job.id] = run
                else:
                    index.pop(job.id, None)
        if not broken:
            run.broken_since = None
        if not run.held:
            run.hold_until = None
        if job.id in self.loans.by_job:
            self.loans.keep_only(job.id, {*run.active, *run.held})
        self.backlog.discard(job.id)
        if demand := run.demand():
            standing = COOLING if job.id in self.cooling_since else READY
            if run.blocked or broken:
                standing = Standing.BLOCKED if run.blocked else Standing.BROKEN
            limit = inf if job.time_limit_seconds is None else job.time_limit_seconds
            tied = bool(run.active) and (broken or run.spec.topology is not None)
            self.backlog.add(job, demand, standing, run.ends_at if run.active else limit, alone=tied)

    def requeue(self, job_id: int) -> None:
        """Move the job's unit to the bucket of its present standing."""
        if run := self.runs.get(job_id):
            self.refile(run)
        elif job := self.job(job_id):
            self.backlog.discard(job_id)
            self.enlist(job)

    def retire_head(self, job_id: int) -> None:
        """The job started or left: its clocks stop, and its loans become ordinary jobs."""
        if self.head_since.pop(job_id, None) is not None:
            self.draining_since.pop(job_id, None)
            for borrower in self.loans.forgive(job_id):
                self.census.stale[self.runs[borrower]] = None


def _book_queues(run: Run, kind: Kind, presence: Presence, overdue: bool, count: int) -> None:
    leaf, job, uses = run.account, run.job, []
    for account in leaf.path:
        uses.append(account.leaving if presence is LEAVING else account.used)
        if presence is HELD:
            uses.append(account.held)
        elif presence is LEAVING and overdue:
            uses.append(account.overdue)
    if presence is not LEAVING:
        if not job.gang.preemptible:
            uses.append(leaf.pinned)
        elif presence is ACTIVE:
            if job.priority not in leaf.priorities:
                leaf.priorities[job.priority] = defaultdict(int)
            uses.append(leaf.priorities[job.priority])
        leaf.forget_share()
    for use in uses:
        for resource, amount in kind.shape.requests:
            use[resource] += amount * count
    if count < 0 and job.priority in leaf.priorities and not any(leaf.priorities[job.priority].values()):
        del leaf.priorities[job.priority]
