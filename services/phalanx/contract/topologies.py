"""The topology of a job, and the subgroups of its roles."""

from dataclasses import replace

from phalanx.contract.fields import RoleFields, TopologyFields, whole_number
from phalanx.contract.rejections import Refusal
from phalanx.formats.checking import names
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Role, Subgroup, Topology

_MAX_TOPOLOGY_LEVELS = 8


def topology_of(fields: TopologyFields) -> Topology | None:
    if fields.required:
        names.label_key(fields.required, "topology.required")
    if len(fields.preferred) > _MAX_TOPOLOGY_LEVELS:
        cause = f"has {len(fields.preferred)} labels; the most is {_MAX_TOPOLOGY_LEVELS}"
        raise InvalidInput("topology.preferred", cause, Refusal.LIMIT_EXCEEDED)
    for index, label in enumerate(fields.preferred):
        names.label_key(label, f"topology.preferred[{index}]")
    preferred = tuple(dict.fromkeys(fields.preferred))
    return Topology(fields.required, preferred) if fields.required or preferred else None


def subgroup_of(fields: RoleFields) -> Subgroup | None:
    topology = topology_of(fields.topology) if fields.topology else None
    if (size := whole_number(fields.subgroup_size, "subgroupSize")) and fields.replicas % size:
        raise InvalidInput("subgroupSize", f"is {size}, which does not divide the {fields.replicas} replicas")
    return Subgroup(topology or Topology(), size) if topology or size else None


def in_whole_subgroups(roles: tuple[Role, ...], minimum: int) -> tuple[Role, ...]:
    """The roles with subgroups take on what the others cannot give to the minimum, rounded up."""
    lacking = minimum - sum(role.min_available if role.subgroup_size else role.replicas for role in roles)
    rounded = []
    for role in roles:
        if size := role.subgroup_size:
            least = min(role.replicas, -(-(role.min_available + max(0, lacking)) // size) * size)
            lacking -= least - role.min_available
            rounded.append(replace(role, min_available=least))
        else:
            rounded.append(role)
    return tuple(rounded)
