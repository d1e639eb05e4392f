"""Clears the nodes of the windows that have started."""

from phalanx.engine.cycle.actions import Actions
from phalanx.engine.eviction.protection import disruptions_by
from phalanx.engine.eviction.windows import trespassers
from phalanx.engine.state.state import State


def clear_windows(state: State, actions: Actions, now: float) -> None:
    for window in state.windows.all:
        if window.start <= now < window.end and state.nodes.width:
            for run, pods in list(trespassers(state, window, now)):
                if (disruptions := disruptions_by(state, run, pods, state.around.disruptions)) is not None:
                    actions.vacate(run, pods, disruptions, window.name)
