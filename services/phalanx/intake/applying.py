"""What each command does to the jobs. A command that raises `InvalidInput` has changed nothing."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from phalanx.adapters.postgres import submissions
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.editing import Edit
from phalanx.config.queue_sources import pool_of
from phalanx.config.settings import IntakeTopic, Settings
from phalanx.contract.guards import check_priority, check_submit, check_topic
from phalanx.contract.rejections import Refusal
from phalanx.intake.dependencies import cycle_through
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Action, Cancel, Command, Hold, JobKey, Reprioritize, Submit, Unhold
from phalanx.model.life import lifecycle, settling
from phalanx.model.life.records import Event, JobRecord, JobState, Reason
from phalanx.model.scheduling.queues import QueueTree

_SWEEP_BATCH = 5000


class PendingCounts:
    """Waiting jobs per queue. Counting a deep queue is slow, so it is exact only near the limit."""

    _NEAR = 20_000
    _TRUSTED_SECONDS = 10

    def __init__(self) -> None:
        self.by_queue: Counter[str] = Counter()
        self._counted_at: dict[str, float] = {}

    async def refresh(self, transaction: Transaction, queue: str, limit: int) -> None:
        age = time.monotonic() - self._counted_at.get(queue, float("-inf"))
        if age > self._TRUSTED_SECONDS or self.by_queue[queue] + self._NEAR > limit:
            self.by_queue[queue] = await submissions.count_pending(transaction, queue)
            self._counted_at[queue] = time.monotonic()


class Applier:
    def __init__(self, edit: Edit, settings: Settings, queues: QueueTree, pending: PendingCounts) -> None:
        self._edit = edit
        self._settings = settings
        self._queues = queues
        self._pending = pending
        self._jobs: dict[JobKey, JobRecord] = {}
        self._native: dict[JobKey, JobRecord] = {}
        self._waits_for: dict[JobKey, tuple[str, ...]] = {}
        self._awaited: set[str] = set()
        self._unused_ids: list[int] = []

    async def prepare(self, commands: Sequence[Command]) -> None:
        """Read and lock all that these commands need, so that applying them takes no I/O."""
        transaction = self._edit.transaction
        submits = [command.action for command in commands if isinstance(command.action, Submit)]
        if needed := {replace(submit.key, name=name) for submit in submits for name in submit.depends_on}:
            self._waits_for = await submissions.dependencies_from(transaction, needed)
            self._awaited = {name for names in self._waits_for.values() for name in names}
        known = await submissions.find_jobs(transaction, {command.action.key for command in commands})
        changed = {command.action.key for command in commands if not isinstance(command.action, Submit)}
        found = await self._edit.lock([*known, *await submissions.find_native_jobs(transaction, changed)])
        self._jobs = {job.key: job for job in found if not job.origin}
        self._native = {job.key: job for job in found if job.origin}
        new = {submit.key for submit in submits} - self._jobs.keys()
        self._unused_ids = (await self._edit.new_job_ids(len(new)))[::-1]
        for queue in {submit.queue for submit in submits if submit.queue in self._queues}:
            await self._pending.refresh(transaction, queue, self._pending_limit(queue))

    def apply(self, command: Command, topic: IntakeTopic | None) -> str:
        """Returns `accepted`, or `duplicate` when the command had nothing left to do."""
        action = command.action
        check_topic(topic, action.key.namespace, None)
        job = self._jobs.get(action.key) if isinstance(action, Submit) else self._named(action.key)
        if job is None and isinstance(action, Submit):
            self._add(check_submit(action, self._settings, self._queues, topic), command.request_id)
            return "accepted"
        if job is None:
            raise InvalidInput("name", f"there is no job {action.key}", Refusal.NOT_FOUND)
        check_topic(topic, job.namespace, job.queue)
        if repeat := self._repeats(job, action):
            lifecycle.announce(job, self._edit.at, "duplicate", command.request_id, repeat)
            return "duplicate"
        self._change(job, action, command.request_id)
        return "accepted"

    async def sweep(self, command: Command, topic: IntakeTopic | None, so_far: int) -> int | None:
        """Cancel some of the jobs with the command's labels. Returns how many, or None after the last."""
        action, at = command.action, self._edit.at
        assert isinstance(action, Cancel)
        key, labels = action.key, ", ".join(f"{key}={value}" for key, value in action.labels.items())
        check_topic(topic, key.namespace, None)
        found = await submissions.find_labelled(
            self._edit.transaction, key, action.labels, topic.queues if topic else (), _SWEEP_BATCH
        )
        if not found and not so_far:
            raise InvalidInput("labels", f"no job in {key.namespace} has {labels}", Refusal.NOT_FOUND)
        unfinished = [job for job in await self._edit.lock(found) if not job.finished]
        for job in unfinished:
            lifecycle.finish(
                job, at, JobState.CANCELLED, Reason.CANCELLED, f"cancelled with all that have {labels}"
            )
        if unfinished and len(found) == _SWEEP_BATCH:
            return len(unfinished)
        message = f"cancelled {so_far + len(unfinished)} jobs that have {labels}"
        self._edit.events.append(
            Event("accepted", at.now, namespace=key.namespace, message=message, request_id=command.request_id)
        )
        return None

    def _named(self, key: JobKey) -> JobRecord | None:
        """Where a name is taken twice, an unfinished job wins, and then the one from Kafka."""
        namesakes = filter(None, (self._jobs.get(key), self._native.get(key)))
        return min(namesakes, key=lambda job: job.finished, default=None)

    def _add(self, submit: Submit, request_id: str) -> None:
        key, limit = submit.key, self._pending_limit(submit.queue)
        if self._pending.by_queue[submit.queue] >= limit:
            cause = (
                f'"{submit.queue}" already has {limit} pending jobs, which is its limit; submit again later'
            )
            raise InvalidInput("queue", cause, Refusal.QUEUE_FULL)
        if submit.depends_on:
            if key.name in self._awaited and (
                circle := cycle_through(key, submit.depends_on, self._waits_for)
            ):
                raise InvalidInput(
                    "dependsOn", f"closes a cycle: {' > '.join(circle)}", Refusal.DEPENDENCY_CYCLE
                )
            self._waits_for[key] = submit.depends_on
            self._awaited.update(submit.depends_on)
        job = JobRecord(
            self._unused_ids.pop(),
            key.namespace,
            key.name,
            pool_of(submit.queue, self._queues, self._settings),
            submit.queue,
            submit.priority,
            self._edit.at.now,
            self._settings.jobs.as_admitted(submit.gang),
            key.run_id,
            fingerprint=submit.fingerprint,
            owner=submit.owner,
            labels=submit.labels,
            time_limit_seconds=submit.time_limit_seconds,
            start_timeout_seconds=submit.start_timeout_seconds,
            retries=submit.retries,
            held=submit.held,
            waiting_for=submit.depends_on,
            restarts_whole=bool(submit.framework) and submit.gang.min_available == submit.gang.replicas,
        )
        lifecycle.accept(job, self._edit.at, request_id)
        self._edit.add(job, submit)
        self._jobs[key] = job
        self._pending.by_queue[submit.queue] += 1

    def _repeats(self, job: JobRecord, action: Action) -> str | None:
        """Why the command changes nothing, if so. Raises for one that the job's state rules out."""
        match action:
            case Submit() if action.fingerprint != job.fingerprint:
                cause = f"a different job {job.key} exists; choose another name or runId"
                raise InvalidInput("name", cause, Refusal.CONFLICT)
            case Submit():
                return "the same job was submitted before"
            case Cancel():
                return f"the job has already ended as {job.state}" if job.finished else None
            case _ if job.finished:
                raise InvalidInput("name", f"{job.key} has already ended as {job.state}", Refusal.CONFLICT)
            case Reprioritize():
                check_priority(action.priority, job.queue, self._settings)
                return f"its priority is {job.priority} already" if action.priority == job.priority else None
            case Hold() if job.state is not JobState.PENDING:
                raise InvalidInput(
                    "name", f"{job.key} is {job.state}; only a pending job can be held", Refusal.CONFLICT
                )
            case Hold():
                return "the job is on hold already" if job.held else None
            case Unhold():
                return None if job.held else "the job is not on hold"

    def _change(self, job: JobRecord, action: Action, request_id: str) -> None:
        at = self._edit.at
        match action:
            case Cancel():
                # Later commands of this batch must find its place free, and no cycle through it.
                self._pending.by_queue[job.queue] -= job.state is JobState.PENDING
                self._waits_for.pop(job.key, None)
                lifecycle.announce(job, at, "accepted", request_id, "cancelling")
                lifecycle.finish(job, at, JobState.CANCELLED, Reason.CANCELLED, "cancelled by a command")
            case Reprioritize():
                lifecycle.announce(
                    job, at, "accepted", request_id, f"priority {job.priority} is now {action.priority}"
                )
                job.priority = action.priority
                job.priority_override = action.priority if job.origin else None
            case Hold() | Unhold():
                # A job from this same batch has not settled, and would keep the reason that it came with.
                settling.settle(job, at)
                job.held = isinstance(action, Hold)
                settling.settle(job, at)
                lifecycle.announce(job, at, "accepted", request_id, "put on hold" if job.held else "released")

    def _pending_limit(self, queue: str) -> int:
        own = self._settings.rules(queue).max_pending_jobs
        return self._settings.limits.pending_jobs_per_queue if own is None else own
