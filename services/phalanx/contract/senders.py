"""Who sent a command, as far as that can be known: its topic, and on the API's topic, the person."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from phalanx.config.settings import IntakeTopic, Settings
from phalanx.contract.rejections import Refusal
from phalanx.model.errors import InvalidInput

_EVERY = range(2**31)


class Deed(msgspec.Struct, frozen=True):
    """What the API did itself, without a command."""

    action: str
    name: str
    namespace: str = ""
    run_id: str = ""
    terms: dict[str, object] = msgspec.field(default_factory=dict)


class Caller(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The API's word on a message, which travels in a header. Its rights are those for this one command."""

    user: str
    groups: tuple[str, ...] = ()
    is_administrator: bool = False
    reaches_others: bool = False
    """Whether the command may be for other people's jobs."""
    request_id: str = ""
    """For a message that has none."""
    deed: Deed | None = None


@dataclass(frozen=True, slots=True)
class Sender:
    topic: IntakeTopic | None = None
    """None for the open topic and the API's."""
    caller: Caller | None = None


ANYONE = Sender()


def open_topic(settings: Settings) -> str:
    return f"{settings.kafka.topic_prefix}.jobs"


def api_topic(settings: Settings) -> str:
    return f"{settings.kafka.topic_prefix}.api"


def command_topics(settings: Settings) -> list[str]:
    own = [open_topic(settings), *[api_topic(settings)] * settings.api.enabled]
    return sorted({*own, *(topic.name for topic in settings.kafka.intake_topics)})


class Lane(NamedTuple):
    """Partitions that intake reads by themselves."""

    topic: str
    numbers: range

    def has(self, partition: tuple[str, int]) -> bool:
        return partition[0] == self.topic and partition[1] in self.numbers


def lanes_of(settings: Settings) -> list[Lane]:
    """One for each topic. All tenants share the API's, so there a cancel by selection has one of its own."""
    return [
        Lane(topic, numbers)
        for topic in command_topics(settings)
        for numbers in ((_EVERY[:1], _EVERY[1:]) if topic == api_topic(settings) else (_EVERY,))
    ]


def api_partition(key: bytes, partitions: int, *, selects: bool) -> int:
    return 0 if selects or partitions == 1 else 1 + zlib.crc32(key) % (partitions - 1)


def sender_of(topic: str, header: bytes | None, settings: Settings) -> Sender:
    """Anyone can write a header, so it counts only on the topic that the API alone may write to."""
    if topic == api_topic(settings) and settings.api.enabled:
        try:
            return Sender(caller=msgspec.json.decode(header or b"", type=Caller))
        except msgspec.DecodeError:
            raise InvalidInput("", f"only the API writes to the topic {topic}", Refusal.FORBIDDEN) from None
    if topic == open_topic(settings) and not settings.kafka.open_topic:
        cause = f"the topic {topic} is closed; send commands through the API, after `phalanx login`"
        raise InvalidInput("", cause, Refusal.FORBIDDEN)
    listed = next((each for each in settings.kafka.intake_topics if each.name == topic), None)
    return Sender(listed) if listed else ANYONE
