"""Kubernetes Events. Those that every pod gets have a lane of their own, and may be dropped in a rush."""

from functools import partial

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.statuses import Subject, create_event
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.model.native.groups import Obstacle
from phalanx.observer.native.pacing import Paced

log = structlog.get_logger(__name__)

_PER_SECOND = 10
_REPEAT_SECONDS = 3600


def subject_of(definition: Definition) -> Subject:
    kind = definition.kind
    return Subject(kind.api_version, kind.name, definition.namespace, definition.name, definition.uid)


def pod_subject(namespace: str, name: str, uid: str) -> Subject:
    return Subject("v1", "Pod", namespace, name, uid)


class Events:
    def __init__(self, client: Kubernetes, *, shadow: bool) -> None:
        self.rare = Paced(_PER_SECOND, 10_000, shadow=shadow)
        self.routine = Paced(_PER_SECOND, 1000, shadow=shadow)
        self._client = client
        self._complaints: dict[str, list[Obstacle]] = {}

    def complain(self, definition: Definition, *more: Obstacle) -> None:
        """Say what is wrong with an object or ignored in it. The log has it too, also in shadow mode."""
        found = list(more)
        if definition.problem:
            found.append(("Invalid", definition.problem))
        if definition.ignored:
            found.append(("IgnoredFields", f"Phalanx ignores {', '.join(definition.ignored)}"))
        if not found or self._complaints.get(definition.uid) == found:
            return
        if len(self._complaints) >= 50_000:
            self._complaints.clear()
        self._complaints[definition.uid], subject = found, subject_of(definition)
        for reason, message in found:
            log.warning(
                reason, kind=subject.kind, namespace=subject.namespace, name=subject.name, cause=message
            )
            self._offer(self.rare, subject, "Warning", reason, message, message)

    def set_aside(self, subject: Subject, cause: str) -> None:
        self._offer(self.rare, subject, "Warning", "SetAside", f"Phalanx cannot use it: {cause}", cause)

    def evicted(self, pod: Subject, message: str) -> None:
        self._offer(self.rare, pod, "Warning", "Preempted", message, "")

    def waits(self, subject: Subject, wait: Obstacle) -> None:
        """One for each reason, however often its numbers change."""
        self._offer(self.routine, subject, "Warning", "FailedScheduling", ": ".join(wait), wait[0])

    def bound(self, pod: Subject, node: str) -> None:
        self._offer(self.routine, pod, "Normal", "Scheduled", f"Assigned to {node}", "")

    def _offer(self, lane: Paced, subject: Subject, kind: str, reason: str, message: str, gist: str) -> None:
        write = partial(create_event, self._client, subject, kind, reason, message)
        lane.offer((subject.uid, reason, gist), gist, write, _REPEAT_SECONDS)
