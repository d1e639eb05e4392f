"""Watches the API server for breaches of the laws. It shares no code with the product.

    async with witnessing(sandbox.kubeconfig, namespace) as witness:
        witness.expect("train", minimum=4)
        ...

On leaving, it fails if a node was ever overcommitted, a pod ran twice, or a gang stays below its minimum.
"""

import asyncio
import contextlib
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

from tests.rig.api import follow, listing, session_for
from tests.rig.waiting import TIMEOUT_SECONDS, until

_GANG_KEYS = ("phalanx/job", "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name")
_SCALES = {"": 1, "m": Fraction(1, 1000)}
_SCALES |= {suffix: 1000**power for power, suffix in enumerate("kMGTP", 1)}
_SCALES |= {f"{suffix}i": 1024**power for power, suffix in enumerate("KMGTP", 1)}


def amounts(quantities):
    parts = {name: re.fullmatch(r"([\d.]+(?:e\d+)?)(\w*)", text) for name, text in quantities.items()}
    return Counter({name: Fraction(part[1]) * _SCALES[part[2]] for name, part in parts.items()})


@dataclass
class Pod:
    uid: str
    name: str
    node: str | None
    phase: str
    reason: str
    leaving: bool
    foreign: bool
    requests: Counter
    gang: str | None
    slot: tuple | None
    """Job id, attempt, role and index, for a pod that Phalanx created."""

    @classmethod
    def of(cls, raw):
        metadata, spec, status = raw["metadata"], raw["spec"], raw["status"]
        tags = metadata.get("labels", {}) | metadata.get("annotations", {})
        asked = (amounts(each["resources"].get("requests", {})) for each in spec["containers"])
        if "extendedResourceClaimStatus" in status:
            asked = (each - Counter({"nvidia.com/gpu": each["nvidia.com/gpu"]}) for each in list(asked))
        slot = tuple(tags.get(f"phalanx/{key}") for key in ("job-id", "attempt", "role", "index"))
        return cls(
            metadata["uid"],
            metadata["name"],
            spec.get("nodeName"),
            status["phase"],
            status.get("reason", ""),
            # A pod is also told to go by a deadline that has passed, and by its node's shutdown.
            "deletionTimestamp" in metadata
            or spec.get("activeDeadlineSeconds") == 1
            or status.get("reason") == "Terminated",
            spec["schedulerName"] == "default-scheduler",
            sum(asked, Counter(pods=1)),
            next((tags[key] for key in _GANG_KEYS if key in tags), None),
            slot if all(slot) else None,
        )

    @property
    def takes_room(self):
        return self.node is not None and self.phase not in ("Succeeded", "Failed")

    @property
    def is_member(self):
        return self.takes_room and not self.leaving


class Witness:
    def __init__(self, patience_seconds=TIMEOUT_SECONDS):
        self.pods = {}
        """By UID, those that exist now."""
        self.seen = {}
        """By UID, every pod there has been, as it was last seen."""
        self.deleted_by_others = set()
        """UIDs. Phalanx may never have heard that such a pod was made, and then makes it again."""
        self._patience_seconds = patience_seconds
        self._breaches = {}
        self._allocatable = {}
        self._lost_nodes = set()
        self._on_node = defaultdict(dict)
        self._in_slot = defaultdict(dict)
        self._in_gang = defaultdict(dict)
        self._succeeded = set()
        self._repeats = []
        self._minimums = {}
        self._partial_since = {}

    def expect(self, gang, minimum):
        """`gang` is the name of a job, or of a pod group."""
        self._minimums[gang] = minimum
        self._judge_gang(gang)

    def partial_gangs(self):
        """The gangs that hold room now, with fewer pods than their minimum."""
        return sorted(self._partial_since)

    def violations(self):
        for gang in self.partial_gangs():
            self._judge_gang(gang)
        # Nobody can stop a pod on a lost node, or learn how it ended, so its replacement is no repeat.
        return [*self._breaches.values()] + [
            f"ran twice: {first.name} and {second.name}, in attempt {first.slot[1]}"
            for first, second in self._repeats
            if self._lost_nodes.isdisjoint((first.node, second.node))
        ]

    def take_nodes(self, nodes):
        self._lost_nodes |= self._allocatable.keys() - {node["metadata"]["name"] for node in nodes}
        for node in nodes:
            self.take_node(node, False)

    def take_node(self, node, deleted):
        name, status = node["metadata"]["name"], node["status"]
        is_new = name not in self._allocatable
        self._allocatable[name] = amounts(status.get("allocatable", {}))
        if deleted or any(
            c["type"] == "Ready" and c["status"] != "True" for c in status.get("conditions", ())
        ):
            self._lost_nodes.add(name)
        if is_new:
            self._judge_node(name)

    def take_pods(self, listed):
        """A list has no order, so those that gave up their room go first."""
        pods = {pod.uid: pod for pod in map(Pod.of, listed)}
        for uid in self.pods.keys() - pods.keys():
            self._take(self.pods[uid], True)
        for pod in sorted(
            pods.values(), key=lambda pod: (pod.uid not in self.pods, pod.phase == "Succeeded")
        ):
            self._take(pod, False)

    def take_pod(self, raw, deleted):
        self._take(Pod.of(raw), deleted)

    def _take(self, pod, deleted):
        before = self.seen.get(pod.uid)
        self.seen[pod.uid] = self.pods[pod.uid] = self._on_node[pod.node][pod.uid] = pod
        if pod.phase == "Succeeded" and not pod.leaving:
            self._succeeded.add(pod.uid)
        if deleted:
            del self.pods[pod.uid]
        if deleted or not pod.takes_room:
            del self._on_node[pod.node][pod.uid]
        elif not pod.foreign and not (before and before.takes_room):
            self._judge_node(pod.node)
        if pod.reason.startswith("OutOf") and not pod.foreign:
            self._breaches[pod.uid] = f"overcommitted: {pod.node} refused {pod.name} as {pod.reason}"
        if pod.slot:
            if before is None:
                self._judge_slot(pod)
            self._in_slot[pod.slot][pod.uid] = pod
        if pod.gang:
            self._in_gang[pod.gang][pod.uid] = pod
            self._judge_gang(pod.gang)

    def _judge_node(self, name):
        pods = self._on_node[name].values()
        if name not in self._allocatable or all(pod.foreign for pod in pods):
            return
        if excess := sum((pod.requests for pod in pods), Counter()) - self._allocatable[name]:
            names = sorted(pod.name for pod in pods)
            self._breaches.setdefault(name, f"overcommitted: {name} in {', '.join(excess)}, by {names}")

    def _judge_slot(self, pod):
        """A pod may follow one that failed or was told to go, and no other."""
        self._repeats += [
            (other, pod)
            for other in self._in_slot[pod.slot].values()
            if other.uid in self._succeeded
            or (other.name == pod.name and other.uid not in self.deleted_by_others)
            or (other.uid in self.pods and other.is_member and pod.is_member)
        ]

    def _judge_gang(self, gang):
        pods = self._in_gang[gang].values()
        members = [pod for pod in pods if pod.uid in self.pods and pod.is_member]
        done = [pod for pod in pods if pod.uid in self._succeeded]
        count = len({pod.slot[2:] if pod.slot else pod.uid for pod in members + done})
        since = self._partial_since.setdefault(gang, time.monotonic())
        if time.monotonic() - since > self._patience_seconds:
            self._breaches[gang,] = f"stayed partial: {gang}, for over {self._patience_seconds} s"
        if not members or count >= self._minimums.get(gang, 0):
            del self._partial_since[gang]


@contextlib.asynccontextmanager
async def watching(kubeconfig, namespace=None, patience_seconds=TIMEOUT_SECONDS):
    """A witness that only takes notes. `await witness.caught_up()` before reading them."""
    witness = Witness(patience_seconds)
    path = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
    async with session_for(kubeconfig) as session:
        tasks = [
            asyncio.create_task(follow(session, "/api/v1/nodes", witness.take_nodes, witness.take_node)),
            asyncio.create_task(follow(session, path, witness.take_pods, witness.take_pod)),
        ]

        async def has_seen_all():
            for task in tasks:
                if task.done():
                    task.result()
            listed = {pod.uid: pod for pod in map(Pod.of, (await listing(session, path))["items"])}
            return listed == witness.pods

        witness.caught_up = lambda: until(has_seen_all)
        try:
            await witness.caught_up()
            yield witness
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


@contextlib.asynccontextmanager
async def witnessing(kubeconfig, namespace=None, patience_seconds=TIMEOUT_SECONDS):
    """Without a namespace it sees all pods. A gang may be partial for `patience_seconds` at a stretch."""
    async with watching(kubeconfig, namespace, patience_seconds) as witness:
        yield witness
        await witness.caught_up()
        await until(lambda: witness.violations() or not witness.partial_gangs(), 2 * patience_seconds + 1)
        assert not witness.violations(), "\n".join(witness.violations())
