"""The frameworks, and the roles that they need."""

from collections.abc import Sequence

from msgspec import structs

from phalanx.contract.fields import RoleFields
from phalanx.contract.roles import ParsedRole
from phalanx.model.errors import InvalidInput

PYTORCH, MPI, JAX, RAY = FRAMEWORKS = "pytorch", "mpi", "jax", "ray"
_LEADS = {MPI: "launcher", RAY: "head"}
"""In these, one pod runs the job's command, and the others serve it."""


def with_a_lead(roles: Sequence[RoleFields], framework: str) -> Sequence[RoleFields]:
    """A lone role becomes two: its first pod, and the others as an auxiliary role with no command."""
    if framework not in _LEADS or len(roles) != 1 or roles[0].replicas < 2:
        return roles
    (role,), lead = roles, _LEADS[framework]
    others = structs.replace(
        role, name="worker" if role.name == lead else role.name, replicas=role.replicas - 1
    )
    others.auxiliary, others.command, others.min_available = True, [], max(0, role.min_available - 1)
    match template := role.template or {}:
        case {"spec": {"containers": [dict() as first, *rest]} as spec}:
            idle = {key: value for key, value in first.items() if key not in ("command", "args")}
            others.template = template | {"spec": spec | {"containers": [idle, *rest]}}
    return [structs.replace(role, name=lead, replicas=1, min_available=min(1, role.min_available)), others]


def check_framework(framework: str, roles: Sequence[ParsedRole], is_elastic: bool, for_cluster: bool) -> None:
    if is_elastic and framework in (MPI, JAX):
        raise InvalidInput(
            "minAvailable", f"makes the job elastic, and {framework} needs all its pods at once"
        )
    if framework in _LEADS:
        at, lead = next((at, each) for at, each in enumerate(roles) if not each.role.auxiliary)
        what = f"is the {_LEADS[framework]} of {framework}"
        if lead.role.replicas != 1:
            raise InvalidInput(
                f"roles[{at}].replicas", f"must be 1, since the first role that is not auxiliary {what}"
            )
        if for_cluster and not lead.template["spec"]["containers"][0].get("command"):
            raise InvalidInput(f"roles[{at}].command", f"is required, since the role {what}")
