"""What a job from Kafka may ask for. The binder creates pods with its own rights, so these are the gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from phalanx.config.settings import Allowances, QueueRules, Settings
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import Sender
from phalanx.contract.timing import check_warning
from phalanx.formats.checking.records import closest
from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Submit
from phalanx.model.life.records import JobRecord
from phalanx.model.scheduling.queues import QueueTree

_CONTAINER_KINDS = ("containers", "initContainers", "ephemeralContainers")
_NONE: Mapping[str, Any] = {}


def check_submit(submit: Submit, settings: Settings, queues: QueueTree, sender: Sender) -> Submit:
    """The job as it is to be stored: one with no time limit gets its queue's maximum."""
    check_topic(sender, submit.key.namespace, submit.queue)
    check_queue(submit.queue, queues)
    rules = settings.rules(submit.queue)
    _check_namespace(submit.key.namespace, submit.queue, rules, settings)
    _check_groups(sender, submit.queue, rules)
    check_priority(submit.priority, submit.queue, settings)
    if submit.gang.clusters:
        check_clusters(submit.gang.clusters, [each.name for each in settings.clusters])
    if submit.notify:
        _check_webhooks(submit, settings, queues)
    if submit.framework and submit.gang.replicas > 1 and not settings.jobs.headless_service:
        raise _forbidden("framework", "needs host names for the pods, and jobs.headlessService is off")
    for index, role in enumerate(submit.gang.roles):
        spec = submit.templates[role.name]["spec"]
        for path, what, setting in _excesses(spec, rules.allow):
            cause = f'{what} is not allowed in the queue "{submit.queue}"; see its allow.{setting}'
            raise _forbidden(f"roles[{index}].template.spec.{path}", cause)
        if spec.get("ephemeralContainers"):
            field = f"roles[{index}].template.spec.ephemeralContainers"
            raise InvalidInput(field, "can only be added to a pod that is running")
    if submit.time_limit_seconds is None and rules.max_time_limit_seconds:
        submit = replace(submit, time_limit_seconds=rules.max_time_limit_seconds)
    if submit.time_limit_seconds:
        check_time_limit(submit.time_limit_seconds, submit.queue, settings)
        check_warning(submit.warn_seconds, submit.time_limit_seconds)
    elif submit.warn_seconds or submit.max_requeues is not None:
        raise InvalidInput(
            "warnSeconds" if submit.warn_seconds else "onTimeLimit", "needs a timeLimitSeconds"
        )
    return submit


def check_administrator(sender: Sender, settings: Settings, field: str) -> None:
    """The open topic is an administrator's, until another is marked as that."""
    if sender.caller:
        if not sender.caller.is_administrator:
            raise _forbidden(field, f"is for administrators, and {quoted(sender.caller.user)} is not one")
        return
    topic = sender.topic
    marked = [each.name for each in settings.kafka.intake_topics if each.admin]
    if not (topic.admin if topic else not marked):
        where = f"the topic {_listed(marked)}" if marked else "the main topic"
        raise _forbidden(field, f"is for administrators, whose commands go to {where}")


def check_priority(priority: int, queue: str, settings: Settings) -> None:
    most = settings.rules(queue).max_priority
    if most is not None and priority > most:
        raise _forbidden("priority", f'is {priority}, but the maxPriority of the queue "{queue}" is {most}')


def check_job(sender: Sender, job: JobRecord) -> None:
    """Whether this sender's commands may reach the job."""
    check_topic(sender, job.namespace, job.queue)
    check_owner(sender, job.owner, "name")


def check_owner(sender: Sender, owner: str, field: str) -> None:
    if (caller := sender.caller) and owner != caller.user and not caller.reaches_others:
        whose = f"of {quoted(owner)}" if owner else "that have no user"
        raise _forbidden(field, f"{quoted(caller.user)} may not do this to jobs {whose}")


def check_topic(sender: Sender, namespace: str, queue: str | None) -> None:
    """With no `queue`, checks only the namespace: call it so before looking the job up, and again after."""
    if (topic := sender.topic) is None:
        return
    if topic.namespaces and namespace not in topic.namespaces:
        raise _outside("namespace", namespace, f'the topic "{topic.name}"', topic.namespaces)
    if topic.queues and queue is not None and queue not in topic.queues:
        raise _outside("queue", queue, f'the topic "{topic.name}"', topic.queues)


def is_system_namespace(namespace: str) -> bool:
    """Kubernetes reserves this prefix for itself."""
    return namespace.startswith("kube-")


def check_clusters(wanted: Sequence[str], known: Sequence[str]) -> None:
    for name in (name for name in wanted if name not in known):
        raise InvalidInput("clusters", f"{quoted(name)} is not a cluster; choose from {_listed(known)}")


def check_queue(queue: str, queues: QueueTree) -> None:
    if queues.is_leaf(queue):
        return
    if queue in queues:
        cause = f"has queues below it, and jobs go in leaves; choose from {_listed(queues.children(queue))}"
    elif queue in queues.faults:
        cause = f"is not valid: {queues.faults[queue]}"
    else:
        meant = closest(queue, [name for name in queues.queues if queues.is_leaf(name)], 0.75)
        cause = "is not a queue" + (f'; did you mean "{meant}"?' if meant else "")
    raise InvalidInput("queue", f"{quoted(queue)} {cause}", Refusal.UNKNOWN_QUEUE)


def _check_groups(sender: Sender, queue: str, rules: QueueRules) -> None:
    """A topic tells of no groups, so it must be one that an administrator opened the queue to."""
    caller, topic = sender.caller, sender.topic
    if topic and (topic.admin or queue in topic.queues):
        return
    for groups in rules.groups:
        if not (caller and set(groups) & set(caller.groups)):
            who = (
                f"{quoted(caller.user)} is in none" if caller else "only a login through the API shows those"
            )
            raise _forbidden("queue", f'"{queue}" is for the groups {_listed(groups)}, and {who}')


def _check_namespace(namespace: str, queue: str, rules: QueueRules, settings: Settings) -> None:
    if is_system_namespace(namespace) and not rules.allow.system_namespaces:
        cause = f'is a system namespace, not allowed in the queue "{queue}"; see its allow.systemNamespaces'
        raise _forbidden("namespace", f'"{namespace}" {cause}')
    if settings.jobs.namespaces and namespace not in settings.jobs.namespaces:
        raise _outside("namespace", namespace, "jobs.namespaces", settings.jobs.namespaces)
    if rules.namespaces is not None and namespace not in rules.namespaces:
        raise _outside("namespace", namespace, f'the queue "{queue}"', rules.namespaces)


def _check_webhooks(submit: Submit, settings: Settings, queues: QueueTree) -> None:
    namespace, webhooks = submit.key.namespace, settings.notifications.webhooks
    usable = [
        each.name
        for each in webhooks
        if (not each.namespaces or namespace in each.namespaces)
        and (not each.queues or not set(each.queues).isdisjoint(queues.path(submit.queue)))
    ]
    advice = f"choose from {_listed(usable)}" if usable else "the config has none for this job"
    for name in submit.notify:
        if name not in (each.name for each in webhooks):
            raise InvalidInput("notify", f'"{name}" is not a webhook; {advice}')
        if name not in usable:
            where = f'the queue "{submit.queue}" in the namespace "{namespace}"'
            raise _forbidden("notify", f'"{name}" is not open to {where}; {advice}')


def subscriptions(submit: Submit, settings: Settings) -> dict[str, tuple[str, ...]]:
    """The types of event that each of its webhooks is told of."""
    return {each.name: each.events for each in settings.notifications.webhooks if each.name in submit.notify}


def check_time_limit(seconds: int, queue: str, settings: Settings) -> None:
    most = settings.rules(queue).max_time_limit_seconds
    if most is not None and seconds > most:
        raise _forbidden(
            "timeLimitSeconds", f'is {seconds}, but the maxTimeLimitSeconds of the queue "{queue}" is {most}'
        )


def pending_limit(queue: str, settings: Settings) -> int:
    own = settings.rules(queue).max_pending_jobs
    return settings.limits.pending_jobs_per_queue if own is None else own


def check_pending(waiting: int, queue: str, settings: Settings) -> None:
    if waiting >= (limit := pending_limit(queue, settings)):
        cause = f'"{queue}" already has {limit} pending jobs, which is its limit; submit again later'
        raise InvalidInput("queue", cause, Refusal.QUEUE_FULL)


def _excesses(spec: Mapping[str, Any], allow: Allowances) -> Iterator[tuple[str, str, str]]:
    """What the pod asks for beyond `allow`: the field, what it is, and the setting that would allow it."""
    if spec.get("nodeName") and not allow.node_name:
        yield "nodeName", "choosing a node by name", "nodeName"
    priority_class = spec.get("priorityClassName", "")
    if priority_class.startswith("system-") and not allow.system_priority_classes:
        yield (
            "priorityClassName",
            f"the system priority class {quoted(priority_class)}",
            "systemPriorityClasses",
        )
    for name in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(name) and not allow.host_namespaces:
            yield name, "sharing a namespace of the host", "hostNamespaces"
    # Kubernetes still honours the older `serviceAccount`.
    for name in ("serviceAccountName", "serviceAccount"):
        if (account := spec.get(name)) and account != "default" and account not in allow.service_accounts:
            yield name, f"the service account {quoted(account)}", "serviceAccounts"
    for index, volume in enumerate(spec.get("volumes", ())):
        if volume.get("hostPath") is not None and not allow.host_path:
            yield f"volumes[{index}].hostPath", "a hostPath volume", "hostPath"
    if security := spec.get("securityContext"):
        yield from _privileges(security, "securityContext", allow)
    for kind in _CONTAINER_KINDS:
        for index, container in enumerate(spec.get(kind, ())):
            if security := container.get("securityContext"):
                yield from _privileges(security, f"{kind}[{index}].securityContext", allow)


def _privileges(security: Mapping[str, Any], path: str, allow: Allowances) -> Iterator[tuple[str, str, str]]:
    if not allow.privileged:
        if security.get("privileged"):
            yield f"{path}.privileged", "a privileged container", "privileged"
        if (security.get("windowsOptions") or _NONE).get("hostProcess"):
            yield f"{path}.windowsOptions.hostProcess", "a privileged container", "privileged"
    allowed = {_capability(name) for name in allow.capabilities}
    for name in (security.get("capabilities") or _NONE).get("add") or ():
        if allowed.isdisjoint((_capability(name), "ALL")):
            yield f"{path}.capabilities.add", f"the capability {quoted(name)}", "capabilities"


def _capability(name: str) -> str:
    return name.upper().removeprefix("CAP_")


def _outside(field: str, value: str, who: str, allowed: Sequence[str]) -> InvalidInput:
    return _forbidden(field, f"{quoted(value)} is not allowed by {who}, which takes {_listed(allowed)}")


def _listed(names: Sequence[str]) -> str:
    return (", ".join(names[:8]) or "none") + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _forbidden(field: str, cause: str) -> InvalidInput:
    return InvalidInput(field, cause, Refusal.FORBIDDEN)
