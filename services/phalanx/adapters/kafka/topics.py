"""Our topics, and creating those that are missing."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidPartitionsError, TopicAlreadyExistsError, for_code

from phalanx.adapters.kafka.connection import calling_kafka, client_options, close_quietly, start
from phalanx.config.settings import KafkaSettings, Settings
from phalanx.contract.senders import command_topics

_COPIES = 3
_WAKE_UP_RETENTION = {"retention.ms": str(6 * 3600 * 1000)}


class Topic(StrEnum):
    """Those that the services write. The topics of commands are in `contract.senders`."""

    EVENTS = "events"
    ACCEPTED = "accepted"
    """One partition per pool, which the schedulers' group deals out."""
    PLACEMENTS = "placements"
    OBSERVER = "observer"
    """Stays empty. In each cluster's group, the observer that is dealt its one partition is active."""

    def named(self, settings: KafkaSettings) -> str:
        return f"{settings.topic_prefix}.{self}"


async def ensure_topics(settings: Settings, pool_partitions: int = 0) -> None:
    """Asks for no change where an administrator made the topics, so it then needs no right to make one."""
    kafka = settings.kafka
    accepted = Topic.ACCEPTED.named(kafka)
    wanted: dict[str, tuple[int, dict[str, str]]] = {
        Topic.EVENTS.named(kafka): (kafka.partitions, {}),
        Topic.PLACEMENTS.named(kafka): (kafka.partitions, _WAKE_UP_RETENTION),
        accepted: (max(pool_partitions, len(settings.pools)), _WAKE_UP_RETENTION),
        Topic.OBSERVER.named(kafka): (1, {}),
    } | {name: (kafka.partitions, {}) for name in command_topics(settings)}
    admin = AIOKafkaAdminClient(**client_options(kafka))
    try:
        async with calling_kafka(30):
            await start(admin, kafka)
            described = await admin.describe_topics()
            found = {topic["topic"]: len(topic["partitions"]) for topic in described}
            if missing := wanted.keys() - found.keys():
                copies = kafka.replication_factor or await _usual_copies(admin, described)
                topics = [
                    NewTopic(name, wanted[name][0], copies, topic_configs=wanted[name][1]) for name in missing
                ]
                for name, code, *cause in (await admin.create_topics(topics)).topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        raise for_code(code)(
                            f"cannot create the topic {name} with kafka.replicationFactor {copies}: {cause}"
                        )
            if 0 < found.get(accepted, 0) < wanted[accepted][0]:
                await _grow(admin, accepted, wanted[accepted][0])
    finally:
        await close_quietly(admin.close())


async def _usual_copies(admin: AIOKafkaAdminClient, topics: Sequence[Mapping[str, Any]]) -> int:
    """As many as Kafka keeps of its groups' offsets, which does not depend on the brokers that are up."""
    for topic in topics:
        if topic["topic"] == "__consumer_offsets" and topic["partitions"]:
            return len(topic["partitions"][0]["replicas"])
    broker = (await admin.describe_cluster())["brokers"][0]["node_id"]
    wanted = ConfigResource(
        ConfigResourceType.BROKER, str(broker), {"offsets.topic.replication.factor": None}
    )
    (answer,) = await admin.describe_configs([wanted])
    # A login that may not ask gets no entry.
    entries = answer.to_object()["resources"][0]["config_entries"]
    return next((int(each["config_value"]) for each in entries if each["config_value"]), _COPIES)


async def _grow(admin: AIOKafkaAdminClient, topic: str, partitions: int) -> None:
    try:
        await admin.create_partitions({topic: NewPartitions(partitions)})
    except InvalidPartitionsError:
        return  # Another worker was quicker.
