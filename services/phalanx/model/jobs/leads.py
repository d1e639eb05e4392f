"""The pod that the others cannot do without. It is always part of its job's minimum."""

import re
from collections.abc import Sequence

from phalanx.model.jobs.gangs import Role

_NAME = re.compile(
    r"(^|[-_.]|^mpi)(driver|head|headgroup|master|launcher|leader|chief)(/\d+)?$", re.IGNORECASE
)
_LABELS = {
    ("spark-role", "driver"),
    ("ray.io/node-type", "head"),
    ("training.kubeflow.org/job-role", "master"),
    ("training.kubeflow.org/job-role", "launcher"),
}


def leads(roles: Sequence[Role]) -> set[str]:
    """The names of the roles of which one pod at least must run."""
    found = {role.name for role in roles if _NAME.search(role.name) or _LABELS.intersection(role.labels)}
    if len({role.priority for role in roles}) > 1:
        found.add(max(roles, key=lambda role: (role.priority, role.name in found)).name)
    return found if len(roles) > 1 else set()
