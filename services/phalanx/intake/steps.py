"""What a command that may take several transactions has at hand in each of them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from phalanx.adapters.postgres.editing import Edit
from phalanx.config.settings import Settings
from phalanx.contract.senders import Sender
from phalanx.model.jobs.commands import JobKey, Source
from phalanx.model.life import lifecycle
from phalanx.model.life.records import Event, JobRecord
from phalanx.model.scheduling.queues import QueueTree

SLICE = 2000
"""The most jobs that one transaction changes."""


@dataclass(frozen=True, slots=True)
class Step:
    edit: Edit
    settings: Settings
    queues: QueueTree
    sender: Sender
    source: Source
    request_id: str

    def answer(self, about: JobRecord | JobKey, result: str, message: str) -> str:
        if isinstance(about, JobRecord):
            lifecycle.announce(about, self.edit.at, result, self.request_id, message)
        else:
            identity = None, about.namespace, about.name, about.run_id
            self.edit.events.append(
                Event(result, self.edit.at.now, *identity, message=message, request_id=self.request_id)
            )
        return result


Stepper = Callable[[Step], Awaitable[str | None]]
"""Returns `accepted` or `duplicate` after its last step. If it raises `InvalidInput`, it changed nothing."""
