"""From the value of a Kafka message to a command or a rejection. No bytes make this raise."""

import re
from contextlib import suppress
from typing import Any

from phalanx.config.settings import Limits
from phalanx.contract.changes import cancel_of, target_of, update_of, window_key, window_of
from phalanx.contract.encoding import READABLE_BYTES, size_error
from phalanx.contract.fields import CommandFields, read_fields
from phalanx.contract.rejections import Refusal, rejection
from phalanx.contract.submits import DEFAULT_NAMESPACE, priority_of, short_text, submit_of
from phalanx.contract.values import plain
from phalanx.contract.wire import read_message
from phalanx.formats.checking.records import camel_case, inside
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import (
    Change,
    Command,
    Hold,
    Rejection,
    RemoveWindow,
    Reprioritize,
    Retry,
    Unhold,
)

_ACTIONS = {camel_case(name): name for name in CommandFields.__struct_fields__ if name != "request_id"}
_ONE_ACTION = f"a message must have exactly one of {', '.join(_ACTIONS)}"
_REQUEST_ID = re.compile(rb'"request(?:Id|_id)"\s{0,16}:\s{0,16}"([ !#-\[\]-~]{1,253})"')


def decode_command(value: bytes | None, limits: Limits, user: str | None = None) -> Command | Rejection:
    """A verified `user` replaces the one that a submit claims."""
    value = value or b""
    if too_large := size_error(value, limits):
        return _too_large(too_large, value, limits)
    document = None
    try:
        reading = read_message(value, limits.nesting)
        document = reading.document
        if reading.flaw is not None:
            raise reading.flaw
        return _command(document if reading.sound else plain(document, limits.nesting), limits, user)
    except InvalidInput as error:
        return rejection(error, *_identity(document, value))
    except RecursionError:
        too_deep = InvalidInput("", "the message is nested too deeply", Refusal.LIMIT_EXCEEDED)
        return rejection(too_deep, *_identity(document, value))


def _command(document: object, limits: Limits, user: str | None) -> Command:
    if not isinstance(document, dict):
        raise InvalidInput("", "the message's JSON must be one object, with one command", Refusal.MALFORMED)
    if "roles" in document and "submit" not in document:
        raise InvalidInput("", 'this is a job with no command around it; write {"submit": {...}}')
    fields = read_fields(document, CommandFields, "")
    given = [
        (name, body) for name, kept_as in _ACTIONS.items() if (body := getattr(fields, kept_as)) is not None
    ]
    if len(given) != 1:
        raise InvalidInput("", f"{_ONE_ACTION}; this has {' and '.join(name for name, _ in given) or 'none'}")
    request_id, ((name, body),) = short_text(fields.request_id, "requestId"), given
    if fields.submit is not None:
        fields.submit.user = user or fields.submit.user
        return Command(submit_of(fields.submit, limits, "submit"), request_id)
    with inside(name):
        return Command(_change(name, body, limits), request_id)


def _change(name: str, body: Any, limits: Limits) -> Change:
    match name:
        case "cancel":
            return cancel_of(body)
        case "reprioritize":
            return Reprioritize(*target_of(body), priority_of(body.priority, "priority"))
        case "update":
            return update_of(body, limits)
        case "retry":
            return Retry(*target_of(body), body.failed_only)
        case "addWindow":
            return window_of(body)
        case "removeWindow":
            return RemoveWindow(window_key(body.name))
    return (Hold if name == "hold" else Unhold)(*target_of(body))


def _too_large(error: InvalidInput, value: bytes, limits: Limits) -> Rejection:
    document = None
    if len(value) <= READABLE_BYTES:
        with suppress(InvalidInput):
            document = read_message(value, limits.nesting).document
    return rejection(error, *_identity(document, value))


def _identity(document: object, value: bytes) -> tuple[object, ...]:
    """The request id, namespace, name and run id. Even broken JSON gives up its request id, for who waits."""
    if not isinstance(document, dict):
        found = _REQUEST_ID.search(value, 0, READABLE_BYTES)
        return (found[1].decode(),) if found else ()
    request_id = document.get("requestId") or document.get("request_id")
    body = next((document[name] for name in _ACTIONS if isinstance(document.get(name), dict)), document)
    if body is document and "name" not in body:
        return (request_id,)
    namespace = body.get("namespace") or DEFAULT_NAMESPACE
    return request_id, namespace, body.get("name"), body.get("runId") or body.get("run_id")
