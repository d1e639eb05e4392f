"""Runs the engine on a snapshot until it has nothing more to do, with victims leaving at once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec

from phalanx.config.native_terms import Rules
from phalanx.config.queue_sources import pool_of
from phalanx.engine import Pool, PoolMemory
from phalanx.formats.kubernetes.pods import foreign_pod
from phalanx.model.jobs.gangs import Progress
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import JobRecord
from phalanx.model.nodes.cluster import ForeignPod, Surroundings
from phalanx.model.scheduling.plans import Evict, GiveUpRepair, Vacate, Victim, Wait
from phalanx.model.scheduling.queues import QueueTree
from phalanx.planner.jobs import Jobs
from phalanx.planner.snapshot import Snapshot
from phalanx.planner.workloads import has_ended


@dataclass(slots=True)
class Trial:
    """By job id."""

    progress: dict[int, Progress] = field(default_factory=dict)
    waits: dict[int, Wait | None] = field(default_factory=dict)
    victims: defaultdict[int, list[Victim]] = field(default_factory=lambda: defaultdict(list))
    """Those that the job would evict."""


def try_out(snapshot: Snapshot, rules: Rules, jobs: Jobs, surroundings: Surroundings) -> Trial:
    trial, settings = Trial(), rules.settings
    pools = {name: settings.pool_of_node(dict(node.labels)) for name, node in snapshot.nodes.items()}
    foreign, devices = _foreign_pods(snapshot, jobs, pools), snapshot.devices.directory(jobs.all)
    for name in (pool.name for pool in settings.pools):
        queues = [
            each for each in rules.tree.queues.values() if pool_of(each.name, rules.tree, settings) == name
        ]
        engine = Pool(settings.scheduling, QueueTree(queues, rules.tree.faults))
        engine.set_surroundings(replace(surroundings, devices=devices.objects))
        for node in sorted(snapshot.nodes):
            if pools[node] == name:
                engine.put_node(
                    replace(
                        rules.network.labelled(devices.equipped(snapshot.nodes[node])),
                        foreign_pods=tuple(foreign.get(node, ())),
                    )
                )
        own = [job for job in jobs.all if job.pool == name]
        for job in own:
            engine.put(*engine_view(job))
        engine.set_windows(snapshot.stored.windows if snapshot.stored else ())
        if snapshot.stored and (memory := snapshot.stored.memories.get(name)):
            engine.recall(msgspec.json.decode(memory, type=PoolMemory))
        _settle(engine, snapshot.now, trial)
        _take_results(engine, own, snapshot.now, trial)
    return trial


def _foreign_pods(
    snapshot: Snapshot, jobs: Jobs, pools: Mapping[str, str | None]
) -> Mapping[str, list[ForeignPod]]:
    """A pod of ours is foreign too, to a pool that is not its job's."""
    by_node = defaultdict(list)
    for pod in snapshot.pods:
        node, job = pod["spec"].get("nodeName"), jobs.by_pod.get(pod["metadata"]["uid"])
        if node in pools and not has_ended(pod) and (job is None or job.pool != pools[node]):
            by_node[node].append(foreign_pod(pod))
    return by_node


def _settle(engine: Pool, now: float, trial: Trial) -> None:
    """It ends because, while nothing arrives or finishes, evictions stop."""
    while decisions := engine.schedule(now).decisions:
        for decision in decisions:
            if isinstance(decision, Evict):
                trial.victims[decision.job_id] += decision.victims
                for job_id in dict.fromkeys(victim.job_id for victim in decision.victims):
                    engine.let_go(job_id)
            elif isinstance(decision, GiveUpRepair | Vacate):
                engine.let_go(decision.job_id)


def _take_results(engine: Pool, jobs: list[JobRecord], now: float, trial: Trial) -> None:
    trial.progress |= {job.id: engine.progress(job.id) for job in jobs}
    trial.waits |= {job.job_id: job.wait for job in engine.report(now, len(jobs)).front}
