"""Scenario files: a cluster, and jobs written as submit messages with a few more fields."""

import graphlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phalanx.config.settings import Limits
from phalanx.contract.guards import check_clusters, check_queue
from phalanx.contract.submits import parse_submit
from phalanx.formats.checking.records import (
    as_mapping,
    build,
    camel_case,
    check_range,
    closest,
    inside,
    keys_of,
)
from phalanx.formats.files.documents import read_document
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import JobKey, Submit
from phalanx.model.jobs.conditions import Condition
from phalanx.model.jobs.gangs import Gang, Job
from phalanx.model.jobs.indexes import in_order, size_of
from phalanx.simulator.cluster import MOST_SECONDS, Cluster, parse_cluster
from phalanx.simulator.workload import EPOCH_SECONDS, Arrival, Task, Workload

_MOST_TASKS = 2_000_000


@dataclass(frozen=True, slots=True)
class _Timing:
    submit_at: float = 0
    runtime: float | None = None
    termination_seconds: float = 0
    checkpoints: bool = False


def read_scenario(path: Path) -> Workload:
    document = read_document(path)
    with inside(str(path), ": "):
        return parse_scenario(document)


def parse_scenario(document: Any) -> Workload:
    cluster = parse_cluster(document)
    arrivals = _arrivals(document.get("jobs") or [], cluster)
    arrivals.sort(key=lambda arrival: arrival.job.submitted_at)
    return Workload(cluster.policy, cluster.queues, cluster.nodes, tuple(arrivals), cluster.windows)


def _arrivals(jobs: list[Any], cluster: Cluster) -> list[Arrival]:
    submits: dict[JobKey, Submit] = {}
    arrivals: list[Arrival] = []
    gangs: dict[Gang, Gang] = {}
    names = sorted({node.cluster for node in cluster.nodes})
    for i, written in enumerate(jobs):
        with inside(f"jobs[{i}]"):
            submit, timing = _parse_job(as_mapping(written, ""))
            if submit.key in submits:
                raise InvalidInput("name", f"the job {submit.key} is given twice")
            check_queue(submit.queue, cluster.queues)
            check_clusters(submit.gang.clusters, names)
            if submit.tasks and len(arrivals) + size_of(submit.tasks.every) > _MOST_TASKS:
                raise InvalidInput(
                    "array.indexes", f"brings the scenario to over {_MOST_TASKS:,} jobs, which is the most"
                )
        submits[submit.key] = submit
        roles = tuple(replace(role, grace_seconds=timing.termination_seconds) for role in submit.gang.roles)
        gang = replace(submit.gang, roles=roles)
        arrivals += _with_its_tasks(submit, timing, gangs.setdefault(gang, gang), len(arrivals) + 1)
    _refuse_cycles(submits)
    return arrivals


def _with_its_tasks(submit: Submit, timing: _Timing, gang: Gang, first_id: int) -> Iterator[Arrival]:
    key, tasks, not_before = submit.key, submit.tasks, submit.not_before or 0
    terms = submit.queue, submit.priority, timing.submit_at, gang, submit.time_limit_seconds, submit.owner
    conditions = tuple(map(Condition.of, submit.depends_on))
    each = (Task(key.name, index, tasks.max_running) for index in in_order(tasks.every)) if tasks else [None]
    for job_id, task in enumerate(each, first_id):
        yield Arrival(
            Job(job_id, key.namespace, f"{key.name}[{task.index}]" if task else key.name, *terms),
            *(timing.runtime, timing.termination_seconds, conditions, submit.held, key.run_id, task),
            not_before=not_before - EPOCH_SECONDS * (not_before >= EPOCH_SECONDS),
            max_requeues=submit.max_requeues or 0,
            checkpoints=timing.checkpoints,
        )


def _parse_job(written: dict[str, Any]) -> tuple[Submit, _Timing]:
    """Like the submit's own fields, these may be in snake_case."""
    own = keys_of(_Timing)
    times: dict[str, Any] = {}
    message = {}
    for key, value in written.items():
        if (name := camel_case(key)) not in own:
            message[key] = value
        elif name in times:
            raise InvalidInput(name, "is given twice; remove one")
        else:
            times[name] = value
    timing = build(_Timing, times)
    for key, seconds in zip(
        own, (timing.submit_at, timing.runtime, timing.termination_seconds), strict=False
    ):
        check_range(seconds or 0, 0, MOST_SECONDS, key)
    try:
        return parse_submit(message, Limits(), "", image_required=False), timing
    except InvalidInput as error:
        meant = closest(camel_case(error.field), own, likeness=0.8) if error.field in message else None
        if meant:
            raise InvalidInput(error.field, f'is not a known key; did you mean "{meant}"?') from None
        raise


def _refuse_cycles(submits: Mapping[JobKey, Submit]) -> None:
    order: graphlib.TopologicalSorter[JobKey] = graphlib.TopologicalSorter()
    places = {}
    for i, (key, submit) in enumerate(submits.items()):
        places[key] = i
        order.add(key, *(Condition.of(each).key(key) for each in submit.depends_on))
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        names = " > ".join(key.name for key in cycle)
        raise InvalidInput(f"jobs[{places[cycle[0]]}].dependsOn", f"is a cycle: {names}") from None
