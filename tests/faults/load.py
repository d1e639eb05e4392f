"""A seeded, steady load that uses every feature, on a small cluster that it keeps full."""

import asyncio
import itertools
import random
import time
from collections import deque

from tests.faults.native_load import NativeLoad
from tests.faults.outages import insist
from tests.rig.cluster import GPU
from tests.rig.devices import Driver, claiming, gpu
from tests.rig.installation import role

_NODE_GPUS = 4
_ENDLESS_SECONDS = 20
_DRA_RACK = "r1"
_LAB = "p0-speech"
_ALLOWANCES = {"perUser": {"maxRunningJobs": 3}, "budget": {"resourceHours": {GPU: 10_000}, "period": "day"}}
_ALLOWANCES |= {"maxTimeLimitSeconds": 3600}


class Load:
    def __init__(self, phalanx, witness, seed, *, pools=2, nodes_per_pool=3):
        self.pools = [f"p{number}" for number in range(pools)]
        self.nodes = {}
        """The labels of each node, by name."""
        self.repeatable = deque(maxlen=30)
        """The last messages, with their keys, that a producer may send twice without harm."""
        self.endless = {}
        """When each job that runs until it is cancelled was submitted."""
        self._phalanx = phalanx
        self._random = random.Random(seed)
        self._witness = witness
        self._natives = NativeLoad(phalanx, witness)
        self._nodes_per_pool = nodes_per_pool
        self._queues = {f"{pool}-{team}": pool for pool in self.pools for team in ("vision", "speech")}
        self._driver = Driver(phalanx.cluster, phalanx.namespace)
        self._numbers = itertools.count()
        self._later = []
        self._resident = None

    async def set_up(self):
        guarantee = {GPU: self._nodes_per_pool * _NODE_GPUS // 2}
        self._phalanx.configure(
            pools=[{"name": pool, "nodeSelector": {"pool": pool}} for pool in self.pools],
            queues=[
                {"name": name, "pool": pool, "min": guarantee} | (_ALLOWANCES if name == _LAB else {})
                for name, pool in self._queues.items()
            ],
            jobs={"maxBackoffSeconds": 2, "maxRestarts": 100},
            quarantine={"seconds": 2, "maxSeconds": 5},
            scheduling={
                "checkInvariants": True,
                "repairSeconds": 5,
                "consolidation": {"enabled": True},
                "preemption": {"holdSeconds": 10, "minRuntimeSeconds": 1},
                "reclaim": {"cooldownSeconds": 5},
                "backfill": {"order": "shortest", "reservations": 2},
                "fairShare": {"halfLifeSeconds": 30, "users": True},
                "windows": {"leadSeconds": 1},
            },
        )
        await self._driver.add_class()
        await self._driver.add_template("one")
        for pool, number in itertools.product(self.pools, range(self._nodes_per_pool)):
            await self.add_node({"pool": pool, "rack": f"r{number // 2}"})

    async def add_node(self, labels):
        name = f"node-{next(self._numbers)}"
        if is_dra := labels["rack"] == _DRA_RACK:
            await insist(self._driver.add_slice, name, [gpu(number) for number in range(_NODE_GPUS)])
        await insist(
            self._phalanx.cluster.add_node, name, labels=labels, cpu=16, gpus=0 if is_dra else _NODE_GPUS
        )
        self.nodes[name] = labels

    async def run(self, stopping, *, per_second=2, most_unfinished=30, resident=False):
        """It holds back while too many jobs are unfinished, so that an outage leaves no endless queue.

        With `resident`, one gang always goes before that queue, so that the nodes' faults have one to strike.
        """
        kinds = [self._gang] * 3 + [self._elastic] * 2 + [self._urgent] * 2 + [self._endless] * 2
        kinds += [self._retrying, self._mixed, self._in_one_rack, self._pipeline, self._held]
        kinds += [self._cancelled, self._reprioritized, self._refused, self._swept]
        kinds += [self._array, self._requeued, self._updated, self._run_again, self._window]
        kinds += [self._native] * 3 + [self._filler] * 4
        if any(labels["rack"] == _DRA_RACK for labels in self.nodes.values()):
            kinds += [self._fractions, self._claiming]
        while not stopping.is_set():
            unfinished = await insist(
                self._phalanx.sql, "SELECT DISTINCT name FROM jobs WHERE finished_at IS NULL"
            )
            if len(unfinished) < most_unfinished:
                await self._random.choice(kinds)()
            if resident and self._resident not in self.endless:
                await self._replace_resident()
            await self._follow_up(time.monotonic())
            await asyncio.sleep(1 / per_second)

    async def wind_down(self):
        """Sends what is still owed. A gang that is partial is never cancelled, so that it shows."""
        await self._follow_up(float("inf"))

    async def _follow_up(self, now):
        await self._natives.tend()
        due = [each for each in self._later if each[0] <= now]
        self._later = [each for each in self._later if each[0] > now]
        for _, verb, name, fields in due:
            await self._command(verb, name, **fields)
        partial = self._witness.partial_gangs()
        for name, since in list(self.endless.items()):
            if since + _ENDLESS_SECONDS <= now and name not in partial:
                del self.endless[name]
                await self._command("cancel", name)

    async def _gang(self, **fields):
        return await self.submit("gang", [self._workers(2, 5)], **fields)

    async def _native(self):
        name, queue = f"native-{next(self._numbers)}", self._random.choice(list(self._queues))
        queue = "p0-vision" if queue == _LAB else queue
        await self._natives.add(name, queue, self._random.randint(2, 5), self._random.randint(1, 6))

    async def _elastic(self):
        await self.submit("elastic", [self._workers(4, 8)], minAvailable=2)

    async def _urgent(self):
        await self.submit("urgent", [self._workers(3, 4, gpus=2)], priority=10)

    async def _endless(self):
        workers = role(replicas=self._random.randint(2, 4), gpus=2)
        framework = self._random.choice(["", "pytorch"])
        self.endless[await self.submit("endless", [workers], priority=1, framework=framework)] = (
            time.monotonic()
        )

    async def _replace_resident(self):
        """No node holds both its pods."""
        workers, framework = role(replicas=2, gpus=1, cpu=9), self._random.choice(["", "pytorch"])
        self._resident = await self.submit("endless", [workers], priority=20, framework=framework)
        self.endless[self._resident] = time.monotonic() + 2 * _ENDLESS_SECONDS

    async def _filler(self):
        """Takes what room there is, so that most other jobs have to evict."""
        name = await self.submit("filler", [role(replicas=4, gpus=2)], minAvailable=2, priority=-1)
        self.endless[name] = time.monotonic()

    async def _fractions(self):
        await self.submit("fractions", [self._workers(2, 5, gpus=0.3)])

    async def _claiming(self):
        await self.submit("claiming", [claiming("one", self._random.randint(1, 3), "sleep 1")])

    async def _retrying(self):
        await self.submit("retrying", [role("bad", command="sleep 0.5; exit 3"), role(gpus=1)], retries=1)

    async def _mixed(self):
        await self.submit("mixed", [role("server", auxiliary=True), self._workers(2, 3)])

    async def _in_one_rack(self):
        topology = self._random.choice([{"required": "rack"}, {"preferred": ["rack"]}])
        await self.submit("rack", [self._workers(2, 3, gpus=2)], topology=topology)

    async def _pipeline(self):
        """The dependent arrives first."""
        first = f"first-{next(self._numbers)}"
        await self.submit("second", [self._workers(1, 2)], dependsOn=[first])
        await self.submit("tidy", [role(command="sleep 0")], after=[{"name": first, "when": "ended"}])
        await self.submit("first", [self._workers(1, 2)], name=first, notBefore=time.time() + 1)

    async def _array(self):
        array = {"indexes": f"0-{self._random.choice([3, 5, 39])}", "maxRunning": self._random.randint(2, 4)}
        name = await self.submit("array", [role(gpus=1, command="sleep 0.2")], array=array)
        self._soon("cancel", name, indexes="3" if array["indexes"] != "0-39" else "4-38")

    async def _requeued(self):
        terms = {"timeLimitSeconds": 2, "warnSeconds": 1, "onTimeLimit": "requeue", "maxRequeues": 1}
        await self.submit("requeued", [role(replicas=2, gpus=1)], **terms)

    async def _updated(self):
        change = self._random.choice([{"timeLimitSeconds": 1500}, {"queue": next(iter(self._queues))}])
        self._soon("update", await self._gang(), **change)

    async def _run_again(self):
        await self._command("cancel", name := await self._gang())
        self._soon("retry", name)

    async def _window(self):
        start, labels = time.time() + 2, self._random.choice(list(self.nodes.values()))
        window = {"name": "window", "nodeSelector": labels, "start": start, "end": start + 2}
        window["queues"] = self._random.choice([[], [f"{labels['pool']}-vision"]])
        await self._send({"addWindow": window, "requestId": f"r{next(self._numbers)}"}, "window")

    async def _held(self):
        if self._random.random() < 0.5:
            name = await self._gang(hold=True)
        else:
            await self._command("hold", name := await self._gang())
        self._soon("release", name)

    async def _cancelled(self):
        self._soon("cancel", await self._gang())

    async def _reprioritized(self):
        self._soon("reprioritize", await self._gang(), priority=5)

    async def _swept(self):
        labels = {"sweep": str(next(self._numbers))}
        await self._gang(labels=labels)
        await self._gang(labels=labels)
        self._soon("cancel", None, labels=labels)

    async def _refused(self):
        match self._random.randrange(3):
            case 0:
                await self._send(b"\xff not a command", "junk")
            case 1:
                await self._command("submit", f"lost-{next(self._numbers)}", queue="none", roles=[role()])
            case 2:
                await self._command("cancel", "no-such-job")

    def _workers(self, fewest, most, gpus=1):
        seconds = round(self._random.uniform(0.2, 4), 1)
        return role(replicas=self._random.randint(fewest, most), gpus=gpus, command=f"sleep {seconds}")

    def _soon(self, verb, name, **fields):
        self._later.append((time.monotonic() + self._random.uniform(0, 2), verb, name, fields))

    async def submit(self, kind, roles, name=None, **fields):
        name = name or f"{kind}-{next(self._numbers)}"
        self._witness.expect(name, fields.get("minAvailable") or sum(each["replicas"] for each in roles))
        if self._random.random() < 0.6:
            fields.setdefault("timeLimitSeconds", self._random.randint(600, 1200))
        fields["user"] = self._random.choice("ab")
        fields.setdefault("queue", self._random.choice(list(self._queues)))
        await self._command("submit", name, roles=roles, **fields)
        return name

    async def _command(self, verb, name, **fields):
        body = {"namespace": self._phalanx.namespace, "name": name} | fields
        message = {verb: body, "requestId": f"r{next(self._numbers)}"}
        await self._send(message, f"{body['namespace']}/{name}", repeatable=verb != "hold")

    async def _send(self, message, key, repeatable=True):
        await insist(self._phalanx.send, message, key)
        if repeatable:
            self.repeatable.append((message, key))
