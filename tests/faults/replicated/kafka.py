"""Three brokers, which are also the controllers. A write needs two of them."""

import asyncio
import contextlib
import json
from collections import Counter

from aiokafka.admin import AIOKafkaAdminClient

from phalanx.adapters.kafka.connection import close_quietly
from phalanx.sandbox import stores
from tests.faults.outages import OUTAGES, insist
from tests.faults.replicated.servers import Replica, Replicated
from tests.rig.installation import SERVICES


class Kafka(Replicated):
    server, count = "kafka", 3

    async def set_up(self):
        await self.restore()

    async def start(self, replica):
        controller = self._sandbox.port("kafka-controller")
        voters = (f"{each.number}@{each.host.address}:{controller}" for each in self.replicas)
        properties = {
            "node.id": replica.number,
            "controller.quorum.voters": ",".join(voters),
            "listeners": f"PLAINTEXT://0.0.0.0:{self.port},CONTROLLER://{replica.host.address}:{controller}",
            "advertised.listeners": f"PLAINTEXT://{replica.host.address}:{self.port}",
            "offsets.topic.replication.factor": 3,
            "offsets.topic.num.partitions": 3,
            "min.insync.replicas": 2,
            "replica.lag.time.max.ms": 5000,
            "leader.imbalance.check.interval.seconds": 20,
        }
        await stores.start_kafka(replica.folder, self.memory, properties)

    async def is_in_step(self):
        with contextlib.suppress(*OUTAGES):
            async with self._admin() as admin:
                partitions = [each for topic in await admin.describe_topics() for each in topic["partitions"]]
                brokers = (await admin.describe_cluster())["brokers"]
                return len(brokers) == self.count and all(
                    len(each["isr"]) == self.count for each in partitions
                )

    def faults(self, prefix):
        async def leader():
            async with self._admin() as admin:
                (topic,) = await admin.describe_topics([f"{prefix}.jobs"])
            return self._numbered(
                self._random.choice([each["leader"] for each in topic["partitions"]] or [0])
            )

        async def coordinator():
            async with self._admin() as admin:
                return self._numbered(
                    await admin.find_coordinator(f"{prefix}.{self._random.choice(SERVICES)}")
                )

        async def controller():
            states = (
                each.folder.data / "kafka/log/__cluster_metadata-0/quorum-state" for each in self.replicas
            )
            votes = Counter(json.loads(state.read_text())["leaderId"] for state in states)
            return self._numbered(votes.most_common(1)[0][0])

        async def fill_a_disk():
            """A broker that has outlived it has closed its log, and needs a restart too."""
            broker = await insist(leader)
            async with broker.disk_full():
                await self.a_while()
            await broker.kill()
            return True

        return {
            "a partition's leader killed": self.ending(lambda: insist(leader), Replica.kill),
            "a partition's leader stopped": self.ending(lambda: insist(leader), Replica.stop),
            "a partition's leader cut off": self.during(lambda: insist(leader), self.isolating),
            "a group's coordinator killed": self.ending(lambda: insist(coordinator), Replica.kill),
            "a group's coordinator cut off": self.during(lambda: insist(coordinator), self.isolating),
            "the controller killed": self.ending(lambda: insist(controller), Replica.kill),
            "a leader's disk full": fill_a_disk,
        }

    def _numbered(self, number):
        if number not in range(1, self.count + 1):
            raise OSError("an election is under way")
        return self.replicas[number - 1]

    @contextlib.asynccontextmanager
    async def _admin(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.addresses, request_timeout_ms=3000)
        try:
            async with asyncio.timeout(10):
                await admin.start()
                yield admin
        finally:
            await close_quietly(admin.close())
