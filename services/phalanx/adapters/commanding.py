"""A user's side of Phalanx: commands go to Kafka, and their answers are read from the views."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from phalanx.adapters.kafka.producing import Message, Producer
from phalanx.adapters.postgres.views import SqlViews
from phalanx.config.settings import Settings
from phalanx.contract.senders import open_topic
from phalanx.contract.sending import checked_command, message_key
from phalanx.model.errors import Unavailable
from phalanx.views.reads import Row, Views

Command = Mapping[str, Any]
"""A `phalanx.v1.Command` in its JSON form."""

_ANSWER_SECONDS = 60
_NO_INTAKE_SECONDS = 5
_MESSAGES_PER_SEND = 2000

# With no handler, Python would print each of aiokafka's retries. A lasting failure is raised anyway.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def jobs_topic(settings: Settings, own: str | None) -> str:
    return own or open_topic(settings)


def _encode(command: Command, request_id: str, settings: Settings, topic: str | None) -> Message:
    key, value = checked_command(command, request_id, settings.limits)
    return Message(jobs_topic(settings, topic), message_key(key), value)


async def check_patience(silence_seconds: float, views: Views) -> None:
    """Raises `Unavailable` once it is of no use to wait any longer for an answer."""
    if silence_seconds > _ANSWER_SECONDS or (
        silence_seconds > _NO_INTAKE_SECONDS
        and all(each["service"] != "intake" for each in await views.workers())
    ):
        cause = (
            f"no answer in {silence_seconds:.0f} s; Kafka has the command, and intake will handle it later"
        )
        raise Unavailable("intake", cause)


class Commander:
    def __init__(self, settings: Settings, views: SqlViews, producer: Producer, topic: str | None) -> None:
        self._settings = settings
        self._views = views
        self._producer = producer
        self._topic = topic

    async def ask(self, commands: Sequence[Command]) -> list[Row]:
        """The `accepted`, `duplicate` or `rejected` event of each. Sends none unless all are valid."""
        request_ids = [uuid.uuid4().hex for _ in commands]
        messages = [
            _encode(command, request_id, self._settings, self._topic)
            for command, request_id in zip(commands, request_ids, strict=True)
        ]
        # Better to fail before a command is out than to leave its fate unknown.
        await self._views.now()
        await self._send(messages)
        answers = await self._answers(set(request_ids))
        return [answers[request_id] for request_id in request_ids]

    async def tell(self, commands: Sequence[Command], request_id: str) -> None:
        """Returns once Kafka has them."""
        await self._send([_encode(command, request_id, self._settings, self._topic) for command in commands])

    async def _send(self, messages: Sequence[Message]) -> None:
        for first in range(0, len(messages), _MESSAGES_PER_SEND):
            try:
                await self._producer.send(messages[first : first + _MESSAGES_PER_SEND])
            except Unavailable as error:
                where = f"the topic {messages[0].topic} at {self._settings.kafka.bootstrap_servers}"
                raise Unavailable(where, f"{error}; `phalanx doctor` checks both") from None

    async def _answers(self, request_ids: set[str]) -> dict[str, Row]:
        answers: dict[str, Row] = {}
        heard_at = time.monotonic()
        while True:
            if found := await self._views.answers(list(request_ids - answers.keys())):
                answers |= {event["request_id"]: event for event in found}
                heard_at = time.monotonic()
            if len(answers) == len(request_ids):
                return answers
            silence = time.monotonic() - heard_at
            await check_patience(silence, self._views)
            await asyncio.sleep(min(0.02 + silence / 4, 0.5))


@asynccontextmanager
async def commanding(
    settings: Settings, views: SqlViews, topic: str | None = None
) -> AsyncIterator[Commander]:
    """Connects to Kafka only when there is something to send."""
    producer = Producer(settings.kafka)
    try:
        yield Commander(settings, views, producer, topic)
    finally:
        await producer.close()
