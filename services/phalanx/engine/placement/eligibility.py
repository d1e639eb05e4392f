"""What a job may never have, however empty the pool is. Such a job gets no turn, and blocks nobody."""

from phalanx.engine.placement.allowances import beyond_any_budget
from phalanx.engine.placement.fit import fits_empty_pool
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.amounts import amount_text
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State
from phalanx.model.scheduling.plans import Wait, WaitReason


def forbidden(state: State, unit: Unit, ask: Ask) -> Wait | None:
    """The rule that forbids these pods for good, in the words that its job is told."""
    if unit.caps:
        for queue, resource in unit.caps_exceeded(ask):
            limit = f"the max of {queue.title} is {amount_text(resource, queue.max[resource])}"
            return Wait(WaitReason.EXCEEDS_QUEUE_MAX, f"{ask.needs(resource)}; {limit}")
    if unit.account.budgeted and (wait := beyond_any_budget(unit, ask)):
        return wait
    if not unit.job.gang.preemptible and fits_empty_pool(state, unit, ask):
        return on_others_guarantees(state, unit, ask, alone=True)
    return None


def could_ever_run(state: State, unit: Unit, ask: Ask) -> bool:
    """With all our other pods gone."""
    return forbidden(state, unit, ask) is None and fits_empty_pool(state, unit, ask)


def on_others_guarantees(state: State, unit: Unit, ask: Ask, *, alone: bool = False) -> Wait | None:
    """For a job that is not preemptible."""
    accounts = state.accounts
    for resource, amount in accounts.unpreemptible_excess(unit.account, ask.requests, alone=alone).items():
        beyond, free = (amount_text(resource, each) for each in (amount, accounts.unpromised(resource)))
        return Wait(
            WaitReason.NOT_PREEMPTIBLE,
            f"{ask.needs(resource)} and is not preemptible; such jobs would use "
            f"{beyond} beyond their queues' mins, and {free} is guaranteed to nobody",
        )
    return None
