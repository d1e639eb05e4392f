"""Injects faults from several lanes at once, so that they also strike during each other's recovery.

The seed fixes the load and each lane's order of faults. How they interleave is up to the machine.
"""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass
from math import inf

from tests.faults.proxy import proxying
from tests.faults.trial import trying
from tests.faults.worker_faults import WorkerFaults, clock_faults
from tests.faults.world_faults import api_faults, message_faults, node_faults, server_faults
from tests.rig.installation import SERVICES

_IMPATIENT = {
    "kafka": {"sessionTimeoutSeconds": 3},
    "kubernetes": {"requestTimeoutSeconds": 3, "nodeLostSeconds": 2},
}
_MOST_MISSES = 10
"""For a run that is short, and so must get each fault in. A long one goes on without."""


@dataclass
class Lane:
    faults: dict
    rest_seconds: float
    """The mean time between one fault's recovery and the next fault."""
    restore: object = None


@dataclass
class Result:
    injected: Counter
    violations: list
    evidence: object


class Storm:
    def __init__(self, trial, seed, at_least, most_seconds, tell):
        self.injected = Counter()
        self._trial = trial
        self._seed = seed
        self._at_least = at_least
        self._most_misses = 3 if at_least else _MOST_MISSES
        self._deadline = time.monotonic() + most_seconds
        self._tell = tell

    async def drive(self, number, lane):
        """The lane's faults repeat until there have been enough, and then those that are owed take place."""
        chance, misses = random.Random(f"{self._seed}/{number}"), Counter()
        deck = chance.sample(list(lane.faults), len(lane.faults))
        while lane.faults and time.monotonic() < self._deadline and not self._trial.breaches():
            # A client may have swallowed the cancellation that another lane's failure brought.
            if asyncio.current_task().cancelling():
                return
            if is_enough := self.injected.total() >= self._at_least:
                owed = [name for name in deck + list(lane.faults) if name not in self.injected]
                deck = [name for name in dict.fromkeys(owed) if misses[name] < self._most_misses]
                if not deck:
                    return
            deck = deck or chance.sample(list(lane.faults), len(lane.faults))
            await asyncio.sleep(chance.uniform(0, 2 * lane.rest_seconds))
            if await lane.faults[name := deck.pop()]():
                self.injected[name] += 1
                self._tell(f"{self.injected.total():4} {name}")
            elif name not in self.injected:
                misses[name] += 1
                self._tell(f"no occasion for {name}")
                if is_enough:
                    deck.insert(0, name)
            if lane.restore:
                await lane.restore()


async def run_storm(
    phalanx, seed, *, stack=None, at_least=0, most_seconds=inf, only=None, haste=1, tell=lambda line: None
):
    """`only` picks faults by name. `haste` divides the rests between them. `stack` is a replicated one."""
    phalanx.configure(**_IMPATIENT)
    address, hosts = (stack.network.runner.address, stack.worker_hosts) if stack else ("127.0.0.1", [None])
    async with proxying(phalanx, address) as proxy, trying(phalanx, seed, hosts) as trial:
        chance = random.Random(seed)
        workers = [WorkerFaults(trial, service, chance) for service in SERVICES]
        lanes = [Lane(each.catalogue(), 1.5, each.restore) for each in workers] + [
            *(stack.lanes(phalanx) if stack else [Lane(server_faults(trial), 10)]),
            Lane(api_faults(proxy, chance), 3),
            Lane(message_faults(trial), 10),
            Lane(node_faults(trial, chance), 6),
            Lane(clock_faults(trial, chance), 4),
        ]
        assert set(only or ()) <= {name for lane in lanes for name in lane.faults}
        for lane in lanes:
            lane.faults = {name: fault for name, fault in lane.faults.items() if not only or name in only}
            lane.rest_seconds /= haste
        await asyncio.gather(*(each.restore() for each in workers))
        storm = Storm(trial, seed, at_least, most_seconds, tell)
        async with trial.under_load(resident=True), asyncio.TaskGroup() as group:
            for number, lane in enumerate(lanes):
                group.create_task(storm.drive(number, lane))
        violations = await trial.verdict()
        return Result(storm.injected, violations, trial.evidence)
