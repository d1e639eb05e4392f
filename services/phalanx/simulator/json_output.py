"""A run as JSON: the result, and the line of each pod event. Whole numbers have no decimal point."""

import json

from phalanx.model.clusters import DEFAULT_CLUSTER, cluster_of, name_of
from phalanx.simulator.gpus import gpu_numbers
from phalanx.simulator.measures import Figures, Measures
from phalanx.simulator.outcome import JobOutcome, Outcome, PodEvent


def event_line(event: PodEvent) -> str:
    line: dict[str, object] = {
        "t": _number(event.at),
        "type": event.type,
        "job": event.job.name,
        "role": event.role,
        "index": event.index,
        "node": name_of(event.node),
    }
    if (cluster := cluster_of(event.node)) != DEFAULT_CLUSTER:
        line["cluster"] = cluster
    if event.devices and event.type == "start":
        line["devices"] = gpu_numbers(event.devices)
    if event.asker is not None:
        line |= {"for": event.asker.name, "ground": event.ground}
    return json.dumps(line) + "\n"


def result_json(outcome: Outcome, measures: Measures) -> str:
    return json.dumps(
        {
            "jobs": [_job(result) for result in outcome.jobs],
            "queues": [{"name": name, **_summary(figures)} for name, figures in measures.queues.items()],
            "summary": _summary(measures.total),
        }
    )


def _job(result: JobOutcome) -> dict[str, object]:
    return {
        "name": result.job.name,
        "namespace": result.job.namespace,
        "queue": result.job.queue,
        "state": result.state,
        "reason": result.reason or None,
        "message": result.message or None,
        "submitAt": _number(result.job.submitted_at),
        "startAt": _number(result.started_at),
        "finishAt": _number(result.finished_at),
    }


def _summary(figures: Figures) -> dict[str, object]:
    return {
        "meanWait": _number(figures.mean_wait),
        "meanBoundedSlowdown": _number(figures.mean_bounded_slowdown),
        "utilization": _number(figures.utilization),
        "evictedPods": figures.evicted_pods,
        "lostWorkSeconds": _number(figures.lost_work_seconds),
    }


def _number(value: float | None) -> float | None:
    return value if value is None or value != int(value) else int(value)
