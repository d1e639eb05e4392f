"""The random cluster, with GPUs that are devices: types, fractions, claims and moves."""

from collections import Counter
from dataclasses import replace as changed
from fractions import Fraction

from phalanx.model.clusters import cluster_of, name_of
from phalanx.model.devices.claims import Choice, DeviceClaim, DeviceClass, DeviceObjects
from phalanx.model.devices.devices import GPU_DRIVER, Capacity, Device, Offer
from phalanx.model.jobs.gangs import NOT_STARTED, Role
from phalanx.model.nodes.cluster import Node, Surroundings
from phalanx.model.pods.resources import GPU, amounts
from phalanx.model.pods.shapes import PodClaim, PodShape
from phalanx.model.scheduling.plans import Ground
from phalanx.model.scheduling.policy import Consolidation, Packing
from tests.engine.builders import job
from tests.engine.world import ACTIVE, World

TYPE = "nvidia.com/gpu.product"
SIZES = {"one": 1, "two": 2, "large": 1, "half": Fraction(1, 2)}
TEMPLATES = {
    "one": Choice("gpu", GPU_DRIVER),
    "two": Choice("gpu", GPU_DRIVER, count=2),
    "large": Choice("gpu", GPU_DRIVER, ("large",)),
    "half": Choice("gpu", GPU_DRIVER, capacities=(("memory", 40_000),)),
}
CLAIMS = Surroundings(
    devices=DeviceObjects(
        {GPU_DRIVER: DeviceClass(GPU_DRIVER)},
        {f"ns/{name}": DeviceClaim(((choice,),)) for name, choice in TEMPLATES.items()},
        {"ns/shared": DeviceClaim(((TEMPLATES["one"],),))},
    )
)


def gpu_node(name, gpus, device_type="", cpu=8, shareable=True, **labels):
    """Every other GPU passes the selector `large`."""
    memory = (Capacity("memory", 80_000),)
    devices = tuple(
        Device(GPU_DRIVER, name, f"gpu-{n}", (), memory, shareable, passes=("large",) * (n % 2))
        for n in range(gpus)
    )
    offers = (Offer(GPU, GPU_DRIVER, tuple(range(gpus))),) if gpus else ()
    tags = tuple(sorted((labels | ({TYPE: device_type} if device_type else {})).items()))
    return Node(name, amounts({"cpu": cpu, GPU: gpus, "pods": 110}), tags, devices=devices, offers=offers)


def gpu_shape(gpus=0, cpu=1, claim=None):
    claims = (PodClaim("own", claim, claim == "shared"),) if claim else ()
    return PodShape(amounts({"cpu": cpu, GPU: gpus, "pods": 1}), device_claims=claims)


class DeviceWorld(World):
    surroundings = CLAIMS

    def __init__(self, seed):
        self.has_claims, self.moved = seed % 5 == 1, {}
        super().__init__(seed)

    def adjusted(self, policy, queues):
        def typed(limits):
            name = self.rng.choice([GPU, GPU, f"{GPU}@h", f"{GPU}@a"])
            return limits and {name if key == "gpu" else key: amount for key, amount in limits.items()}

        queues = [changed(queue, min=typed(queue.min), max=typed(queue.max)) for queue in queues]
        return changed(policy, consolidation=Consolidation(self.rng.random() < 0.6)), queues

    def new_node(self, name, gpus, zone):
        return gpu_node(name, gpus, self.rng.choice(["h", "h", "a", ""]), zone=zone)

    def new_shape(self):
        rng = self.rng
        if self.has_claims and rng.random() < 0.4:
            return gpu_shape(0, rng.randint(1, 2), rng.choice([*TEMPLATES, "shared"]))
        return gpu_shape(rng.choice([0, 0.25, 0.3, 0.5, 0.7, 1, 1, 2, 4]), rng.randint(1, 2))

    def more_terms(self, roles):
        has_devices = any(GPU in dict(role.shape.requests) for role in roles)
        return {"device_types": self.rng.choice([(), (), ("h",), ("a", "h")]) if has_devices else ()}

    def evict(self, decision):
        asker = self.jobs[decision.job_id]
        for victim in decision.victims:
            if victim.ground is Ground.CONSOLIDATE:
                loser = self.jobs[victim.job_id]
                assert self.policy.consolidation.enabled and victim.moves_to in self.nodes
                assert loser.queue != asker.queue or loser.priority <= asker.priority
                assert victim.job_id not in self.moved or self.moved[victim.job_id] is decision
                self.moved[victim.job_id] = decision
                self.seen["moves"] += 1
        super().evict(decision)
        assert not any(
            job_id in dict(self.pods(ACTIVE)) for job_id, by in self.moved.items() if by is decision
        )
        cooling = self.pool.memory().cooling_since
        self.moved = {job_id: by for job_id, by in self.moved.items() if job_id in cooling}

    def settle(self, conflicts=0):
        self.moved = {}
        super().settle(conflicts)

    def charges(self, job_id, pod):
        shape = self.jobs[job_id].gang.role(pod.role).shape
        charges = {name: Fraction(str(amount)) for name, amount in shape.requests}
        for claim in shape.device_claims:
            charges[GPU] = SIZES.get(claim.source, 0)
        if pod.node in self.nodes and GPU in charges:
            assert (
                sum(Fraction(each.thousandths, 1000) for each in pod.devices if not each.shared_as)
                == charges[GPU]
            )
            charges[f"{GPU}@{dict(self.nodes[pod.node].labels).get(TYPE)}"] = charges[GPU]
        return charges

    def check_room(self, *presences):
        """Also: a device's fractions add up to one at most, and a job that lists types has one of them."""
        super().check_room(*presences)
        taken, types = Counter(), {}
        pods = [(job_id, pod) for job_id, pod in self.pods(*presences) if pod.node in self.nodes]
        for _, grant in {(each.shared_as or id(pod), each) for _, pod in pods for each in pod.devices}:
            taken[grant.device] += grant.thousandths
        assert max(taken.values(), default=0) <= 1000, "a device is given out twice"
        shared = {
            (cluster_of(pod.node), each.device) for _, pod in pods for each in pod.devices if each.shared_as
        }
        assert len(shared) == len(dict(shared)), pods
        for job_id, pod in pods:
            self.seen["fractions"] += any(each.thousandths < 1000 for each in pod.devices)
            assert all(each.device.split("/")[1] == name_of(pod.node) for each in pod.devices)
            if (listed := self.jobs[job_id].gang.device_types) and pod.devices and pod.presence is ACTIVE:
                own = dict(self.nodes[pod.node].labels).get(TYPE)
                assert own in listed and types.setdefault(job_id, own) == own


class CrampedWorld(DeviceWorld):
    """Small jobs scatter over a few nodes, and some want a whole one."""

    def adjusted(self, policy, queues):
        self.has_claims = False
        queues = [changed(queue, min=None, max={}) for queue in queues]
        return changed(policy, consolidation=Consolidation(True), placement=Packing.SPREAD), queues

    def new_node(self, name, gpus, zone):
        return gpu_node(name, 4, "h", zone=zone)

    def arrive(self):
        rng, self.serial = self.rng, self.serial + 1
        roles = [Role("w", 1, gpu_shape(rng.choice([0.5, 1, 1, 2, 2, 4])))]
        self.jobs[self.serial] = job(
            self.serial, roles=roles, queue=rng.choice("ab"), limit=rng.choice([None, 400])
        )
        self.tell(self.serial, NOT_STARTED)
