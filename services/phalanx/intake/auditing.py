"""Who did what: all that came through the API, and every command but a submit from the other topics."""

from dataclasses import fields

from phalanx.adapters.postgres.audit import Entry
from phalanx.contract.senders import Deed
from phalanx.formats.checking.records import camel_case
from phalanx.intake.deliveries import Decoded
from phalanx.model.jobs.commands import Action, Command, Rejection, Submit, Unhold
from phalanx.model.jobs.indexes import text_of


def audited(message: Decoded, result: str, now: float) -> list[Entry]:
    caller, content = message.sender.caller, message.content
    if (
        content is None
        or isinstance(content, Rejection)
        or (caller is None and isinstance(content, Command) and isinstance(content.action, Submit))
    ):
        return []
    who = now, *message.delivery.source, caller.user if caller else None
    if isinstance(content, Deed):
        what = content.action, content.namespace, content.name, content.run_id, content.terms
        return [Entry(*who, *what, "", result)]
    action, key = content.action, content.action.key
    kind = "Release" if isinstance(action, Unhold) else type(action).__name__
    what = kind[0].lower() + kind[1:], key.namespace, key.name, key.run_id, _terms(action)
    return [Entry(*who, *what, content.request_id, result)]


def _terms(action: Action) -> dict[str, object]:
    if isinstance(action, Submit):
        return {"queue": action.queue}
    terms = {each.name: getattr(action, each.name) for each in fields(action) if each.name != "key"}
    terms["indexes"] = action.indexes and text_of(action.indexes)
    terms["node_selector"] = dict(terms.get("node_selector", ()))
    return {camel_case(name): value for name, value in terms.items() if value or type(value) in (int, float)}
