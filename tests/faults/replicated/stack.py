"""A sandbox whose servers are replicated, each replica on a host of its own.

It begins as a plain sandbox on the runner's host, of which etcd, the controllers and the kubelets stay.
"""

import asyncio
import contextlib
import random
from functools import partial

import yaml

from phalanx.sandbox.sandbox import running
from tests.faults.replicated.apiservers import ApiServers
from tests.faults.replicated.kafka import Kafka
from tests.faults.replicated.network import Network
from tests.faults.replicated.postgres import Postgres
from tests.faults.replicated.redis import MASTER, Redis
from tests.faults.storm import Lane
from tests.rig.installation import merged


class Stack:
    def __init__(self, sandbox, seed):
        self.sandbox = sandbox
        self.network = network = Network()
        self.worker_hosts = [network.add(f"workers-{number}") for number in (1, 2)]
        self._random = random.Random(f"{seed}/stack")
        self._servers = self._postgres, self._kafka, self._redis, self._apiservers = [
            kind(network, sandbox, random.Random(f"{seed}/{kind.server}"))
            for kind in (Postgres, Kafka, Redis, ApiServers)
        ]

    async def set_up(self):
        sandbox = self.sandbox
        for each in self._servers:
            (sandbox.stop_server if each is self._postgres else sandbox.kill_server)(each.server)
        await asyncio.gather(*(each.set_up() for each in self._servers))
        sandbox.postgres, sandbox.kafka = self._postgres.url, self._kafka.addresses
        addresses = {
            "postgres": {"url": sandbox.postgres},
            "kafka": {"bootstrapServers": ",".join(sandbox.kafka), "replicationFactor": self._kafka.count},
            "redis": {"url": f"redis+sentinel://{','.join(self._redis.sentinels)}/{MASTER}/0"},
            "health": {"host": "0.0.0.0"},
        }
        sandbox.config.write_text(
            yaml.safe_dump(merged(yaml.safe_load(sandbox.config.read_text()), addresses))
        )

    def tear_down(self):
        for servers in self._servers:
            for replica in servers.replicas:
                replica.tear_down()

    def lanes(self, phalanx):
        def lane(servers, rest_seconds, *arguments):
            faults = {f"{servers.server}: {name}": each for name, each in servers.faults(*arguments).items()}
            return Lane(faults, rest_seconds, servers.restore)

        return [
            lane(self._postgres, 20),
            lane(self._kafka, 20, phalanx.prefix),
            lane(self._redis, 15),
            lane(self._apiservers, 30),
            Lane(self._partitions(), 5),
            Lane(self._delays(), 5),
        ]

    def _partitions(self):
        """One host of workers loses a whole server. The runner's host is their way to the API servers."""
        network = self.network
        ways = {
            "cut off from": network.parting,
            "unheard by": network.dropping,
            "deaf to": lambda workers, servers: network.dropping(servers, workers),
        }
        targets = {each.server: each.hosts for each in (self._postgres, self._kafka, self._redis)}
        targets["apiserver"] = [network.runner]

        def between(way, servers):
            return way([self._random.choice(self.worker_hosts)], servers)

        def within(hosts):
            one, other = self._random.sample(hosts, 2)
            return network.dropping([one], [other])

        troubles = {
            f"workers {words} {server}": partial(between, way, hosts)
            for words, way in ways.items()
            for server, hosts in targets.items()
        }
        troubles["workers cut off from everything"] = partial(between, network.parting, network.hosts)
        for each in (self._postgres, self._kafka, self._redis):
            troubles[f"one replica of {each.server} deaf to another"] = partial(within, each.hosts)
        return {f"partition: {name}": partial(self._during, each) for name, each in troubles.items()}

    def _delays(self):
        def slow(hosts):
            return self.network.delaying([self._random.choice(hosts)], self._random.choice([0.02, 0.1, 0.5]))

        targets = {each.server: each.hosts for each in self._servers} | {"workers": self.worker_hosts}
        return {
            f"delay: {name}": partial(self._during, partial(slow, hosts)) for name, hosts in targets.items()
        }

    async def _during(self, trouble):
        with trouble():
            await self._postgres.a_while()
        return True


@contextlib.contextmanager
def replicated(folder, seed):
    """Call `leave_the_machine` first."""
    with running(folder / "sandbox", services=False) as sandbox:
        stack = Stack(sandbox, seed)
        try:
            asyncio.run(stack.set_up())
            yield stack
        finally:
            stack.tear_down()
