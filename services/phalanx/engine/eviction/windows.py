"""What still runs on a window's nodes when it starts is evicted."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from phalanx.engine.eviction.protection import exposure
from phalanx.engine.state.indexes import pod_table as fact
from phalanx.engine.state.room import Mask
from phalanx.engine.state.runs import Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.scheduling.windows import Window

_ENDING_SECONDS = 5
"""A limit that was planned to end at the start counts from a moment later, when the plan is committed."""


def trespassers(state: State, window: Window, now: float) -> Iterator[tuple[Run, list[Pod]]]:
    table, nodes = state.indexes.pod_table.refresh(), state.windows.nodes_of([window])
    facts, accounts = table.facts, state.accounts.all
    own = [each.number for each in accounts if window.is_for([queue.name for queue in each.path])]
    exposed = (facts[fact.SPARE] + facts[fact.WHOLE] > 0) & (facts[fact.ENDS_AT] > now + _ENDING_SECONDS)
    entries = (
        exposed & nodes[facts[fact.NODE].astype(np.int64)] & ~np.isin(facts[fact.QUEUE], own)
    ).nonzero()
    for run in sorted({table.pod(entry).run for entry in entries[0]}, key=lambda run: run.job.id):
        if pods := _victims(state, run, nodes):
            yield run, pods


def _victims(state: State, run: Run, nodes: Mask) -> list[Pod]:
    """Its pods there if all are surplus, or else the whole job, or else as much surplus as it has there."""
    exposed, surplus, lost = exposure(run, state.policy), [], Counter[str]()
    there = [pod for pod in run.active.values() if nodes[pod.node]]
    for pod in reversed(there):
        if pod in exposed.surplus and run.is_whole_without(lost + Counter([pod.role.name])):
            lost[pod.role.name] += 1
            surplus.append(pod)
    return list(run.active.values()) if exposed.minimum and len(surplus) < len(there) else surplus
