"""A person's commands: checked against their rights, produced with the API's word on who sent them."""

import asyncio
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

import msgspec

from phalanx.access.feed import Feed
from phalanx.access.identities import Identity
from phalanx.access.rights import Rights
from phalanx.adapters.commanding import check_patience
from phalanx.adapters.kafka.producing import Message, Producer
from phalanx.config.settings import Settings
from phalanx.contract.decoding import decode_command
from phalanx.contract.rejections import Refusal, rejection_of
from phalanx.contract.senders import Caller, Deed, api_partition, api_topic
from phalanx.contract.sending import message_key
from phalanx.model.errors import Denied, InvalidInput
from phalanx.model.jobs.commands import (
    Action,
    AddWindow,
    Cancel,
    Command,
    Rejection,
    RemoveWindow,
    Submit,
    Update,
)
from phalanx.views.reads import Row, Views

_LOOK_SECONDS = 1


class _Need(NamedTuple):
    namespace: str | None
    """None for a command that is for nodes."""
    verb_for_others: str | None
    is_administrative: bool


class _Subject(NamedTuple):
    """A request id is the user's own and may be anyone's too, so an answer must also be for the job."""

    request_id: str
    namespace: str
    name: str
    run_id: str


class _Allowed(NamedTuple):
    place: int
    action: Action
    value: bytes
    caller: Caller

    @property
    def selects(self) -> bool:
        return isinstance(self.action, Cancel) and not self.action.key.name


class Commands:
    def __init__(self, rights: Rights, producer: Producer, feed: Feed, views: Views) -> None:
        self._rights = rights
        self._producer = producer
        self._feed = feed
        self._views = views

    async def ask(self, who: Identity, values: Sequence[bytes], settings: Settings) -> list[Row]:
        """The answer to each. One that is not valid, or not allowed, is answered here and never sent."""
        answers: dict[int, Row] = {}
        judged: dict[_Need, Caller | Denied] = {}
        allowed: list[_Allowed] = []
        for place, value in enumerate(values):
            await asyncio.sleep(0)
            command = decode_command(value, settings.limits, who.user)
            caller = command if isinstance(command, Rejection) else await self._caller(who, command, judged)
            if isinstance(caller, Rejection):
                answers[place] = _as_an_event(caller)
            elif isinstance(command, Command):
                allowed.append(_Allowed(place, command.action, value, caller))
        # A cancel by selection has a lane of its own, so only waiting keeps it in order with the others.
        for _, alike in groupby(allowed, lambda each: each.selects):
            answers |= await self._answers(list(alike), settings)
        return [answers[place] for place in range(len(values))]

    async def record(self, who: Identity, deed: Deed, settings: Settings) -> None:
        """For the audit. Call it before the deed, so that none goes unrecorded."""
        header = msgspec.json.encode(Caller(who.user, deed=deed))
        await self._producer.send([Message(api_topic(settings), None, b"", caller=header)])

    async def _caller(
        self, who: Identity, command: Command, judged: dict[_Need, Caller | Denied]
    ) -> Caller | Rejection:
        """`judged` spares a batch the reviews of each denied right, which `Rights` does not remember."""
        if not command.request_id.isprintable():
            # A rejection would come back with another id, and never be found.
            return rejection_of(InvalidInput("requestId", "has a character that is not printable"), command)
        if (need := _need_of(command.action)) not in judged:
            judged[need] = await self._judge(who, need)
        if isinstance(caller := judged[need], Denied):
            return rejection_of(InvalidInput("", str(caller), Refusal.FORBIDDEN), command)
        return msgspec.structs.replace(caller, request_id=command.request_id or uuid.uuid4().hex)

    async def _judge(self, who: Identity, need: _Need) -> Caller | Denied:
        """Whose the job is, intake sees to, in the transaction that changes it."""
        rights, (namespace, verb, is_administrative) = self._rights, need
        reaches_others = bool(namespace and verb and await rights.has(who, verb, namespace))
        try:
            if is_administrative:
                await rights.require_administrator(who)
            if namespace is not None and not reaches_others:
                await rights.require(who, "create", namespace)
        except Denied as denial:
            return denial
        return Caller(who.user, who.groups, is_administrative, reaches_others)

    async def _answers(self, commands: Sequence[_Allowed], settings: Settings) -> dict[int, Row]:
        answers: dict[int, Row] = {}
        awaited = defaultdict[_Subject, deque[int]](deque)
        partitions, messages = await self._producer.count_partitions(topic := api_topic(settings)), []
        for each in commands:
            key, header = each.action.key, msgspec.json.encode(each.caller)
            awaited[_Subject(each.caller.request_id, key.namespace, key.name, key.run_id)].append(each.place)
            partition = api_partition(sent_as := message_key(key), partitions, selects=each.selects)
            messages.append(Message(topic, sent_as, each.value, partition, header))
        async with self._feed.listening([("request_id", each.request_id) for each in awaited]) as listener:
            await self._producer.send(messages)
            heard_at = time.monotonic()
            while len(answers) < len(messages):
                if not (events := await listener.take(_LOOK_SECONDS)):
                    await check_patience(time.monotonic() - heard_at, self._views)
                for event in events:
                    if places := awaited.get(_Subject(*(event[name] for name in _Subject._fields))):
                        answers[places.popleft()], heard_at = event, time.monotonic()
        return answers


def _need_of(action: Action) -> _Need:
    if isinstance(action, AddWindow | RemoveWindow):
        return _Need(None, None, is_administrative=True)
    verb = None if isinstance(action, Submit) else "delete" if isinstance(action, Cancel) else "update"
    return _Need(action.key.namespace, verb, isinstance(action, Update) and action.force)


def _as_an_event(why: Rejection) -> Row:
    """It has no id, since it is stored nowhere."""
    blank = {"id": None, "job_id": None, "seq": 0, "attempt": 0, "type": "rejected", "state": ""}
    return blank | asdict(why) | {"at": datetime.now(UTC), "array_index": None}
