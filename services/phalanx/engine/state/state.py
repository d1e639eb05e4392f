"""A pool's state, and the few changes from which all others are made."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from math import inf
from operator import attrgetter

from phalanx.engine.state.accounts import Accounts
from phalanx.engine.state.backlog import COOLING, READY, Backlog, Standing, Terms
from phalanx.engine.state.catalog import Catalog
from phalanx.engine.state.demand import Spec
from phalanx.engine.state.indexes.indexes import Indexes
from phalanx.engine.state.indexes.pod_table import Exposure
from phalanx.engine.state.kinds import Kinds
from phalanx.engine.state.memory import Memory
from phalanx.engine.state.node_sets import NodeSet
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.patience import Patience
from phalanx.engine.state.runs import ACTIVE, HELD, LEAVING, Pod, Run, Runs
from phalanx.engine.state.seniority import Seniority
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.spending import Spending
from phalanx.engine.state.surroundings import Around
from phalanx.engine.state.tenants import Tenants
from phalanx.engine.state.windows import Windows
from phalanx.model.clusters import ClusterState
from phalanx.model.jobs.gangs import Job, Presence
from phalanx.model.scheduling.policy import OrderBy, Policy
from phalanx.model.scheduling.queues import QueueTree

_BOOKED_ALIKE = attrgetter("shape", "presence", "overdue")
_FEW_RESOURCES = 12


class State:
    def __init__(
        self,
        policy: Policy,
        queues: QueueTree,
        exposure: Callable[[Run, Policy], Exposure],
        shortcuts: bool,
        epoch_seconds: float,
    ) -> None:
        """`exposure` is the rule on who may be a victim, which an index lists the results of."""
        self.policy = policy
        self.shortcuts = shortcuts
        """Without them every answer is worked out the plain way."""
        self.nodes = Nodes(policy.device_type_label)
        self.catalog = Catalog(self.nodes)
        self.accounts = Accounts(queues, self.nodes.totals, policy.fair_share.users)
        self.backlog = Backlog()
        self.runs = Runs()
        self.windows = Windows(self.nodes)
        self.spending = Spending(self.runs, epoch_seconds)
        self.last_tasks: set[int] = set()
        """After the start of one of these the cycle ends, so that its array's next tasks get their turn."""
        self.tenants = Tenants()
        self.kinds = Kinds()
        self.claims_resolved_at: object = None
        self.clusters_followed_at: tuple[Around, dict[str, ClusterState]] = self.around, {}
        self.keeping: dict[int, Run] = {}
        """The runs for whose repair or move room is kept."""
        self.searches_cut_short = 0
        """Counts the searches for a placement that ran out of steps."""
        self.patience = Patience()
        self.memory = Memory()
        self._exposure = exposure
        self._resources_checked_at = 0
        self.indexes = self._new_indexes()
        self.sort_backlog()

    @property
    def version(self) -> int:
        """Rises with every change to a node, a pod or a waiting unit."""
        return self.moves + self.runs.changes.position + self.backlog.queue_changes.position

    @property
    def moves(self) -> int:
        """Rises with every change to a node or a pod."""
        return self.nodes.room_changes.position

    @property
    def around(self) -> Around:
        return self.catalog.around

    def node_set(self, shape: Shape) -> NodeSet:
        return self.indexes.node_sets.of(shape.node_set_key, shape.node_filter)

    def job(self, job_id: int) -> Job | None:
        if row := self.backlog.rows.get(job_id):
            return row.job
        return self.runs[job_id].job if job_id in self.runs else None

    def run_of(self, job: Job, spec: Spec | None = None) -> Run:
        if (run := self.runs.get(job.id)) is None:
            spec = spec or self.catalog.spec(job.gang, job.namespace)
            leaf = self.accounts.leaf(job.queue)
            users = self.accounts.users(leaf, job.owner) if self.accounts.have_terms else ()
            run = self.runs[job.id] = Run(job, spec, leaf, users)
        return run

    def spec_of(self, run: Run) -> Spec:
        """A job stays in the cluster of its pods, and while that is open, of those that have succeeded."""
        job = run.job
        stays = (run.active or run.held or run.leaving or job.gang.native) or (
            run.done and self.nodes.cluster_states.get(run.cluster) is ClusterState.OPEN
        )
        return self.catalog.spec(job.gang, job.namespace, run.cluster if stays else None)

    def reassign(self, run: Run) -> None:
        """While none of its pods is booked."""
        run.file_with_users(counts=False)
        run.account = self.accounts.leaf(run.job.queue)
        run.users = self.accounts.users(run.account, run.job.owner)

    def attach(self, run: Run, pods: Sequence[Pod]) -> None:
        if pods:
            run.cluster = pods[0].shape.cluster
        for pod in pods:
            if pod.devices:
                self.tenants.add(pod)
                pod.shape = self.shape_of(pod)
            elif pod.shape.uses_devices and (self.nodes.devices.has_types or pod.shape.fraction):
                pod.shape = self.shape_of(pod)
            if pod.presence is LEAVING:
                run.leaving.append(pod)
            else:
                (run.active if pod.presence is ACTIVE else run.held)[pod.slot] = pod
        run.note_slots(pods)
        self.book(run, pods, 1)

    def detach(self, run: Run, pods: Sequence[Pod]) -> None:
        self.book(run, pods, -1)
        for pod in pods:
            if pod.devices:
                self.tenants.remove(pod)
            if pod.presence is not LEAVING:
                del (run.active if pod.presence is ACTIVE else run.held)[pod.slot]
        run.note_slots(pods)
        if run.leaving:
            gone = set(pods)
            run.leaving = [pod for pod in run.leaving if pod not in gone]

    def shape_of(self, pod: Pod) -> Shape:
        """Its role's shape, with the type of its node and with its devices."""
        return pod.shape.on(pod.node, pod.devices, self.tenants.paid_by_others(pod))

    def convert(self, run: Run, pods: Sequence[Pod], presence: Presence) -> None:
        self.detach(run, pods)
        for pod in pods:
            pod.presence = presence
        self.attach(run, pods)

    def book(self, run: Run, pods: Iterable[Pod], sign: int) -> None:
        """Charge pods to their nodes and queues, or with a sign of -1 take the charge back."""
        for (shape, presence, overdue), alike in groupby(pods, _BOOKED_ALIKE):
            steps: dict[int, int] = {}
            for pod in alike:
                steps[pod.node] = steps.get(pod.node, 0) + sign
            self.nodes.book(
                shape.needs, steps, held=presence is HELD, leaving=presence is LEAVING and not overdue
            )
            run.account.book(run.job, shape.requests, presence, overdue, sum(steps.values()))
            for user in run.users:
                user.book(run.job, shape.requests, presence, overdue, sum(steps.values()))

    def keep_room(self, run: Run, pods: Sequence[Pod]) -> None:
        run.kept = [*run.kept, *pods]
        self.keeping[run.job.id] = run
        for pod in pods:
            if pod.devices:
                self.tenants.add(pod)
            pod.shape = self.shape_of(pod)
        self.book(run, pods, 1)

    def free_kept_room(self, run: Run) -> None:
        if pods := run.kept:
            run.kept = ()
            del self.keeping[run.job.id]
            self.book(run, pods, -1)
            for pod in pods:
                if pod.devices:
                    self.tenants.remove(pod)
                self.nodes.recycle(pod.node)

    def enlist(self, job: Job, *, is_new: bool = False) -> None:
        """Queue the minimum of a job that has made no progress."""
        standing = COOLING if job.id in self.memory.cooling_since else READY
        limit, spec = job.time_limit_seconds, self.catalog.spec(job.gang, job.namespace)
        self.backlog.add(job, spec.fresh, standing, inf if limit is None else limit)
        if is_new:
            self.kinds.arrivals[spec] = self.kinds.arrivals.get(spec, 0) + 1

    def enlist_new(self, first: Job, others: Sequence[Job]) -> None:
        """They have one queue, namespace and gang."""
        self.enlist(first, is_new=True)
        if self.backlog.terms_of or self.memory.cooling_since:
            for job in others:
                self.enlist(job, is_new=True)
        elif others:
            bucket = self.backlog.rows[first.id].bucket
            self.backlog.extend(bucket, others)
            self.kinds.arrivals[self.catalog.spec(first.gang, first.namespace)] += len(others)

    def refile(self, run: Run) -> None:
        """Call it when a run has changed. It queues the run's next unit."""
        if not run.active or run.spec.cluster != run.cluster:
            run.spec = self.spec_of(run)
        job, broken = run.job, run.is_broken
        self.runs.file(run, broken)
        if job.id in self.memory.loans.by_job:
            self.memory.loans.keep_only(job.id, {*run.active, *run.held})
        self.backlog.discard(job.id)
        if demand := run.demand():
            standing = COOLING if job.id in self.memory.cooling_since else READY
            if run.blocked or broken:
                standing = Standing.BLOCKED if run.blocked else Standing.BROKEN
            limit = inf if job.time_limit_seconds is None else job.time_limit_seconds
            tied = bool(run.active) and (broken or run.spec.topology is not None or run.spec.has_subgroups)
            tied |= bool(job.gang.pledge)
            self.backlog.add(job, demand, standing, run.ends_at if run.active else limit, alone=tied)

    def requeue(self, job_id: int) -> None:
        """Move the job's unit to the bucket of its present standing."""
        if run := self.runs.get(job_id):
            self.refile(run)
        elif job := self.job(job_id):
            self.backlog.discard(job_id)
            self.enlist(job)

    def sort_backlog(self) -> None:
        """After a change to what orders the waiting units, or to what tells them apart."""
        backlog, policy = self.backlog, self.policy
        jobs = [row.job for row in backlog.rows.values()]
        for job in jobs:
            backlog.discard(job.id)
        is_by_age = policy.order.by is OrderBy.AGE and not policy.fair_share.users
        backlog.seniority = None if is_by_age else Seniority(policy, self.nodes.totals)
        backlog.terms_of = self._terms_of if self.accounts.have_terms or self.windows.all else None
        for job in jobs:
            if run := self.runs.get(job.id):
                self.refile(run)
            else:
                self.enlist(job)

    def _terms_of(self, job: Job, limit: float) -> Terms | None:
        leaf = self.accounts.leaf(job.queue)
        user = job.owner if leaf.minds_users or self.accounts.users_have_shares else None
        if leaf.budgeted or self.windows.all:
            return Terms(user, limit)
        return None if user is None else Terms(user, None)

    def retire_head(self, job_id: int) -> None:
        """The job started or left: its clocks stop, and its loans become ordinary jobs."""
        memory = self.memory
        self.patience.forget(job_id)
        if memory.head_since.pop(job_id, None) is not None:
            memory.draining_since.pop(job_id, None)
            self.runs.changes.note([self.runs[borrower] for borrower in memory.loans.forgive(job_id)])

    def forget_unused_resources(self) -> None:
        """Each resource's row costs every placement. It looks so rarely that looking costs less."""
        buckets = self.backlog.buckets.values()
        is_due = 8 * (self.version - self._resources_checked_at) > len(buckets) + len(self.runs)
        if is_due and len(self.nodes.resources) > _FEW_RESOURCES + len(self.nodes.sharing.rows):
            specs = {bucket.demand.spec for bucket in buckets} | {run.spec for run in self.runs.values()}
            specs.update([each for spec in specs for each in spec.choices])
            shapes = {shape for spec in specs for shape in spec.shapes.values()}
            shapes.update(pod.shape for run in self.runs.values() for pod in run.pods())
            named = {name for shape in shapes for each in shape.root.family() for name, _ in each.takes}
            if self.nodes.free_rows(named):
                self.catalog.keep_only(specs, shapes)
                self.indexes = self._new_indexes()
            self._resources_checked_at = self.version + len(self.nodes.resources) + self.nodes.width // 64

    def _new_indexes(self) -> Indexes:
        exposure = lambda run: self._exposure(run, self.policy)  # noqa: E731
        return Indexes(self.nodes, self.runs, self.backlog, self.memory.loans, exposure)
