"""Changes that come from outside: jobs, nodes, settings and recalled memory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import structs

from phalanx.engine.state.accounts import Accounts
from phalanx.engine.state.amounts import counted
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.memory import PoolMemory
from phalanx.engine.state.runs import Pod, Run
from phalanx.engine.state.state import State
from phalanx.engine.state.surroundings import Around
from phalanx.model.clusters import cluster_of
from phalanx.model.errors import PodsUnread
from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod, Presence, Progress
from phalanx.model.nodes.cluster import Node, Surroundings
from phalanx.model.scheduling.policy import OrderBy, Policy
from phalanx.model.scheduling.queues import QueueTree
from phalanx.model.scheduling.windows import Window

_QUEUED_ALIKE = attrgetter("queue", "namespace", "gang")


def put_job(state: State, job: Job, progress: Progress) -> None:
    run = state.runs.get(job.id)
    row = state.backlog.rows.get(job.id)
    if progress.unread:
        _put_beside_steady_pods(state, run, job, progress)
        return
    if run is None and row is None:
        state.memory.stirred = True
    if run is None and _only_waits(job, progress):
        if row is None or row.job != job:
            if row:
                state.backlog.discard(job.id)
            state.enlist(job, is_new=row is None)
    elif run is None or run.job != job or run.progress(state.nodes.names) != progress:
        is_new, run = run is None and row is None, state.run_of(job)
        if is_new:
            state.kinds.arrivals[run.spec] = state.kinds.arrivals.get(run.spec, 0) + 1
        _replace_pods(state, run, job, run.pods(), progress.pods)
        _replace_progress(state, run, progress)


def _put_beside_steady_pods(state: State, run: Run | None, job: Job, progress: Progress) -> None:
    if run is None or run.job != job:
        raise PodsUnread
    active, steady = run.active_slots, progress.unread
    if steady.difference(active) or any(slot in steady for slot in run.protected):
        raise PodsUnread
    others = [*map(run.active.__getitem__, active.difference(steady)), *run.held.values(), *run.leaving]
    _replace_pods(state, run, job, others, progress.pods)
    _replace_progress(state, run, progress)
    run.snapshot = None


def add_waiting(state: State, jobs: Iterable[Job]) -> None:
    state.memory.stirred = True
    for _, alike in groupby(jobs, _QUEUED_ALIKE):
        first, *others = alike
        if first.gang.pledge:
            for job in (first, *others):
                put_job(state, job, NOT_STARTED)
        else:
            state.enlist_new(first, others)


def _only_waits(job: Job, progress: Progress) -> bool:
    """Such a job needs no run."""
    if progress is not NOT_STARTED and progress.cluster != NOT_STARTED.cluster and not job.gang.native:
        progress = structs.replace(progress, cluster=NOT_STARTED.cluster)
    return (progress is NOT_STARTED or progress == NOT_STARTED) and not job.gang.pledge


def _replace_pods(state: State, run: Run, job: Job, before: Sequence[Pod], pods: Sequence[PlacedPod]) -> None:
    """Pods that stay keep their records, and are charged anew only if the job itself changed."""
    state.free_kept_room(run)
    known = {(pod.slot, pod.node, pod.presence, pod.devices): pod for pod in before}
    roles = {pod.role.name: (pod.role, pod.shape.root) for pod in before}
    rebook = run.job is not job and run.job != job
    if rebook:
        state.detach(run, before)
        run.job = job
        state.reassign(run)
    if pods and (rebook or run.spec.cluster != cluster_of(pods[0].node)):
        run.spec = state.catalog.spec(job.gang, job.namespace, cluster_of(pods[0].node))
    elif rebook:
        run.spec = state.catalog.spec(job.gang, job.namespace)
    for name, role in run.spec.roles.items():
        roles[name] = role, run.spec.shapes[name]
    kept, added = set(), []
    for placed in pods:
        if placed.role not in roles:
            continue
        (role, shape), slot, node = (
            roles[placed.role],
            (placed.role, placed.index),
            state.nodes.column(placed.node),
        )
        old = known.pop((slot, node, placed.presence, placed.devices), None) if known else None
        if old and not rebook:
            old.since, old.protected = placed.since, placed.protected
            kept.add(old)
            continue
        added.append(
            pod := Pod(
                run, role, shape, slot, node, placed.since, placed.presence, placed.protected, placed.devices
            )
        )
        if old:
            pod.gone_at, pod.overdue = old.gone_at, old.overdue
    if before and not rebook:
        state.detach(run, [pod for pod in before if pod not in kept])
    state.attach(run, added)
    for pod in known.values():
        state.nodes.recycle(pod.node)


def _replace_progress(state: State, run: Run, progress: Progress) -> None:
    state.memory.stirred |= bool(progress.done and progress.done.difference(run.done))
    run.done, run.absent, run.blocked = progress.done, progress.absent, progress.blocked
    run.hold_until, run.avoided = progress.hold_until, progress.avoided
    run.unknown = progress.unknown
    run.protected = [(pod.role, pod.index) for pod in progress.pods if pod.protected] or ()
    if not progress.pods:
        run.cluster = progress.cluster
    if progress.broken_since is not None:
        run.broken_since = progress.broken_since
    run.started_at = progress.started_at
    if run.started_at is None and run.active:
        run.started_at = min(pod.since for pod in run.active.values())
    run.recount()
    state.refile(run)
    run.snapshot = progress
    if not progress.pods and _only_waits(run.job, progress):
        _forget_run(state, run)


def remove_job(state: State, job_id: int) -> None:
    if state.job(job_id) is None:
        return
    if run := state.runs.get(job_id):
        state.free_kept_room(run)
        pods = run.pods()
        state.detach(run, pods)
        for pod in pods:
            state.nodes.recycle(pod.node)
        _forget_run(state, run)
    state.backlog.discard(job_id)
    state.retire_head(job_id)
    state.memory.cooling_since.pop(job_id, None)
    state.memory.moves.pop(job_id, None)
    state.last_tasks.discard(job_id)
    state.memory.stirred = True


def _forget_run(state: State, run: Run) -> None:
    state.runs.drop(run)
    state.memory.loans.keep_only(run.job.id, set())


def put_node(state: State, name: str, node: Node | None) -> None:
    if state.nodes.get(name) != node:
        state.nodes.put(name, node)
        state.accounts.forget_shares()


def set_surroundings(state: State, given: Mapping[str, Surroundings]) -> None:
    """`given` is by cluster."""
    state.catalog.around = Around(given, state.around.disruptions)
    remote = {
        cluster: {device.id: device for device in each.devices.remote}
        for cluster, each in given.items()
        if each.devices.remote
    }
    if remote != state.nodes.devices.remote:
        state.nodes.devices.remote = remote
        _put_all_nodes(state)


def expect_clusters(state: State, *, several: bool) -> None:
    state.catalog.expect(several=several)
    _renew_specs(state, state.runs.values(), state.backlog.rows.values())


def _put_all_nodes(state: State) -> None:
    for node in filter(None, state.nodes.specs):
        state.nodes.put(node.key, node)
    state.accounts.forget_shares()


def catch_up(state: State) -> None:
    """Before the state is read. One look at all jobs and pods serves any number of changes."""
    _follow_clusters(state)
    _follow_devices(state)


def _follow_clusters(state: State) -> None:
    (around, states), now = state.clusters_followed_at, state.nodes.cluster_states
    if around is not state.around or states != now:
        state.clusters_followed_at = state.around, dict(now)
        if state.catalog.follow_clusters():
            _renew_specs(state, state.runs.values(), state.backlog.rows.values())
        elif states != now:
            _renew_specs(state, (run for run in state.runs.values() if run.done and not run.active), ())


def _follow_devices(state: State) -> None:
    devices, catalog = state.nodes.devices, state.catalog
    if catalog.has_claims and state.claims_resolved_at != (
        now := (devices.changes, {name: each.devices for name, each in state.around.given.items()})
    ):
        state.claims_resolved_at = now
        _resolve_claims(state)
    if nodes := devices.unsettled | state.tenants.unsettled:
        devices.unsettled, state.tenants.unsettled = set(), set()
        for run in state.runs.values():
            if pods := [
                pod for pod in run.pods() if pod.node in nodes and pod.shape is not state.shape_of(pod)
            ]:
                state.book(run, pods, -1)
                for pod in pods:
                    pod.shape = state.shape_of(pod)
                state.book(run, pods, 1)
                state.refile(run)


def _resolve_claims(state: State) -> None:
    """The jobs of a bucket with claims all have one namespace."""
    state.catalog.forget_claims()
    outdated = [
        bucket
        for bucket in state.backlog.buckets.values()
        if bucket.demand.spec.has_claims and _is_outdated(state, bucket.front)
    ]
    runs = (run for run in state.runs.values() if run.spec.has_claims)
    _renew_specs(state, runs, (row for bucket in outdated for row in bucket))


def _renew_specs(state: State, runs: Iterable[Run], rows: Iterable[Row]) -> None:
    outdated = [row.job_id for row in rows if _is_outdated(state, row)]
    for run in runs:
        if (spec := state.spec_of(run)) is not run.spec:
            run.spec = spec
            state.refile(run)
    for job_id in outdated:
        state.requeue(job_id)


def _is_outdated(state: State, row: Row) -> bool:
    job, run = row.job, state.runs.get(row.job_id)
    spec = state.spec_of(run) if run else state.catalog.spec(job.gang, job.namespace)
    return spec is not row.bucket.demand.spec


def configure(state: State, policy: Policy, queues: QueueTree) -> None:
    old, had_terms, state.policy = state.policy, state.accounts.have_terms, policy
    if state.nodes.devices.type_label != policy.device_type_label:
        state.nodes.devices.type_label = policy.device_type_label
        _put_all_nodes(state)
    state.runs.changes.note_all()
    if (queues, policy.fair_share.users) != (state.accounts.tree, old.fair_share.users):
        state.accounts = Accounts(queues, state.nodes.totals, policy.fair_share.users)
        for run in state.runs.values():
            state.free_kept_room(run)
            pods = run.pods()
            state.book(run, pods, -1)
            state.reassign(run)
            state.book(run, pods, 1)
            run.file_smallest_unit()
            run.file_pledge(run.job.gang.pledge)
            run.file_with_users(counts=bool(run.active or run.held))
    if (
        had_terms
        or state.accounts.have_terms
        or (old != policy and OrderBy.SMALLEST in (old.order.by, policy.order.by))
    ):
        state.sort_backlog()


def set_windows(state: State, windows: tuple[Window, ...]) -> None:
    had_any, state.windows.all = bool(state.windows.all), windows
    if had_any != bool(windows):
        state.sort_backlog()


def set_spent(state: State, spent: Mapping[str, Mapping[str, float]], at: float) -> None:
    """`spent` is in the model's amounts times seconds."""
    state.spending.spent = {queue: dict(counted(amounts.items())) for queue, amounts in spent.items()}
    state.spending.at = at


def remember(state: State) -> PoolMemory:
    return PoolMemory(
        dict(state.memory.cooling_since),
        dict(state.memory.head_since),
        dict(state.memory.draining_since),
        state.memory.loans.listed(),
        dict(state.memory.past_use.shares) if state.policy.fair_share.half_life_seconds else {},
        state.memory.past_use.at,
        dict(state.memory.moves),
        state.spending.spent,
        state.spending.at,
    )


def recall(state: State, memory: PoolMemory) -> None:
    """What speaks of jobs that have left or started since is dropped. Loading the jobs was no arrival."""

    def waits(job_id: int) -> bool:
        run = state.runs.get(job_id)
        return state.job(job_id) is not None and not (run and run.is_whole)

    def oldest_first(clocks: dict[int, float]) -> list[tuple[int, float]]:
        return sorted(clocks.items(), key=lambda clock: clock[1])

    state.memory.cooling_since = {id_: at for id_, at in oldest_first(memory.cooling_since) if state.job(id_)}
    state.memory.head_since = {id_: at for id_, at in oldest_first(memory.head_since) if waits(id_)}
    state.memory.draining_since = {
        id_: at for id_, at in memory.draining_since.items() if id_ in state.memory.head_since
    }
    for job_id in state.memory.cooling_since:
        state.requeue(job_id)
    for loan in memory.loans:
        if loan.head in state.memory.head_since and (run := state.runs.get(loan.job_id)):
            placed = {pod.slot for pod in run.pods() if pod.presence is not Presence.LEAVING}
            if slots := [slot for slot in loan.slots if slot in placed]:
                state.memory.loans.lend(loan.head, loan.job_id, slots)
                state.runs.changes.note_one(run)
    state.memory.past_use.shares, state.memory.past_use.at = dict(memory.past_shares), memory.past_shares_at
    state.memory.moves = {id_: move for id_, move in memory.moves.items() if state.job(id_)}
    state.spending.spent, state.spending.at = memory.spent, memory.spent_at
    state.memory.stirred = False
