"""What happens around the services: to servers, calls, messages and nodes.

Each fault returns whether it took place.
"""

import asyncio
from contextlib import suppress
from functools import partial

from redis.asyncio import Redis

from phalanx.adapters.kubernetes.client import Refused
from tests.faults.evidence import read_topic
from tests.faults.outages import briefly, insist
from tests.faults.proxy import WATCH_FAULTS, WRITE_FAULTS
from tests.rig import endings

_SERVERS = ("postgres", "kafka", "redis", "apiserver")


def server_faults(trial):
    sandbox = trial.phalanx.sandbox

    async def restart(name, end):
        def cycle():
            end(name)
            sandbox.start_server(name)

        await asyncio.to_thread(cycle)
        return True

    async def flush():
        async with Redis.from_url(sandbox.redis) as redis:
            return await redis.flushall()

    return (
        {f"{name}: restart": partial(restart, name, sandbox.stop_server) for name in _SERVERS}
        | {f"{name}: SIGKILL": partial(restart, name, sandbox.kill_server) for name in _SERVERS}
        | {"redis: flush": flush}
    )


def api_faults(proxy, random):
    async def spoil_writes(how):
        """Of a gang's writes, some pass and some do not."""
        planned = [None, how, *random.choices([None, how], k=4)]
        proxy.write_faults = list(planned)
        await briefly(lambda: not proxy.write_faults)
        left, proxy.write_faults = proxy.write_faults, []
        return len(planned) - len(left) >= 2

    async def cut_watches(how):
        await briefly(lambda: proxy.watches)
        return proxy.cut_watches(how) > 0

    return {f"pod writes: {how}": partial(spoil_writes, how) for how in WRITE_FAULTS} | {
        f"watches: {how}": partial(cut_watches, how) for how in WATCH_FAULTS
    }


def message_faults(trial):
    phalanx = trial.phalanx

    async def repeat_commands():
        for message, key in (messages := list(trial.load.repeatable)):
            await insist(phalanx.send, message, key)
        return bool(messages)

    async def repeat(topic):
        for record in (records := await insist(read_topic, phalanx, topic, last=30)):
            await insist(phalanx.send, record.value, topic=topic, partition=record.partition)
        return bool(records)

    return {
        "messages: commands repeated": repeat_commands,
        "messages: the schedulers' repeated": partial(repeat, "accepted"),
        "messages: the binders' repeated": partial(repeat, "placements"),
    }


def node_faults(trial, random):
    phalanx, load, cluster = trial.phalanx, trial.load, trial.phalanx.cluster

    def members():
        """Of the gangs that never end by themselves, so that the loss is felt and hides no outcome."""
        pods = trial.witness.pods.values()
        return [pod for pod in pods if pod.is_member and pod.node in load.nodes and pod.gang in load.endless]

    async def strike(fault):
        return bool(busy := await briefly(members)) and await fault(random.choice(busy).node)

    async def remove(node):
        await insist(cluster.delete, f"/api/v1/nodes/{node}")
        await load.add_node(load.nodes.pop(node))
        return True

    async def silence(node):
        for status in ("Unknown", "True"):
            patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
            await insist(cluster.patch, f"/api/v1/nodes/{node}/status", patch)
            await asyncio.sleep(2 * phalanx.settings.kubernetes.node_lost_seconds * (status != "True"))
        return True

    async def swap_pools(node):
        """With one of the same rack, so that every job still fits its pool."""
        ours = load.nodes[node]
        other = next(
            name for name, labels in load.nodes.items() if labels != ours and labels["rack"] == ours["rack"]
        )
        load.nodes[node], load.nodes[other] = load.nodes[other], ours
        for name in (node, other):
            await insist(cluster.patch, f"/api/v1/nodes/{name}", {"metadata": {"labels": load.nodes[name]}})
        return True

    async def delete_member():
        if found := await briefly(members):
            trial.witness.deleted_by_others.add(found[0].uid)
            await insist(cluster.delete, f"/api/v1/namespaces/{phalanx.namespace}/pods/{found[0].name}")
        return bool(found)

    async def end(pod, status):
        async def unless_gone():
            with suppress(Refused):
                await cluster.end_pod({"namespace": phalanx.namespace, "name": pod.name}, status)

        await insist(unless_gone)

    async def end_members(status, node):
        """Not a pod that its kubelet is starting, whose report would bring it back to life."""
        for pod in (struck := [pod for pod in members() if pod.node == node and pod.phase == "Running"]):
            await end(pod, status)
        return bool(struck)

    def peers_apart():
        fixed = [pod for pod in members() if pod.gang.startswith("endless") and pod.phase == "Running"]
        return [
            (one, other)
            for one in fixed
            for other in fixed
            if one.gang == other.gang and one.node != other.node
        ]

    async def lose_and_exit():
        if pairs := await briefly(peers_apart):
            lost, peer = random.choice(pairs)
            await asyncio.gather(remove(lost.node), end(peer, endings.exited(1)))
        return bool(pairs)

    async def add_odd_node():
        await insist(cluster.add_node, f"odd-{random.getrandbits(32)}", cpu="1e120", **{"a\0b": 1})
        return True

    return {
        "node: rebooted": partial(strike, partial(end_members, endings.REBOOTED)),
        "node: shut down, and its pods exit with 0": partial(
            strike, partial(end_members, endings.SAVED_AT_SHUTDOWN)
        ),
        "node: refuses its pods": partial(
            strike, partial(end_members, endings.refused("UnexpectedAdmissionError"))
        ),
        "node: lost, and a peer exits": lose_and_exit,
        "node: cannot be read": add_odd_node,
        "node: deleted": partial(strike, remove),
        "node: not ready": partial(strike, silence),
        "node: moved to another pool": partial(strike, swap_pools),
        "pod: deleted by someone else": delete_member,
    }
