"""Validates the commands that change jobs or windows."""

from phalanx.config.settings import Limits
from phalanx.contract.fields import CancelFields, TasksFields, UpdateFields, WindowFields, whole_number
from phalanx.contract.submits import job_key, short_text
from phalanx.contract.timing import moment_of
from phalanx.formats.checking import names
from phalanx.formats.checking.typed import one_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import AddWindow, Cancel, JobKey, Update
from phalanx.model.jobs.indexes import Indexes, parse_indexes
from phalanx.model.pods.selectors import labels

_MOST_WINDOW_QUEUES = 256


def target_of(fields: TasksFields) -> tuple[JobKey, Indexes | None]:
    return job_key(fields, ""), parse_indexes(fields.indexes, "indexes") if fields.indexes else None


def cancel_of(fields: CancelFields) -> Cancel:
    selects = bool(fields.labels or fields.user or fields.queue or fields.state)
    if bool(fields.name) == selects:
        cause = "needs either a `name`, or `labels`, a `user`, a `queue` or a `state`"
        raise InvalidInput("", cause + (", not both" if selects else ""))
    if not selects:
        return Cancel(*target_of(fields))
    for name, given in (("runId", fields.run_id), ("indexes", fields.indexes)):
        if given:
            raise InvalidInput(name, "goes with a `name`; `labels` select jobs of every run")
    names.check_labels(fields.labels, "labels")
    state = one_of(fields.state, ("", "pending", "running"), "state")
    user, queue = short_text(fields.user, "user"), short_text(fields.queue, "queue")
    return Cancel(job_key(fields, "", named=False), None, fields.labels, user, queue, state)


def update_of(fields: UpdateFields, limits: Limits) -> Update:
    if not (fields.time_limit_seconds or fields.queue or fields.replicas or fields.max_running is not None):
        raise InvalidInput("", "changes nothing; give timeLimitSeconds, queue, replicas or maxRunning")
    if fields.indexes and (fields.queue or fields.max_running is not None):
        raise InvalidInput("indexes", "cannot go with queue or maxRunning, which are the whole array's")
    if len(fields.replicas) > limits.roles:
        raise InvalidInput("replicas", f"names {len(fields.replicas)} roles; limits.roles is {limits.roles}")
    return Update(
        *target_of(fields),
        whole_number(fields.time_limit_seconds, "timeLimitSeconds") or None,
        short_text(fields.queue, "queue"),
        {
            names.dns_label(role, "replicas"): whole_number(count, f"replicas.{role}", least=1)
            for role, count in fields.replicas.items()
        },
        None if fields.max_running is None else whole_number(fields.max_running, "maxRunning"),
        fields.force,
    )


def window_key(name: str) -> JobKey:
    return JobKey("", names.dns_label(name, "name"))


def window_of(fields: WindowFields) -> AddWindow:
    names.check_labels(fields.node_selector, "nodeSelector")
    if len(fields.queues) > _MOST_WINDOW_QUEUES:
        raise InvalidInput("queues", f"has {len(fields.queues)} queues; the most is {_MOST_WINDOW_QUEUES}")
    queues = tuple(names.queue_name(name, f"queues[{at}]") for at, name in enumerate(fields.queues))
    start, end = moment_of(fields.start, "start"), moment_of(fields.end, "end")
    if end <= start:
        raise InvalidInput("end", "is not after its start")
    return AddWindow(window_key(fields.name), None, labels(fields.node_selector), start, end, queues)
