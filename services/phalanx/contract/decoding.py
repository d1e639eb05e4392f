"""From the value of a Kafka message to a command or a rejection. No bytes make this raise."""

import re
from contextlib import suppress

from phalanx.config.settings import Limits
from phalanx.contract.fields import CancelFields, CommandFields, read_fields
from phalanx.contract.rejections import Refusal, rejection
from phalanx.contract.submits import DEFAULT_NAMESPACE, job_key, priority_of, short_text, submit_of
from phalanx.contract.values import plain
from phalanx.contract.wire import read_message
from phalanx.formats.checking.names import check_labels
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Action, Cancel, Command, Hold, Rejection, Reprioritize, Unhold

_ACTIONS = ("submit", "cancel", "reprioritize", "hold", "release")
_ONE_ACTION = f"a message must have exactly one of {', '.join(_ACTIONS)}"
_REQUEST_ID = re.compile(rb'"request(?:Id|_id)"\s{0,16}:\s{0,16}"([ !#-\[\]-~]{1,253})"')
_READABLE_BYTES = 4 * 1024 * 1024
"""A message above the size limit is still read for its identity, up to this size."""


def decode_command(value: bytes | None, limits: Limits) -> Command | Rejection:
    value = value or b""
    if len(value) > limits.message_bytes:
        return _too_large(value, limits)
    document = None
    try:
        reading = read_message(value, limits.nesting)
        document = reading.document
        if reading.flaw is not None:
            raise reading.flaw
        return _command(document if reading.sound else plain(document, limits.nesting), limits)
    except InvalidInput as error:
        return rejection(error, *_identity(document, value))
    except RecursionError:
        too_deep = InvalidInput("", "the message is nested too deeply", Refusal.LIMIT_EXCEEDED)
        return rejection(too_deep, *_identity(document, value))


def _command(document: object, limits: Limits) -> Command:
    if not isinstance(document, dict):
        raise InvalidInput("", "the message's JSON must be one object, with one command", Refusal.MALFORMED)
    if "roles" in document and "submit" not in document:
        raise InvalidInput("", 'this is a job with no command around it; write {"submit": {...}}')
    fields = read_fields(document, CommandFields, "")
    given = [name for name in _ACTIONS if getattr(fields, name) is not None]
    if len(given) != 1:
        raise InvalidInput("", f"{_ONE_ACTION}; this has {' and '.join(given) or 'none'}")
    return Command(_action(fields, limits), short_text(fields.request_id, "requestId"))


def _action(fields: CommandFields, limits: Limits) -> Action:
    if fields.submit is not None:
        return submit_of(fields.submit, limits, "submit")
    if fields.cancel is not None:
        return _cancel(fields.cancel)
    if (change := fields.reprioritize) is not None:
        return Reprioritize(
            job_key(change, "reprioritize"), priority_of(change.priority, "reprioritize.priority")
        )
    if fields.hold is not None:
        return Hold(job_key(fields.hold, "hold"))
    assert fields.release is not None
    return Unhold(job_key(fields.release, "release"))


def _cancel(fields: CancelFields) -> Cancel:
    if bool(fields.name) == bool(fields.labels):
        raise InvalidInput(
            "cancel", "needs either a `name` or `labels`" + (", not both" if fields.name else "")
        )
    if fields.labels and fields.run_id:
        raise InvalidInput("cancel.runId", "goes with a `name`; `labels` select jobs of every run")
    check_labels(fields.labels, "cancel.labels")
    return Cancel(job_key(fields, "cancel", named=not fields.labels), fields.labels)


def _too_large(value: bytes, limits: Limits) -> Rejection:
    document = None
    if len(value) <= _READABLE_BYTES:
        with suppress(InvalidInput):
            document = read_message(value, limits.nesting).document
    cause = (
        f"the message's size, {len(value)} bytes, is too large; limits.messageBytes is {limits.message_bytes}"
    )
    return rejection(InvalidInput("", cause, Refusal.LIMIT_EXCEEDED), *_identity(document, value))


def _identity(document: object, value: bytes) -> tuple[object, ...]:
    """The request id, namespace, name and run id. Even broken JSON gives up its request id, for who waits."""
    if not isinstance(document, dict):
        found = _REQUEST_ID.search(value, 0, _READABLE_BYTES)
        return (found[1].decode(),) if found else ()
    request_id = document.get("requestId") or document.get("request_id")
    body = next((document[name] for name in _ACTIONS if isinstance(document.get(name), dict)), document)
    if body is document and "name" not in body:
        return (request_id,)
    namespace = body.get("namespace") or DEFAULT_NAMESPACE
    return request_id, namespace, body.get("name"), body.get("runId") or body.get("run_id")
