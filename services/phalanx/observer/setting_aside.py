"""One object that cannot be read or stored stops nobody: it is set aside, with an Event that says why."""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

import structlog

from phalanx.adapters.kubernetes.client import Object
from phalanx.adapters.kubernetes.statuses import Subject
from phalanx.formats.kubernetes.storing import require_storable
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import storable

log = structlog.get_logger(__name__)

T = TypeVar("T")

_SURPRISES = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What a reader raises for an object that the API server accepted and that its author did not foresee."""
_MOST_UNTOLD = 1000


class Aside:
    def __init__(self) -> None:
        self.untold: deque[tuple[Subject, str]] = deque(maxlen=_MOST_UNTOLD)
        """The objects that have yet to get their Event, each with the cause."""

    def guard(
        self, kind: tuple[str, str], read: Callable[[Object], T], stand_in: Callable[[Object, str], T]
    ) -> Callable[[Object], T]:
        """`kind` is an API version and a name. `stand_in` takes the object and the cause, and cannot fail."""

        def guarded(raw: Object) -> T:
            try:
                return read(raw)
            except (InvalidInput, *_SURPRISES) as error:
                cause = storable(str(error) if isinstance(error, InvalidInput) else repr(error), 500)
            metadata = raw["metadata"]
            subject = Subject(*kind, metadata.get("namespace", ""), metadata["name"], metadata["uid"])
            log.warning(
                "set aside", kind=subject.kind, namespace=subject.namespace, name=subject.name, cause=cause
            )
            self.untold.append((subject, cause))
            return stand_in(raw, cause)

        return guarded


def whole(read: Callable[[Object], T]) -> Callable[[Object], T]:
    """For a reader all of whose result may reach Postgres."""
    return lambda raw: require_storable(read(raw), raw)
