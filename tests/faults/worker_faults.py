"""What happens to the service processes. Each fault returns whether it took place."""

import asyncio
import signal
import time
from functools import partial

import psutil
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.faults.crew import PATIENCE_SECONDS
from tests.faults.outages import briefly, insist
from tests.rig.waiting import until

_EVERYWHERE = ("before a commit", "after a commit", "before sending the outbox", "after sending the outbox")
_POINTS = {
    "intake": ("before committing offsets",),
    "scheduler": ("after planning",),
    "binder": (
        "after leasing",
        "after creating a Service",
        "after creating a pod",
        "after creating a claim",
        "after marking a claim",
        "after allocating a claim",
        "after binding a pod",
        "after evicting a pod",
        "after deleting a pod",
        "before recording answers",
        "before committing offsets",
    ),
    "observer": ("before writing Redis", "after writing Redis"),
}
_PAUSES = {
    "intake": ("before a commit",),
    "scheduler": ("after planning", "before a commit"),
    "binder": ("after leasing", "after marking a claim"),
    "observer": ("before a commit", "before writing Redis"),
}
_REWOUND_TOPICS = {"intake": "jobs", "binder": "placements"}


def clock_faults(trial, random):
    async def skew(service, sign):
        workers = trial.crew.living(service)
        for worker in workers:
            worker.set_clock(sign * random.choice([2, 30, 300]))
        await asyncio.sleep(random.uniform(2, 10))
        for worker in workers:
            worker.set_clock(0)
        return bool(workers)

    return {
        f"clock: {service} {way}": partial(skew, service, sign)
        for service in _POINTS
        for way, sign in (("ahead", 1), ("behind", -1))
    }


class WorkerFaults:
    """Keeps two workers of one service going."""

    def __init__(self, trial, service, random):
        self._phalanx = trial.phalanx
        self._crew = trial.crew
        self._service = service
        self._random = random

    def catalogue(self):
        service = self._service
        faults = {
            "SIGKILL": partial(self._end, signal.SIGKILL),
            "SIGTERM": partial(self._end, signal.SIGTERM),
            "SIGKILL of both": self._kill_both,
            "no answer to a commit": partial(self._spring, "after a commit", "no answer"),
        }
        faults |= {
            f"SIGKILL {at}": partial(self._spring, at, "kill") for at in _EVERYWHERE + _POINTS[service]
        }
        faults |= {f"paused {at}": partial(self._spring, at, "pause") for at in _PAUSES[service]}
        if service in _REWOUND_TOPICS:
            faults["offsets rewound"] = self._rewind
        else:
            faults["SIGKILL after taking over"] = self._kill_successor
        return {f"{service}: {name}": fault for name, fault in faults.items()}

    async def restore(self):
        await until(self._are_ready, PATIENCE_SECONDS, self._describe)

    async def _are_ready(self):
        """A trap may spring in the second worker too, just before it is disarmed."""
        workers = self._crew.living(self._service)
        for worker in workers:
            worker.signal(signal.SIGCONT)
        if len(workers) < 2:
            self._crew.add(self._service)
            return False
        return all([(await worker.health() or [None])[0] == 200 for worker in workers])

    async def _describe(self):
        return str({worker.log.name: await worker.health() for worker in self._crew.living(self._service)})

    async def _end(self, number):
        workers = await insist(self._crew.active, self._service) or self._crew.living(self._service)
        await self._random.choice(workers).end(number)
        return True

    async def _kill_both(self):
        for worker in self._crew.living(self._service):
            await worker.end(signal.SIGKILL)
        return True

    async def _kill_successor(self):
        await self._kill_both()
        successor = self._crew.add(self._service, armed=("after taking over", "kill"))
        await until(lambda: successor.exit_code is not None, PATIENCE_SECONDS)
        return bool(successor.sprung())

    async def _spring(self, point, action):
        """A worker may still have to tell of an earlier trap, which sprang as it was disarmed."""
        workers, trap = self._crew.living(self._service), (point, action)
        for worker in workers:
            worker.arm(trap)
        await briefly(lambda: any(worker.sprung() == trap for worker in workers))
        for worker in workers:
            worker.arm(None)
        caught = [worker for worker in workers if worker.sprung() == trap]
        if caught and action == "kill":
            await until(lambda: all(worker.exit_code is not None for worker in caught))
        elif caught and action == "pause":
            await self._outlast(caught[0])
        return bool(caught)

    async def _outlast(self, paused):
        """Until its work has gone to the other worker."""
        await until(lambda: psutil.Process(paused.pid).status() == psutil.STATUS_STOPPED)
        if self._service in _REWOUND_TOPICS:
            # Longer than a binder's claim, and than Postgres lets a transaction idle.
            await asyncio.sleep(11)
            return
        (other,) = [worker for worker in self._crew.living(self._service) if worker is not paused]
        began, wanted = time.monotonic(), len(self._phalanx.settings.pools)
        shown = "SELECT FROM workers WHERE id LIKE $1 AND cardinality(pools) = $2"

        async def taken_over():
            other.signal(signal.SIGCONT)
            return await insist(self._phalanx.sql, shown, f"%-{other.pid}-%", wanted)

        await until(taken_over, PATIENCE_SECONDS, self._describe)
        await asyncio.sleep(max(0, began + 5 - time.monotonic()))

    async def _rewind(self):
        """Kafka takes offsets from outside only while the group is empty."""
        await asyncio.gather(*(worker.end(signal.SIGTERM) for worker in self._crew.living(self._service)))
        await insist(self._commit_zero)
        return True

    async def _commit_zero(self):
        kafka = self._phalanx.settings.kafka
        topic = f"{kafka.topic_prefix}.{_REWOUND_TOPICS[self._service]}"
        partitions = [TopicPartition(topic, number) for number in range(kafka.partitions)]
        consumer = AIOKafkaConsumer(
            bootstrap_servers=kafka.bootstrap_servers,
            group_id=f"{kafka.topic_prefix}.{self._service}",
            enable_auto_commit=False,
        )
        try:
            await consumer.start()
            consumer.assign(partitions)
            await consumer.commit(dict.fromkeys(partitions, 0))
        finally:
            await consumer.stop()
