"""`cancel` by labels, user, queue or state."""

from dataclasses import replace

from phalanx.adapters.postgres import submissions
from phalanx.contract.guards import check_owner, check_topic
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import Caller
from phalanx.formats.people.display import count_of
from phalanx.intake.steps import SLICE, Step
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Cancel
from phalanx.model.life import arrays, lifecycle
from phalanx.model.life.records import JobState, Reason


class Sweep:
    def __init__(self, action: Cancel, caller: Caller | None, sent_by_ms: int | None) -> None:
        """For someone who may cancel only their own jobs, it selects among those.

        With `sent_by_ms`, it spares the jobs whose submits were sent later.
        """
        if caller and not (caller.reaches_others or action.user):
            action = replace(action, user=caller.user)
        self._action = action
        self._sent_by_ms = sent_by_ms
        self._after_id = self._cancelled = 0
        named = {"the user": action.user, "the queue": action.queue, "the state": action.state}
        labels = [f"{key}={value}" for key, value in action.labels.items()]
        self._terms = ", ".join(labels + [f"{name} {value}" for name, value in named.items() if value])

    async def __call__(self, step: Step) -> str | None:
        action, edit, namespace = self._action, step.edit, self._action.key.namespace
        check_topic(step.sender, namespace, action.queue or None)
        check_owner(step.sender, action.user, "user")
        queues = step.sender.topic.queues if step.sender.topic else ()
        found = await submissions.find_selected(
            edit.transaction, action, queues, self._sent_by_ms, self._after_id, SLICE
        )
        if not (found or self._after_id or await submissions.has_selected(edit.transaction, action, queues)):
            raise InvalidInput(
                "labels" if action.labels else "",
                f"no job in {namespace} has {self._terms}",
                Refusal.NOT_FOUND,
            )
        for job in await edit.lock(found):
            if job.finished:
                continue
            self._cancelled += arrays.cancel_unmade(job, job.tasks.every) if job.tasks else 0
            if job.tasks and action.state:
                continue
            if action.state in ("", "pending" if job.state is JobState.PENDING else "running"):
                self._cancelled += job.tasks is None
                lifecycle.finish(
                    job,
                    edit.at,
                    JobState.CANCELLED,
                    Reason.CANCELLED,
                    f"cancelled with all that have {self._terms}",
                )
        if len(found) == SLICE:
            self._after_id = found[-1]
            return None
        jobs = f"{count_of(self._cancelled, 'job')} that {'has' if self._cancelled == 1 else 'have'}"
        return step.answer(action.key, "accepted", f"cancelled {jobs} {self._terms}")
