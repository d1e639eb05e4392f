"""What anyone outside Phalanx can read: its topics and its views."""

import json
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition

_VIEWS = ("jobs", "arrays", "pods", "job_events", "rejections", "pending_jobs", "nodes", "queues")
_VIEWS += ("preemptions",)


@dataclass
class Evidence:
    commands: dict
    """Every message that Kafka has acknowledged, by partition and offset. None for one that is not JSON."""
    published: list
    """The events topic, in the order of each partition."""
    views: dict
    pods: list
    """Every pod that the witness has seen in the API server, as it last saw it."""
    living: list
    """Those that take room now."""
    claims: dict
    """Whether each ResourceClaim that was ever allocated still is."""


async def read_topic(phalanx, topic, last=None):
    """All its records, or the last so many of each partition."""
    name, records = f"{phalanx.prefix}.{topic}", []
    consumer = AIOKafkaConsumer(name, bootstrap_servers=phalanx.sandbox.kafka, auto_offset_reset="earliest")
    try:
        await consumer.start()
        partitions = [TopicPartition(name, number) for number in consumer.partitions_for_topic(name)]
        for partition, end in (await consumer.end_offsets(partitions)).items():
            consumer.seek(partition, max(0, end - last) if last else 0)
            while await consumer.position(partition) < end:
                records.append(await consumer.getone(partition))
    finally:
        await consumer.stop()
    return records


async def gather_evidence(phalanx, witness, claims):
    commands = {
        (each.partition, each.offset): _parsed(each.value) for each in await read_topic(phalanx, "jobs")
    }
    views = {view: await phalanx.sql(f"SELECT * FROM {view}") for view in _VIEWS}
    published = [json.loads(each.value) for each in await read_topic(phalanx, "events")]
    living = [pod for pod in witness.pods.values() if pod.takes_room]
    allocated = {name: name in claims.allocated for name in claims.ever_allocated}
    return Evidence(commands, published, views, list(witness.seen.values()), living, allocated)


def _parsed(value):
    try:
        return json.loads(value)
    except ValueError:
        return None
