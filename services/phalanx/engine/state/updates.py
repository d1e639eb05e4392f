"""Changes that come from outside: jobs, nodes, settings and recalled memory."""

from collections.abc import Iterable, Sequence

from phalanx.engine.state.accounts import Accounts
from phalanx.engine.state.memory import PoolMemory
from phalanx.engine.state.runs import Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod, Presence, Progress
from phalanx.model.nodes.cluster import Node
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree


def put_job(state: State, job: Job, progress: Progress) -> None:
    run = state.runs.get(job.id)
    row = state.backlog.rows.get(job.id)
    if run is None and row is None:
        state.memory.stirred = True
    if run is None and _only_waits(job, progress):
        if row is None or row.job != job:
            if row:
                state.backlog.discard(job.id)
            state.enlist(job)
    elif run is None or run.job != job or run.progress(state.nodes.names) != progress:
        run = state.run_of(job)
        _replace_pods(state, run, job, progress.pods)
        _replace_progress(state, run, progress)


def add_waiting(state: State, jobs: Iterable[Job]) -> None:
    state.memory.stirred = True
    for job in jobs:
        if job.gang.pledge:
            put_job(state, job, NOT_STARTED)
        else:
            state.enlist(job)


def _only_waits(job: Job, progress: Progress) -> bool:
    """Such a job needs no run."""
    return (progress is NOT_STARTED or progress == NOT_STARTED) and not job.gang.pledge


def _replace_pods(state: State, run: Run, job: Job, pods: Sequence[PlacedPod]) -> None:
    """Pods that stay keep their records, and are charged anew only if the job itself changed."""
    state.free_kept_room(run)
    before = run.pods()
    known = {(pod.slot, pod.node, pod.presence): pod for pod in before}
    roles = {pod.role.name: (pod.role, pod.shape) for pod in before}
    rebook = run.job is not job and run.job != job
    if rebook:
        state.detach(run, before)
        run.job, run.spec, run.account = job, state.catalog.spec(job.gang), state.accounts.leaf(job.queue)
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
        old = known.pop((slot, node, placed.presence), None) if known else None
        if old and not rebook:
            old.since, old.protected = placed.since, placed.protected
            kept.add(old)
            continue
        added.append(
            pod := Pod(run, role, shape, slot, node, placed.since, placed.presence, placed.protected)
        )
        if old:
            pod.gone_at, pod.overdue = old.gone_at, old.overdue
    if before and not rebook:
        state.detach(run, [pod for pod in before if pod not in kept])
    state.attach(run, added)
    for pod in known.values():
        state.nodes.recycle(pod.node)


def _replace_progress(state: State, run: Run, progress: Progress) -> None:
    state.memory.stirred |= not progress.done <= run.done
    run.done, run.absent, run.blocked = progress.done, progress.absent, progress.blocked
    run.hold_until, run.avoided = progress.hold_until, progress.avoided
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
    state.memory.stirred = True


def _forget_run(state: State, run: Run) -> None:
    state.runs.drop(run)
    state.memory.loans.keep_only(run.job.id, set())


def put_node(state: State, name: str, node: Node | None) -> None:
    if state.nodes.get(name) != node:
        state.nodes.put(name, node)
        state.accounts.forget_shares()


def configure(state: State, policy: Policy, queues: QueueTree) -> None:
    state.policy = policy
    state.runs.changes.note_all()
    if queues != state.accounts.tree:
        state.accounts = Accounts(queues, state.nodes.totals)
        for run in state.runs.values():
            state.free_kept_room(run)
            pods = run.pods()
            state.book(run, pods, -1)
            run.account = state.accounts.leaf(run.job.queue)
            state.book(run, pods, 1)
            run.file_smallest_unit()
            run.file_pledge(run.job.gang.pledge)


def remember(state: State) -> PoolMemory:
    return PoolMemory(
        dict(state.memory.cooling_since),
        dict(state.memory.head_since),
        dict(state.memory.draining_since),
        state.memory.loans.listed(),
        dict(state.memory.past_use.shares) if state.policy.fair_share.half_life_seconds else {},
        state.memory.past_use.at,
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
    state.memory.stirred = False
