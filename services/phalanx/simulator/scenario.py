"""Scenario files: a cluster, and jobs written as submit messages with three more fields."""

import graphlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phalanx.config.settings import Limits
from phalanx.contract.guards import check_queue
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
from phalanx.model.jobs.gangs import Gang, Job
from phalanx.simulator.cluster import Cluster, parse_cluster
from phalanx.simulator.workload import Arrival, Workload

_MOST_SECONDS = 2**40


@dataclass(frozen=True, slots=True)
class _Timing:
    submit_at: float = 0
    runtime: float | None = None
    termination_seconds: float = 0


def read_scenario(path: Path) -> Workload:
    document = read_document(path)
    with inside(str(path), ": "):
        return parse_scenario(document)


def parse_scenario(document: Any) -> Workload:
    cluster = parse_cluster(document)
    arrivals = _arrivals(document.get("jobs") or [], cluster)
    _refuse_cycles(arrivals)
    arrivals.sort(key=lambda arrival: arrival.job.submitted_at)
    return Workload(cluster.policy, cluster.queues, cluster.nodes, tuple(arrivals))


def _arrivals(jobs: list[Any], cluster: Cluster) -> list[Arrival]:
    arrivals: dict[JobKey, Arrival] = {}
    gangs: dict[Gang, Gang] = {}
    for i, written in enumerate(jobs):
        with inside(f"jobs[{i}]"):
            submit, timing = _parse_job(as_mapping(written, ""))
            if submit.key in arrivals:
                raise InvalidInput("name", f"the job {submit.key} is given twice")
            check_queue(submit.queue, cluster.queues)
        roles = tuple(replace(role, grace_seconds=timing.termination_seconds) for role in submit.gang.roles)
        gang = replace(submit.gang, roles=roles)
        job = Job(
            id=i + 1,
            namespace=submit.key.namespace,
            name=submit.key.name,
            queue=submit.queue,
            priority=submit.priority,
            submitted_at=timing.submit_at,
            gang=gangs.setdefault(gang, gang),
            time_limit_seconds=submit.time_limit_seconds,
            owner=submit.owner,
        )
        arrivals[submit.key] = Arrival(
            job, timing.runtime, timing.termination_seconds, submit.depends_on, submit.held, submit.key.run_id
        )
    return list(arrivals.values())


def _parse_job(written: dict[str, Any]) -> tuple[Submit, _Timing]:
    """Like the submit's own fields, the three may be in snake_case."""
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
    for key, seconds in zip(own, (timing.submit_at, timing.runtime, timing.termination_seconds), strict=True):
        check_range(seconds or 0, 0, _MOST_SECONDS, key)
    try:
        return parse_submit(message, Limits(), "", image_required=False), timing
    except InvalidInput as error:
        meant = closest(camel_case(error.field), own, likeness=0.8) if error.field in message else None
        if meant:
            raise InvalidInput(error.field, f'is not a known key; did you mean "{meant}"?') from None
        raise


def _refuse_cycles(arrivals: list[Arrival]) -> None:
    order: graphlib.TopologicalSorter[JobKey] = graphlib.TopologicalSorter()
    places = {}
    for i, arrival in enumerate(arrivals):
        places[arrival.key] = i
        order.add(arrival.key, *map(arrival.key_of, arrival.depends_on))
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        names = " > ".join(key.name for key in cycle)
        raise InvalidInput(f"jobs[{places[cycle[0]]}].dependsOn", f"is a cycle: {names}") from None
