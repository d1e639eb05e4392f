"""Native gangs, and the controller that such gangs have: it replaces each pod that is lost."""

import itertools

from tests.faults.outages import insist
from tests.rig.native import VOLCANO, Workloads, template


class NativeLoad:
    """A Job's controller would back off for minutes after an eviction, so this one stands in for it."""

    def __init__(self, phalanx, witness):
        self._phalanx = phalanx
        self._witness = witness
        self._workloads = Workloads(phalanx)
        self._gangs = {}
        self._numbers = itertools.count()

    async def add(self, name, queue, size, seconds):
        self._witness.expect(name, size)
        await insist(self._workloads.group, name, size, queue=queue)
        group = await insist(self._workloads.get, VOLCANO, "PodGroup", name)
        owner = {"apiVersion": VOLCANO, "kind": "PodGroup", "name": name, "uid": group["metadata"]["uid"]}
        pod = template(name, gpus=1, run=f"sleep {seconds}")
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        self._gangs[name] = pod, [await self._create(name, pod) for _ in range(size)]

    async def tend(self):
        for name, (pod, uids) in list(self._gangs.items()):
            seen = [self._witness.seen.get(uid) for uid in uids]
            for place, member in enumerate(seen):
                if member and (
                    member.leaving or member.phase == "Failed" or member.uid not in self._witness.pods
                ):
                    uids[place] = await self._create(name, pod)
            if all(member and member.phase == "Succeeded" and not member.leaving for member in seen):
                await self._remove_once_ended(name)

    async def _create(self, gang, pod):
        name = f"{gang}-{next(self._numbers)}"
        created = await insist(self._workloads.create, "v1", "Pod", name, **pod)
        return (created or await insist(self._workloads.get, "v1", "Pod", name))["metadata"]["uid"]

    async def _remove_once_ended(self, name):
        jobs = await insist(self._phalanx.sql, "SELECT finished_at FROM jobs WHERE name = $1", name)
        if jobs and all(job["finished_at"] for job in jobs):
            del self._gangs[name]
            await insist(self._workloads.delete, VOLCANO, "PodGroup", name)
