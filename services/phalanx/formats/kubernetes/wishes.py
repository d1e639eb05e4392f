"""The annotations by which a PodGroup, an owner or a pod sets the terms of its job."""

import re
from collections.abc import Mapping
from typing import Any

from phalanx.formats.checking.names import label_key
from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Topology
from phalanx.model.life.records import storable
from phalanx.model.native.groups import NO_WISHES, Wishes

MOST_SECONDS = 2**31 - 1

_QUEUE = ("phalanx/queue", "scheduling.volcano.sh/queue-name")
_USER = "phalanx/user"
_TIME_LIMIT = "phalanx/time-limit-seconds"
_REQUIRED = "phalanx/topology-required"
_PREFERRED = "phalanx/topology-preferred"
_MIN_AVAILABLE = ("phalanx/min-available", "kai.scheduler/batch-min-member")
_VOLCANO_GANG = ("scheduling.volcano.sh/group-min-member", "scheduling.volcano.sh/group-min-resources")
_ALL = frozenset({*_QUEUE, _USER, _TIME_LIMIT, _REQUIRED, _PREFERRED, *_MIN_AVAILABLE, *_VOLCANO_GANG})
_MOST_LEVELS = 8


def wishes_of(metadata: Mapping[str, Any]) -> Wishes:
    """Never raises for a bad value: the result then has a `problem`."""
    annotations = metadata.get("annotations") or {}
    given = {key: text for key in _ALL.intersection(annotations) if (text := str(annotations[key]).strip())}
    if not given:
        return NO_WISHES
    minimum = next((key for key in _MIN_AVAILABLE if key in given), None)
    try:
        return Wishes(
            queue=next((storable(given[key], 253) for key in _QUEUE if key in given), None),
            user=storable(given.get(_USER, ""), 253) or None,
            time_limit_seconds=_count(given, _TIME_LIMIT, "") if _TIME_LIMIT in given else None,
            topology=_topology(given),
            min_available=None if minimum is None else _pods(given, minimum),
            volcano_gang=any(key in given for key in _VOLCANO_GANG) or None,
        )
    except InvalidInput as error:
        return Wishes(problem=storable(f"its annotation {error}", 500))


def _pods(given: Mapping[str, str], key: str) -> int:
    return 0 if given[key].lower() == "all" else _count(given, key, ', or "all"')


def _count(given: Mapping[str, str], key: str, otherwise: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", given[key]) or not 0 < int(given[key]) <= MOST_SECONDS:
        raise InvalidInput(
            key, f"is {quoted(given[key])}; write a number from 1 to {MOST_SECONDS}{otherwise}"
        )
    return int(given[key])


def _topology(given: Mapping[str, str]) -> Topology | None:
    required, preferred = given.get(_REQUIRED, ""), given.get(_PREFERRED, "").replace(",", " ").split()
    if len(preferred) > _MOST_LEVELS:
        raise InvalidInput(_PREFERRED, f"has {len(preferred)} labels; the most is {_MOST_LEVELS}")
    for key, names in ((_REQUIRED, [required] * bool(required)), (_PREFERRED, preferred)):
        for name in names:
            label_key(name, key)
    return Topology(required, tuple(dict.fromkeys(preferred))) if required or preferred else None
