"""The engine's face: changes go in, plans and answers come out."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from math import inf

from phalanx.engine.cycle.loop import run_cycle
from phalanx.engine.cycle.shortcuts import NoShortcuts, Shortcuts
from phalanx.engine.eviction.protection import exposure
from phalanx.engine.placement.asks import unit_of
from phalanx.engine.placement.eligibility import could_ever_run
from phalanx.engine.reasons.extending import objection_to_limit
from phalanx.engine.reasons.report import Reporter, front_rows
from phalanx.engine.state import invariants, updates
from phalanx.engine.state.backlog import READY, Bucket, Row
from phalanx.engine.state.memory import PoolMemory
from phalanx.engine.state.state import State
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.jobs.gangs import NOT_STARTED, Job, Progress
from phalanx.model.life.playing import Life
from phalanx.model.nodes.cluster import Node, Surroundings
from phalanx.model.scheduling.plans import Plan, Report, Wait
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree
from phalanx.model.scheduling.windows import Window


class Pool:
    """One pool's jobs and nodes. It does no I/O and reads no clock. One thread may use it at a time."""

    def __init__(
        self, policy: Policy, queues: QueueTree, *, shortcuts: bool = True, epoch_seconds: float = 0
    ) -> None:
        """Without `shortcuts` it is slow; tests compare the two. Its clock is 0 at `epoch_seconds`."""
        self._epoch_seconds = epoch_seconds
        self._load: Callable[[], State] = lambda: State(policy, queues, exposure, shortcuts, epoch_seconds)
        self._wake_at: float | None = None
        self._rested_at: int | None = None
        """The state's version when a cycle last found nothing more to do."""

    @cached_property
    def _state(self) -> State:
        return self._load()

    @cached_property
    def _shortcuts(self) -> NoShortcuts:
        return Shortcuts(self._state) if self._state.shortcuts else NoShortcuts(self._state)

    @cached_property
    def _reporter(self) -> Reporter:
        return Reporter(self._state)

    def configure(self, policy: Policy, queues: QueueTree) -> None:
        if (policy, queues) != (self._state.policy, self._state.accounts.tree):
            updates.configure(self._state, policy, queues)
            self._rested_at = None

    def set_windows(self, windows: Iterable[Window]) -> None:
        if (given := tuple(windows)) != self._state.windows.all:
            updates.set_windows(self._state, given)
            self._rested_at = None

    def set_spent(self, spent: Mapping[str, Mapping[str, float]], at: float) -> None:
        """Correct the engine's own count: by budgeted queue, the amounts times seconds of this period."""
        updates.set_spent(self._state, spent, at)
        self._rested_at = None

    def stop_after(self, task_id: int, *, wanted: bool = True) -> None:
        """A plan ends when this task starts, so that the caller can add its array's next ones."""
        (self._state.last_tasks.add if wanted else self._state.last_tasks.discard)(task_id)

    def objection_to_limit(self, job_id: int, seconds: float, now: float) -> Wait | None:
        """Why a running job may not have this longer time limit. Call it when the pool is at rest."""
        run = self._state.runs.get(job_id)
        return objection_to_limit(self._state, run, seconds, now) if run and run.active else None

    def could_run_elsewhere(self, job_id: int, now: float) -> bool:
        """Whether some open cluster could hold the job's minimum, were it to begin again."""
        updates.catch_up(state := self._state)
        if (job := state.job(job_id)) is None:
            return False
        bucket = Bucket(
            (job.queue, state.catalog.spec(job.gang, job.namespace).fresh, 1, job.id, None), READY
        )
        unit = unit_of(state, Row(-job.priority, False, job.submitted_at, -1, inf, job, bucket), now)
        return any(could_ever_run(state, unit, ask) for ask in unit.asks)

    def put_node(self, node: Node) -> None:
        updates.put_node(self._state, node.key, node)

    def remove_node(self, key: str) -> None:
        """Pods on it still count in their gangs and queues, until a put says that they are gone."""
        updates.put_node(self._state, key, None)

    def set_surroundings(self, surroundings: Surroundings | None, cluster: str = DEFAULT_CLUSTER) -> None:
        """None for a cluster that is gone."""
        if surroundings != (known := self._state.around.given).get(cluster):
            others = {name: each for name, each in known.items() if name != cluster}
            updates.set_surroundings(self._state, others | ({cluster: surroundings} if surroundings else {}))
            self._rested_at = None

    def expect_clusters(self, *, several: bool) -> None:
        """With several, a job waits for a cluster with its namespace, also while only another is known."""
        if several != self._state.catalog.expects_several:
            updates.expect_clusters(self._state, several=several)
            self._rested_at = None

    def put(self, job: Job, progress: Progress = NOT_STARTED) -> None:
        """Add the job, or replace all that is known of it but the engine's own memory.

        It raises `PodsUnread`, and changes nothing, unless it has the job and its unread pods as they are.
        """
        updates.put_job(self._state, job, progress)

    def add_waiting(self, jobs: Iterable[Job]) -> None:
        """Like `put`, for new jobs that have not started. Like ones go quickest side by side."""
        updates.add_waiting(self._state, jobs)

    def remove(self, job_id: int) -> None:
        updates.remove_job(self._state, job_id)

    def progress(self, job_id: int) -> Progress:
        """What the last put said, with the engine's decisions since then."""
        run = self._state.runs.get(job_id)
        return run.progress(self._state.nodes.names) if run else NOT_STARTED

    def life(self, job_id: int) -> Life | None:
        job = self.job(job_id)
        return Life(job, self.progress(job_id)) if job else None

    def let_go(self, job_id: int) -> None:
        """For a pool that is only played: the job's leaving pods have gone, and may start again."""
        if life := self.life(job_id):
            life.leaving.clear()
            self.put(life.job, life.progress(self.progress(job_id)))

    def placed_jobs(self) -> list[Job]:
        return [run.job for run in self._state.runs.values() if run.active or run.held or run.leaving]

    def has_waiting_units(self) -> bool:
        state = self._state
        return bool(state.backlog.fronts or state.runs.holding or state.runs.terminating or state.runs.broken)

    def job(self, job_id: int) -> Job | None:
        return self._state.job(job_id)

    def schedule(self, now: float, max_decisions: int | None = None) -> Plan:
        """Decide, and apply the decisions to the pool.

        A plan ends with the first decision that stops pods. Their slots stay absent until the next
        put of their jobs.
        """
        state = self._state
        updates.catch_up(state)
        if self._rested_at == state.version and not (
            self._has_a_timer_run_out(now) or state.policy.fair_share.half_life_seconds
        ):
            return Plan((), self._wake_at)
        return self._cycle(now, max_decisions)

    def postpone_long_searches(self) -> None:
        """From now on, `schedule` leaves them to `search_on`."""
        self._state.patience.postpones = True

    @property
    def owes_a_search(self) -> bool:
        return bool(self._state.patience.owed)

    def search_on(self, now: float, may_go_on: Callable[[], bool], max_decisions: int | None = None) -> Plan:
        """Like `schedule`, with the long searches of one job. It is owed them again if they may not go on."""
        updates.catch_up(state := self._state)
        has_news = self._rested_at != state.version or self._has_a_timer_run_out(now)
        with state.patience.serving(may_go_on):
            plan = self._cycle(now, max_decisions)
        # The searches of others that this cycle postponed are owed only once an ordinary one has met them.
        if has_news or state.patience.has_just_paid_off:
            self._wake_at = now
        return Plan(plan.decisions, self._wake_at)

    def _has_a_timer_run_out(self, now: float) -> bool:
        return self._wake_at is not None and now >= self._wake_at

    def _cycle(self, now: float, max_decisions: int | None) -> Plan:
        state = self._state
        plan = run_cycle(state, self._shortcuts, now, inf if max_decisions is None else max_decisions)
        self._wake_at, self._rested_at = plan.wake_at, state.version
        if state.policy.check_invariants:
            invariants.check(state, plan)
        return plan

    def report(self, now: float, front: int = 1000) -> Report:
        updates.catch_up(self._state)
        return self._reporter.report(now, front)

    def prepare_report(self, now: float, front: int) -> bool:
        """Does a slice of the work of a deep queue's first report. False once little is left."""
        updates.catch_up(self._state)
        return self._reporter.prepare(now, front)

    def memory(self) -> PoolMemory:
        return updates.remember(self._state)

    def recall(self, memory: PoolMemory) -> None:
        """Call it once the jobs are loaded."""
        updates.recall(self._state, memory)
        self._rested_at = None

    def fork(self, front: int) -> "Pool":
        """An independent copy with only the first waiting jobs of each queue.

        It takes a list of immutable values here, and builds its state on first use, in the user's thread.
        """
        state = self._state
        policy, queues, surroundings, memory = (
            state.policy,
            state.accounts.tree,
            state.around.given,
            self.memory(),
        )
        nodes, windows = [node for node in state.nodes.specs if node], state.windows.all
        several = state.catalog.expects_several
        jobs = [row.job for row in front_rows(state, front)] + self.placed_jobs()
        progress = [self.progress(job.id) for job in jobs]

        def load() -> State:
            copy = State(policy, queues, exposure, state.shortcuts, self._epoch_seconds)
            updates.set_windows(copy, windows)
            updates.expect_clusters(copy, several=several)
            for node in nodes:
                updates.put_node(copy, node.key, node)
            updates.set_surroundings(copy, surroundings)
            updates.catch_up(copy)
            for job, made in zip(jobs, progress, strict=True):
                updates.put_job(copy, job, made)
            updates.recall(copy, memory)
            return copy

        fork = Pool(policy, queues, epoch_seconds=self._epoch_seconds)
        fork._load = load
        return fork

    def check(self) -> None:
        """Raise `BrokenInvariant` if the pool's books do not match its pods."""
        invariants.check(self._state)
