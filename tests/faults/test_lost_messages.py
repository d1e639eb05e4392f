"""Kafka loses or repeats commands, and none applies twice or goes missing in silence."""

import contextlib
import json
import subprocess
import time

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from prometheus_client import REGISTRY

from phalanx.adapters.kafka.probing import visible_topics
from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.postgres.bookmarks import prune_receipts
from phalanx.adapters.postgres.database import Database
from phalanx.config.settings import KafkaSettings, Settings
from phalanx.model.errors import Unavailable
from phalanx.sandbox import downloads
from tests.rig.installation import role
from tests.rig.object_store import free_port
from tests.rig.servers import Servers

CANCEL = {"cancel": {"labels": {"sweep": "a"}}}


def submit(name):
    return {"submit": {"name": name, "roles": [role()], "labels": {"sweep": "a"}}}


class Partition:
    """The first of the topic `jobs`."""

    def __init__(self, phalanx, admin):
        self.key = TopicPartition(f"{phalanx.prefix}.jobs", 0)
        self._phalanx = phalanx
        self._admin = admin
        self._sent = []

    async def send(self, *commands, seconds_ago=0):
        now_ms = int((time.time() - seconds_ago) * 1000)
        await self._produce([(json.dumps(command).encode(), now_ms) for command in commands])

    async def cut_to(self, count):
        """One broker cannot elect a leader that lags, so the topic is made anew with the first messages."""
        await self._admin.delete_topics([self.key.topic])

        async def deleted():
            return self.key.topic not in await self._admin.list_topics()

        await self._phalanx.until(deleted)
        await ensure_topics(self._phalanx.settings)
        kept, self._sent = self._sent[:count], []
        await self._produce(kept)

    async def expire_before(self, offset):
        await self._admin.delete_records({self.key: RecordsToDelete(offset)})

    async def _produce(self, messages):
        self._sent += messages
        async with AIOKafkaProducer(bootstrap_servers=self._phalanx.sandbox.kafka) as producer:
            for value, timestamp_ms in messages:
                await producer.send_and_wait(self.key.topic, value, partition=0, timestamp_ms=timestamp_ms)


@pytest.fixture
async def partition(phalanx):
    admin = AIOKafkaAdminClient(bootstrap_servers=phalanx.sandbox.kafka)
    await admin.start()
    yield Partition(phalanx, admin)
    await admin.close()


async def test_rewound_offsets_do_not_rerun_a_pruned_job(phalanx, partition):
    await phalanx.start("intake")
    await partition.send(submit("old"))
    await phalanx.job("old")
    await phalanx.stop()
    await phalanx.sql("DELETE FROM {store}.jobs")
    async with AIOKafkaConsumer(
        bootstrap_servers=phalanx.sandbox.kafka, group_id=f"{phalanx.prefix}.intake"
    ) as rewinder:
        rewinder.assign([partition.key])
        await rewinder.commit({partition.key: 0})

    await phalanx.start("intake")
    await partition.send(submit("new"))

    await phalanx.job("new")
    await phalanx.rows("jobs", 1)


@pytest.mark.parametrize(
    ("kept", "added", "story"),
    [(0, 5, "stopped"), (2, 1, "stopped"), (2, 2, "upgraded"), (2, 1, "running")],
)
async def test_of_a_partition_that_became_shorter_only_the_new_messages_apply(
    phalanx, partition, kept, added, story
):
    await phalanx.start("intake")
    await partition.send(submit("old"), CANCEL, submit("newer"), submit("newest"))
    await phalanx.rows("jobs", 3)
    if story != "running":
        await phalanx.stop()
    if story == "upgraded":
        await phalanx.sql("DELETE FROM {store}.receipts")
        await phalanx.sql(
            "UPDATE {store}.bookmarks SET receipts_since_ms = $1, receipts_since_incarnation = 0",
            int(time.time() * 1000),
        )
    noticed = REGISTRY.get_sample_value("phalanx_history_lost_total", {"server": "kafka"})

    await partition.cut_to(kept)
    # A sender's clock may be behind, which must not make its commands pass for old ones.
    await partition.send(
        *(submit(f"added-{n}") for n in range(added)), seconds_ago=60 * (story != "upgraded")
    )
    if story != "running":
        await phalanx.start("intake")

    await phalanx.rows("jobs", 2 + added, state="pending")
    assert await phalanx.sql("SELECT action FROM audit") == [{"action": "cancel"}]
    assert "duplicate" not in await phalanx.history("old")
    assert REGISTRY.get_sample_value("phalanx_history_lost_total", {"server": "kafka"}) == noticed + 1


async def test_a_cancel_by_labels_from_a_slow_clock_applies_while_intake_keeps_up(phalanx, partition):
    await phalanx.start("intake")
    await partition.send(submit("job"))
    await partition.send(CANCEL, seconds_ago=600)

    await phalanx.job("job", state="cancelled")


async def test_an_old_cancel_by_name_spares_a_native_job_that_took_the_name_later(phalanx):
    await phalanx.command("cancel", "train")
    await phalanx.start("observer")
    await phalanx.cluster.add_pod(phalanx.namespace, "train", {"cpu": "1"}, schedulerName="phalanx")
    await phalanx.job("train", state="pending")
    await phalanx.sql("UPDATE {store}.jobs SET submitted_at = now()")  # Kubernetes tells whole seconds.

    await phalanx.start("intake")

    await phalanx.rows("rejections", 1, reason="NotFound")
    assert (await phalanx.ask("cancel", "train"))["type"] == "accepted"


async def test_a_gap_that_retention_left_is_reported_once(phalanx, partition):
    await phalanx.start("intake")
    await partition.send(submit("read"))
    await phalanx.job("read")
    await phalanx.stop()
    await partition.send(submit("gone"), submit("gone-too"))
    await partition.expire_before(3)
    expired = REGISTRY.get_sample_value("phalanx_commands_expired_total")

    await phalanx.start("intake")
    await phalanx.stop()
    await phalanx.start("intake")
    await partition.send(submit("next"))

    await phalanx.job("next")
    (gap,) = await phalanx.rows("rejections", 1)
    assert (gap["reason"], gap["offset"]) == ("Expired", 1) and "offsets 1 to 2" in gap["message"]
    assert REGISTRY.get_sample_value("phalanx_commands_expired_total") == expired + 2


async def test_a_receipt_stays_for_a_week_and_while_its_messages_may_come_again(phalanx):
    async def left_after_pruning(incarnation, first_offset):
        database = Database(phalanx.settings.postgres)
        await prune_receipts(database, ("t", 0), incarnation, first_offset)
        await database.close()
        rows = await phalanx.sql("SELECT incarnation, next_offset FROM {store}.receipts ORDER BY 1, 2")
        return [tuple(row.values()) for row in rows]

    for incarnation, next_offset, days in (0, 5, 30), (0, 9, 30), (1, 0, 1), (1, 4, 1):
        receipt = (
            "INSERT INTO {store}.receipts VALUES ('t', 0, $1, $2, '', now() - make_interval(days => $3))"
        )
        await phalanx.sql(receipt, incarnation, next_offset, days)

    assert await left_after_pruning(0, 7) == [(0, 9), (1, 0), (1, 4)]
    assert await left_after_pruning(1, 4) == [(0, 9), (1, 0), (1, 4)]
    await phalanx.sql("UPDATE {store}.receipts SET at = at - interval '7 days'")
    assert await left_after_pruning(1, 2) == [(1, 4)]


@pytest.fixture
async def first_of_three_brokers(tmp_path):
    """It has Kafka's default of three copies of the groups' offsets."""
    port, controller = free_port(), free_port()
    (tmp_path / "kafka.properties").write_text(f"""
        process.roles=broker,controller
        node.id=1
        controller.quorum.voters=1@127.0.0.1:{controller}
        listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
        controller.listener.names=CONTROLLER
        log.dirs=kafka
    """)
    java = [downloads.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", downloads.kafka_jars() / "*"]
    storage = ["kafka.tools.StorageTool", "format", "-t", "cGhhbGFueC1zZWN1cmUtMQ", "-c", "kafka.properties"]
    subprocess.run([*java, *storage], cwd=tmp_path, check=True, capture_output=True)
    with contextlib.closing(Servers(tmp_path)) as servers:
        yield (await servers.start([*java, "kafka.Kafka", "kafka.properties"], port)).address


async def test_no_topic_is_made_with_one_copy_because_one_broker_is_up(first_of_three_brokers):
    with pytest.raises(Unavailable, match=r"kafka\.replicationFactor 3"):
        await ensure_topics(Settings(kafka=KafkaSettings(first_of_three_brokers)))
    assert await visible_topics(KafkaSettings(first_of_three_brokers)) == set()

    await ensure_topics(Settings(kafka=KafkaSettings(first_of_three_brokers, replication_factor=1)))
