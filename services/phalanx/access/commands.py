"""A person's commands: checked against their rights, produced with the API's word on who sent them."""

import asyncio
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

import msgspec

from phalanx.access.feed import Feed
from phalanx.access.identities import Identity
from phalanx.access.rights import Rights
from phalanx.adapters.commanding import check_patience
from phalanx.adapters.kafka.producing import Message, Producer
from phalanx.config.settings import Settings
from phalanx.contract.decoding import decode_command
from phalanx.contract.rejections import Refusal, rejection_of
from phalanx.contract.senders import Caller, Deed, api_topic
from phalanx.contract.sending import message_key
from phalanx.model.errors import Denied, InvalidInput
from phalanx.model.jobs.commands import (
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


class Commands:
    def __init__(self, rights: Rights, producer: Producer, feed: Feed, views: Views) -> None:
        self._rights = rights
        self._producer = producer
        self._feed = feed
        self._views = views

    async def ask(self, who: Identity, values: Sequence[bytes], settings: Settings) -> list[Row]:
        """The answer to each. One that is not valid, or not allowed, is answered here and never sent."""
        answers: dict[int, Row] = {}
        awaited = defaultdict[tuple[str, str, str], deque[int]](deque)
        messages = []
        for place, value in enumerate(values):
            await asyncio.sleep(0)
            command = decode_command(value, settings.limits, who.user)
            caller = command if isinstance(command, Rejection) else await self._caller(who, command)
            if isinstance(caller, Rejection):
                answers[place] = _as_an_event(caller)
            elif isinstance(command, Command):
                key = command.action.key
                awaited[caller.request_id, key.namespace, key.name].append(place)
                header = msgspec.json.encode(caller)
                messages.append(Message(api_topic(settings), message_key(key), value, caller=header))
        if messages:
            answers |= await self._answers(messages, awaited)
        return [answers[place] for place in range(len(values))]

    async def record(self, who: Identity, deed: Deed, settings: Settings) -> None:
        """For the audit. Call it before the deed, so that none goes unrecorded."""
        header = msgspec.json.encode(Caller(who.user, deed=deed))
        await self._producer.send([Message(api_topic(settings), None, b"", caller=header)])

    async def _caller(self, who: Identity, command: Command) -> Caller | Rejection:
        """Whose the job is, intake sees to, in the transaction that changes it."""
        action, rights, namespace = command.action, self._rights, command.action.key.namespace
        is_for_nodes = isinstance(action, AddWindow | RemoveWindow)
        is_administrative = is_for_nodes or (isinstance(action, Update) and action.force)
        reaches_others = not (is_for_nodes or isinstance(action, Submit)) and await rights.has(
            who, "delete" if isinstance(action, Cancel) else "update", namespace
        )
        try:
            if is_administrative:
                await rights.require_administrator(who)
            if not (is_for_nodes or reaches_others):
                await rights.require(who, "create", namespace)
        except Denied as denial:
            return rejection_of(InvalidInput("", str(denial), Refusal.FORBIDDEN), command)
        request_id = command.request_id or uuid.uuid4().hex
        return Caller(who.user, who.groups, is_administrative, reaches_others, request_id)

    async def _answers(
        self, messages: Sequence[Message], awaited: dict[tuple[str, str, str], deque[int]]
    ) -> dict[int, Row]:
        """A request id is the user's own and may be anyone's too, so an answer must also be for the job."""
        answers: dict[int, Row] = {}
        async with self._feed.listening([("request_id", each) for each, _, _ in awaited]) as listener:
            await self._producer.send(messages)
            heard_at = time.monotonic()
            while len(answers) < len(messages):
                if not (events := await listener.take(_LOOK_SECONDS)):
                    await check_patience(time.monotonic() - heard_at, self._views)
                for event in events:
                    if places := awaited.get((event["request_id"], event["namespace"], event["name"])):
                        answers[places.popleft()], heard_at = event, time.monotonic()
        return answers


def _as_an_event(why: Rejection) -> Row:
    """It has no id, since it is stored nowhere."""
    blank = {"id": None, "job_id": None, "seq": 0, "attempt": 0, "type": "rejected", "state": ""}
    return blank | asdict(why) | {"at": datetime.now(UTC), "array_index": None}
