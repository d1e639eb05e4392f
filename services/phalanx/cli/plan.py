"""`phalanx plan`."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import config_file
from phalanx.cli.options import ConfigOption, TableOrJson
from phalanx.cli.printing import Output, note, print_record, print_table
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.planner.answers import JobAnswer

_NODES_SHOWN = 6


def plan(
    files: Annotated[
        list[Path],
        Option(
            "--filename", "-f", metavar="FILE", help="Manifests or jobs: a file, a folder or -. Repeatable."
        ),
    ],
    cluster: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Work offline, on `kubectl get nodes,pods -A -o yaml`. Repeatable."),
    ] = None,
    namespace: Annotated[str, Option("--namespace", "-n", help="For objects that name none.")] = "default",
    output: Annotated[
        TableOrJson, Option("--output", "-o", help="json lists every pod.")
    ] = TableOrJson.TABLE,
    config: ConfigOption = None,
) -> None:
    """Say where workloads would go, or why not, and whom they would evict. Changes nothing."""
    import asyncio

    import msgspec

    from phalanx.config.loading import load_settings
    from phalanx.planner.manifests import read_manifests
    from phalanx.planner.planning import make_plan
    from phalanx.planner.snapshot import Snapshot

    settings = load_settings(config if cluster else config_file(config))
    manifests = read_manifests(files, namespace)
    if cluster:
        snapshot = Snapshot(time.time(), is_live=False)
        snapshot.add(read_manifests(cluster, "default"))
        if not snapshot.nodes:
            raise InvalidInput(
                "--cluster", "has no Node; pass the output of `kubectl get nodes,pods -A -o yaml`"
            )
    else:
        from phalanx.planner.live import read_live

        snapshot = asyncio.run(read_live(settings))
    answers = make_plan(manifests, snapshot, settings)
    if not answers.jobs:
        raise InvalidInput(", ".join(map(str, files)), "has no Pod, workload, PodGroup or job to plan")
    if output is TableOrJson.JSON:
        print_record(msgspec.to_builtins(answers), Output.JSON)
        return
    print_table(("NAMESPACE", "JOB", "QUEUE", "PLAN", "PODS", "NODES", "REASON"), _job_rows(answers.jobs))
    if evictions := list(_eviction_rows(answers.jobs)):
        print()
        print_table(("EVICTS", "PODS", "NODES", "GROUND", "FOR"), evictions)
    if moves := list(_move_rows(answers.jobs)):
        print()
        print_table(("MOVES", "POD", "FROM", "TO", "FOR"), moves)
    for text in answers.notes:
        note(f"note: {text}")


def _job_rows(jobs: "Sequence[JobAnswer]") -> Iterator[Sequence[object]]:
    """The pods of a workload with no PodGroup are a job each. Those that fare alike share a row."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.namespace, tuple(job.workloads) or job.name, job.outcome, job.reason].append(job)
    for same in alike.values():
        job, pods = same[0], [pod for each in same for pod in each.pods]
        nodes = [pod.node for pod in pods if pod.node]
        yield (
            job.namespace,
            job.name if len(same) == 1 else f"{job.name} and {len(same) - 1} more",
            job.queue,
            job.outcome,
            f"{len(nodes)}/{len(pods)}" if pods else None,
            _counted(nodes),
            ": ".join(filter(None, (job.reason, job.message))),
        )


def _eviction_rows(jobs: "Sequence[JobAnswer]") -> Iterator[Sequence[object]]:
    nodes = defaultdict(list)
    for job in jobs:
        for each in (each for each in job.evictions if not each.moves_to):
            nodes[f"{each.namespace}/{each.job}", each.ground, f"{job.namespace}/{job.name}"].append(
                each.node
            )
    for (victim, ground, asker), names in nodes.items():
        yield victim, len(names), _counted(names), ground, asker


def _move_rows(jobs: "Sequence[JobAnswer]") -> Iterator[Sequence[object]]:
    for job in jobs:
        for each in (each for each in job.evictions if each.moves_to):
            yield (
                f"{each.namespace}/{each.job}",
                each.pod,
                each.node,
                each.moves_to,
                f"{job.namespace}/{job.name}",
            )


def _counted(nodes: Sequence[str]) -> str:
    counts = sorted(Counter(nodes).items())
    shown = [node if count == 1 else f"{node} x{count}" for node, count in counts[:_NODES_SHOWN]]
    return ", ".join(shown) + (f" and {len(counts) - _NODES_SHOWN} more" if counts[_NODES_SHOWN:] else "")
