"""What each command does to the jobs. A command that raises `InvalidInput` has changed nothing."""

import time
from collections import Counter
from collections.abc import Sequence

from phalanx.adapters.postgres import submissions
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.dependencies import awaited_from, lock_dependencies
from phalanx.adapters.postgres.editing import Edit
from phalanx.config.queue_sources import pool_of
from phalanx.config.settings import Settings
from phalanx.contract.guards import (
    check_job,
    check_pending,
    check_submit,
    check_topic,
    pending_limit,
    subscriptions,
)
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import Sender
from phalanx.intake.changes import change, why_a_repeat
from phalanx.intake.deliveries import Delivery
from phalanx.intake.dependencies import cycle_through
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Action, Cancel, Command, Hold, JobKey, Reprioritize, Submit, Unhold
from phalanx.model.jobs.conditions import Condition
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, JobState
from phalanx.model.scheduling.queues import QueueTree


def is_simple(action: Action) -> bool:
    """Whether it changes one job, by nothing more than that job's row, unless the job is an array."""
    return isinstance(action, Submit) or (
        isinstance(action, Cancel | Hold | Unhold | Reprioritize)
        and bool(action.key.name)
        and not action.indexes
    )


def _awaited_by(submit: Submit) -> list[JobKey]:
    return [Condition.of(each).key(submit.key) for each in submit.depends_on]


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
        self._waits_for: dict[JobKey, list[JobKey]] = {}
        self._awaited: set[JobKey] = set()
        self._unused_ids: list[int] = []

    async def prepare(self, commands: Sequence[Command]) -> None:
        """Read and lock all that these commands need, so that applying them takes no I/O."""
        transaction = self._edit.transaction
        submits = [command.action for command in commands if isinstance(command.action, Submit)]
        if needed := {other for submit in submits if submit.depends_on for other in _awaited_by(submit)}:
            await lock_dependencies(transaction)
            self._waits_for = await awaited_from(transaction, needed)
            self._awaited = {name for names in self._waits_for.values() for name in names}
        known = await submissions.find_jobs(transaction, {command.action.key for command in commands})
        changed = {command.action.key for command in commands if not isinstance(command.action, Submit)}
        found = await self._edit.lock([*known, *await submissions.find_native_jobs(transaction, changed)])
        self._jobs = {job.key: job for job in found if not job.origin}
        self._native = {job.key: job for job in found if job.origin}
        new = {submit.key for submit in submits} - self._jobs.keys()
        self._unused_ids = (await self._edit.new_job_ids(len(new)))[::-1]
        for queue in {submit.queue for submit in submits if submit.queue in self._queues}:
            await self._pending.refresh(transaction, queue, pending_limit(queue, self._settings))

    def can_apply(self, action: Action) -> bool:
        """The others take transactions of their own."""
        if isinstance(action, Submit):
            return True
        job = self._named(action.key)
        return is_simple(action) and not (job and job.tasks)

    def apply(self, command: Command, sender: Sender, delivery: Delivery) -> str:
        """Returns `accepted`, or `duplicate` when the command had nothing left to do."""
        action = command.action
        check_topic(sender, action.key.namespace, None)
        job = (
            self._jobs.get(action.key)
            if isinstance(action, Submit)
            else self._named(action.key, delivery.sent_by_ms)
        )
        if job is None and isinstance(action, Submit):
            submit = check_submit(action, self._settings, self._queues, sender)
            self._add(submit, command.request_id, sender, delivery.record.timestamp_ms)
            return "accepted"
        if job is None:
            raise InvalidInput("name", f"there is no job {action.key}", Refusal.NOT_FOUND)
        if isinstance(action, Submit):
            check_topic(sender, job.namespace, job.queue)
            if action.fingerprint != job.fingerprint:
                cause = f"a different job {job.key} exists; choose another name or runId"
                raise InvalidInput("name", cause, Refusal.CONFLICT)
            return self._repeat(job, command, "the same job was submitted before")
        check_job(sender, job)
        if repeat := why_a_repeat(job, action, self._settings):
            return self._repeat(job, command, repeat)
        if isinstance(action, Cancel):
            # Later commands of this batch must find its place free, and no cycle through it.
            self._pending.by_queue[job.queue] -= job.state is JobState.PENDING
            self._waits_for.pop(job.key, None)
        change(job, action, self._edit.at, command.request_id)
        return "accepted"

    def _repeat(self, job: JobRecord, command: Command, message: str) -> str:
        lifecycle.announce(job, self._edit.at, "duplicate", command.request_id, message)
        return "duplicate"

    def _named(self, key: JobKey, sent_by_ms: int | None = None) -> JobRecord | None:
        """Where a name is taken twice, an unfinished job wins, and then the one from Kafka.

        A native job's name can be used again, so a command from before the job is not for it.
        """
        native = self._native.get(key)
        is_newer = native and sent_by_ms and 1000 * native.submitted_at > sent_by_ms
        namesakes = filter(None, (self._jobs.get(key), None if is_newer else native))
        return min(namesakes, key=lambda job: job.finished, default=None)

    def _add(self, submit: Submit, request_id: str, sender: Sender, sent_ms: int) -> None:
        key = submit.key
        check_pending(self._pending.by_queue[submit.queue], submit.queue, self._settings)
        if submit.depends_on:
            others = _awaited_by(submit)
            if key in self._awaited and (circle := cycle_through(key, others, self._waits_for)):
                raise InvalidInput(
                    "dependsOn", f"closes a cycle: {' > '.join(circle)}", Refusal.DEPENDENCY_CYCLE
                )
            self._waits_for[key] = others
            self._awaited.update(others)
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
            owner_verified=sender.caller is not None,
            labels=submit.labels,
            time_limit_seconds=submit.time_limit_seconds,
            start_timeout_seconds=submit.start_timeout_seconds,
            retries=submit.retries,
            held=submit.held,
            waiting_for=submit.depends_on,
            restarts_whole=bool(submit.framework) and submit.gang.min_available == submit.gang.replicas,
            not_before=submit.not_before if (submit.not_before or 0) > self._edit.at.now else None,
            tasks=submit.tasks,
            warn_seconds=submit.warn_seconds,
            max_requeues=submit.max_requeues,
            notify=subscriptions(submit, self._settings) if submit.notify else None,
        )
        lifecycle.accept(job, self._edit.at, request_id)
        self._edit.add(job, submit, sent_ms)
        self._jobs[key] = job
        self._pending.by_queue[submit.queue] += 1
