"""Tells a scenario from a trace, and reads either as a workload."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phalanx.config.loading import parse_settings
from phalanx.config.settings import Settings
from phalanx.formats.checking.records import as_mapping, inside
from phalanx.formats.files.documents import parse_document, read_document
from phalanx.formats.files.text import read_text
from phalanx.formats.slurm.sacct import is_sacct, parse_sacct
from phalanx.model.errors import InvalidInput
from phalanx.simulator.workload import Workload

_KINDS = {".swf": "swf", ".csv": "philly", ".tsv": "philly", ".yaml": "", ".yml": "", ".json": ""}


@dataclass(frozen=True, slots=True)
class Options:
    config: Path | None = None
    limit: int | None = None
    nodes: int | None = None
    guarantees: Path | None = None
    racks: int | None = None
    cluster: Path | None = None


def read_workload(path: Path, options: Options) -> Workload:
    """The environment is not read, so the same command gives the same result anywhere."""
    text = read_text(path)
    kind = _kind(path, text)
    for name in ("nodes", "guarantees", "racks"):
        if kind != "philly" and getattr(options, name) is not None:
            raise InvalidInput(f"--{name}", f"applies only to a Philly trace, and {path} is not one")
    if options.cluster and kind != "sacct":
        raise InvalidInput("--cluster", f"applies only to an export of sacct, and {path} is not one")
    config = as_mapping(read_document(options.config), str(options.config)) if options.config else {}
    with inside(str(options.config), ": "):
        settings = parse_settings(config)
    if kind:
        return _trace(kind, text, str(path), settings, options)
    return _scenario(text, str(path), config, options.limit)


def _kind(path: Path, text: str) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if _KINDS.get(suffix) not in ("", "swf") and is_sacct(text):
        return "sacct"
    if suffix in _KINDS:
        return _KINDS[suffix]
    if re.search(r"^;\s*MaxProcs\s*:", text[:100_000], re.MULTILINE):
        return "swf"
    return "philly" if re.search(r"^[^#:\n]*num_gpus", text[:100_000], re.MULTILINE) else ""


# Each reader is imported when it is needed, as loading them is most of a small run.
def _trace(kind: str, text: str, source: str, settings: Settings, options: Options) -> Workload:
    from phalanx.formats.traces.philly import parse_philly, read_team_nodes
    from phalanx.formats.traces.swf import parse_swf
    from phalanx.simulator.traces import PHILLY_NODES, philly_workload, swf_workload

    if kind == "sacct":
        return _history(text, source, settings, options)
    if kind == "swf":
        return swf_workload(parse_swf(text, source, options.limit), settings.scheduling, settings.queues)
    return philly_workload(
        parse_philly(text, source, options.limit),
        settings.scheduling,
        settings.queues,
        options.nodes or PHILLY_NODES,
        read_team_nodes(options.guarantees) if options.guarantees else None,
        options.racks,
    )


def _history(text: str, source: str, settings: Settings, options: Options) -> Workload:
    from phalanx.simulator.cluster import parse_cluster
    from phalanx.simulator.slurm_history import sacct_workload

    rows, left_out = parse_sacct(text, source, options.limit)
    nodes, policy, queues = None, settings.scheduling, settings.queues
    if options.cluster:
        document = read_document(options.cluster)
        with inside(str(options.cluster), ": "):
            cluster = parse_cluster(document)
        nodes = cluster.nodes
        policy, queues = (policy, queues) if options.config else (cluster.policy, cluster.queues)
    notes = [f"{left_out} jobs are left out, which had not started or not ended"] * bool(left_out)
    notes += ["the nodes are as large as the history shows; --cluster gives the real ones"] * (nodes is None)
    return replace(sacct_workload(rows, policy, queues, nodes), notes=tuple(notes))


def _scenario(text: str, source: str, config: dict[str, Any], limit: int | None) -> Workload:
    from phalanx.simulator.scenario import parse_scenario

    document = as_mapping(parse_document(text, source), source)
    if "scheduling" in config:
        document["config"] = config["scheduling"]
    if "queues" in config:
        # The scenario's nodes are one pool, whatever pools the config has.
        document["queues"] = [entry | {"pool": None} for entry in config["queues"] or ()]
    with inside(source, ": "):
        workload = parse_scenario(document)
    return replace(workload, arrivals=workload.arrivals[:limit])
