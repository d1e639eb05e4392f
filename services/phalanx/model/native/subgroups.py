"""Volcano's `subGroupPolicy`: a subgroup's pods have roles of their own, and start only together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from phalanx.model.jobs.gangs import Role, Subgroup
from phalanx.model.life.records import JobRecord
from phalanx.model.life.sightings import Phase
from phalanx.model.native.groups import Member, Members, NativePod, Obstacle, Terms
from phalanx.model.scheduling.plans import WaitReason


def cast(job: JobRecord, pods: Members, terms: Terms | None) -> Members:
    """The pods, with their subgroups in their roles. With no group to go by, each keeps the one it has."""
    if terms is None or terms.provisional:
        of_role = {role.name: role.subgroup for role in job.gang.roles}
        found = {row.uid or "": of_role.get(row.role) for row in job.pods}
    elif terms.subgroups:
        found = {uid: _subgroup_of(member.pod, terms) for uid, member in pods.items()}
    else:
        return pods
    return {uid: _within(member, found.get(uid)) for uid, member in pods.items()}


def incomplete(job: JobRecord, pods: Members) -> dict[str, Obstacle]:
    """By UID: the pods whose subgroup lacks some of its own."""
    by_subgroup: defaultdict[Subgroup, list[str]] = defaultdict(list)
    for uid, member in pods.items():
        counts = member.is_live and not member.seen.deleting
        if member.pod.role.subgroup and counts and not member.pod.gates:
            by_subgroup[member.pod.role.subgroup].append(uid)
    of_role = {role.name: role.subgroup for role in job.gang.roles}
    done = Counter(of_role.get(name) for name, _ in job.done)
    done |= Counter(each.pod.role.subgroup for each in pods.values() if each.seen.phase is Phase.SUCCEEDED)
    return {
        uid: (
            WaitReason.WAITING_FOR_PODS,
            f'starts with {each.size} pods of "{each.name}"; {len(uids)} exist',
        )
        for each, uids in by_subgroup.items()
        if len(uids) + done[each] < each.size
        for uid in uids
    }


def in_the_minimum(job: JobRecord, roles: Sequence[Role], terms: Terms, least: int) -> dict[str, int]:
    """By role, the pods of the subgroups that make up `minSubGroups` and `least`, running ones first."""
    placed = Counter(job.done.union(pod.slot for pod in job.present).counts())
    ready = Counter(pod.role for pod in job.pods if pod.is_unplaced and not pod.reason)
    needed = {role.name for role in job.gang.roles if role.min_available}
    by_subgroup: defaultdict[str, list[str]] = defaultdict(list)
    for role in roles:
        if role.subgroup is None:
            least -= role.replicas
        elif placed[role.name] or (role.name in needed if job.present else ready[role.name]):
            by_subgroup[role.subgroup.name].append(role.name)
    sizes = {role.name: role.replicas for role in roles}
    counts = placed.copy() if job.present else placed + ready
    lacks = {
        role.subgroup.name: role.subgroup.size - sum(counts[each] for each in by_subgroup[role.subgroup.name])
        for role in roles
        if role.subgroup and role.subgroup.name in by_subgroup
    }
    led = {role.subgroup.name for role in roles if role.subgroup and role.min_available}
    order = sorted(by_subgroup, key=lambda name: (max(0, lacks[name]), name not in led))
    for name, names in by_subgroup.items():
        for each in names:
            more = max(0, min(lacks[name], sizes[each] - counts[each]))
            counts[each] += more
            lacks[name] -= more
    wanted = Counter({policy.name: policy.least for policy, _ in terms.subgroups})
    chosen = [name for name in order if _take_one(wanted, _policy_of(name))]
    for name in dict.fromkeys([*chosen, *order]):
        chosen += [name] * (least > 0)
        least -= sum(counts[each] for each in by_subgroup[name])
    return {role: counts[role] for name in chosen for role in by_subgroup[name]}


def too_few(job: JobRecord, terms: Terms | None) -> Obstacle | None:
    needed = {role.subgroup.name for role in job.gang.roles if role.subgroup and role.min_available}
    have = Counter(map(_policy_of, needed))
    for policy, _ in terms.subgroups if terms else ():
        if have[policy.name] < policy.least:
            lack = f'needs {policy.least} whole subgroups of "{policy.name}"; it has {have[policy.name]}'
            return WaitReason.WAITING_FOR_PODS, lack
    return None


def _subgroup_of(pod: NativePod, terms: Terms) -> Subgroup | None:
    labels = dict([*pod.role.labels, *pod.numbering])
    for policy, topology in terms.subgroups:
        if policy.task not in ("", pod.role.name):
            continue
        if (policy.selector is None or policy.selector.matches(labels)) and labels.keys() >= {
            *policy.label_keys
        }:
            values = ",".join(labels[key] for key in policy.label_keys)
            return Subgroup(topology, policy.size, f"{policy.name}/{values}".removesuffix("/"))
    return None


def _policy_of(subgroup: str) -> str:
    return subgroup.partition("/")[0]


def _take_one(wanted: Counter[str], name: str) -> bool:
    wanted[name] -= 1
    return wanted[name] >= 0


def _within(member: Member, subgroup: Subgroup | None) -> Member:
    if subgroup is None:
        return member
    return member._replace(pod=replace(member.pod, role=_role_in(member.pod.role, subgroup)))


@lru_cache(maxsize=4096)
def _role_in(role: Role, subgroup: Subgroup) -> Role:
    return replace(role, subgroup=subgroup)
