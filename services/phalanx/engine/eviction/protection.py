"""Who is never a victim, whatever ground the asker has."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import inf
from operator import attrgetter

from phalanx.engine.state.indexes.pod_table import SHIELDED, Exposure
from phalanx.engine.state.runs import Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Gang, Job
from phalanx.model.nodes.cluster import Budget
from phalanx.model.scheduling.policy import Policy

_is_protected = attrgetter("protected")


def is_never_a_victim(job: Job) -> bool:
    """Such a job gets no loan either."""
    return not job.gang.preemptible


def exposure(run: Run, policy: Policy) -> Exposure:
    """What may be evicted from a running job: some pods as surplus, or all of them together.

    It is asked again when the job or the settings change, so it may not depend on the time.
    """
    if is_never_a_victim(run.job) or run.unknown:
        return SHIELDED
    active, minimum = run.active.values(), run.minimum_pods()
    surplus: Collection[Pod] = ()
    if len(minimum) < len(active):
        roles = {name for name in run.have if run.is_whole_without({name: 1})}
        roles &= {role.name for role in run.job.gang.roles if run.job.gang.may_lose_pods_of(role)}
        surplus = {pod for pod in active if pod.role.name in roles and not pod.protected}
    # A job that holds room may not go whole, or its own victims would have gone for nothing.
    whole = may_go_whole(run.spec.fewest_pods, policy) and not (run.held or any(map(_is_protected, active)))
    return Exposure(surplus, minimum if whole else ())


def may_go_whole(minimum: int, policy: Policy) -> bool:
    return policy.preemption.whole_gangs or minimum == 1


def stays_through_windows(gang: Gang, policy: Policy) -> bool:
    return not (gang.preemptible and may_go_whole(max(1, gang.min_available), policy))


def seasoned_until(policy: Policy, now: float) -> float:
    """A job that started later than this is too young to be evicted on `priority` or `fairShare`."""
    seconds = policy.preemption.min_runtime_seconds
    return now - seconds if seconds else inf


def disruptions_by(
    state: State, run: Run, pods: Sequence[Pod], so_far: Mapping[Budget, int]
) -> Mapping[Budget, int] | None:
    """None if a disruption budget forbids it. Kubernetes never evicts a pod that two budgets select."""
    if not (budgets := state.around.budgets.get((run.cluster, run.job.namespace))):
        return {}
    counts: Counter[Budget] = Counter()
    for pod in pods:
        labels = run.job.pod_labels(pod.role)
        selecting = [budget for budget in budgets if budget.selector.matches(labels)]
        if len(selecting) > 1:
            return None
        counts.update(selecting)
    within = all(so_far.get(budget, 0) + count <= budget.allowed for budget, count in counts.items())
    return counts if within else None
