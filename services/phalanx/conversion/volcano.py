"""A Volcano Job as a job: a role for each of its tasks."""

from typing import Any

from phalanx.conversion.converted import Converted, as_a_name
from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.kubectl import as_kubectl_reads
from phalanx.model.errors import InvalidInput

_FRAMEWORKS = ("pytorch", "mpi", "ray")
_ALWAYS = {"svc": "a gang's pods have host names", "env": "a pod's index is in PHALANX_INDEX"}
_READ = {"tasks", "queue", "minAvailable", "maxRetry", "plugins", "policies", "schedulerName"}
_READ_OF_A_TASK = {"name", "replicas", "minAvailable", "template", "policies"}


class _Policy(Part):
    action: str = ""
    event: str = ""
    events: list[str] | None = None


class _Task(Part):
    template: dict[str, Any]
    name: str = ""
    replicas: int = 1
    min_available: int = 0
    policies: list[_Policy] | None = None


class _Spec(Part):
    tasks: list[_Task]
    queue: str = ""
    min_available: int = 0
    max_retry: int = 3
    plugins: dict[str, Any] | None = None
    policies: list[_Policy] | None = None


class _Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] | None = None


class _Job(Part):
    metadata: _Metadata
    spec: _Spec


def from_volcano(document: dict[str, Any]) -> Converted:
    if (str(document.get("apiVersion")).partition("/")[0], document.get("kind")) != (
        "batch.volcano.sh",
        "Job",
    ):
        raise InvalidInput(
            "kind", "is not a Job of batch.volcano.sh; other objects run as they are, through kubectl"
        )
    found, written = typed(as_kubectl_reads(document), _Job, ""), document["spec"]
    spec, metadata = found.spec, found.metadata
    notes = [f"spec.{key} has no equal, and is left out" for key in written if key not in _READ]
    for at, task in enumerate(written["tasks"]):
        notes += [
            f"spec.tasks[{at}].{key} has no equal, and is left out"
            for key in task
            if key not in _READ_OF_A_TASK
        ]
    framework = next((name for name in spec.plugins or () if name in _FRAMEWORKS), "")
    for name in spec.plugins or ():
        if name in _ALWAYS:
            notes.append(f"the plugin {name} is left out, with its variables and files; {_ALWAYS[name]}")
        elif name != framework and (name, framework) != ("ssh", "mpi"):
            notes.append(f"the plugin {name} has no equal, and is left out")
    rules = [(task.name, *rule) for task in spec.tasks for rule in _rules(task.policies)]
    rules += [("", *rule) for rule in _rules(spec.policies)]
    deciding = {name for name, *rule in rules if name and rule == ["TaskCompleted", "CompleteJob"]}
    restarts = [rule for rule in rules if rule[1:] in (("PodFailed", "RestartJob"), ("*", "RestartJob"))]
    for name, event, action in rules:
        if (name, event, action) not in restarts and not (name in deciding and event == "TaskCompleted"):
            notes.append(f"the policy to {action} on {event or 'an exit code'} has no equal, and is left out")
    job = {
        "name": as_a_name(metadata.name or metadata.generate_name),
        "namespace": metadata.namespace,
        "labels": metadata.labels,
        "queue": spec.queue,
        "minAvailable": spec.min_available,
        "retries": spec.max_retry * bool(restarts),
        "framework": framework,
        "roles": [_role(task, at, deciding) for at, task in enumerate(spec.tasks) if task.replicas],
    }
    return Converted({name: value for name, value in job.items() if value}, notes)


def _rules(policies: list[_Policy] | None) -> list[tuple[str, str]]:
    return [(event, each.action) for each in policies or () for event in each.events or [each.event]]


def _role(task: _Task, at: int, deciding: set[str]) -> dict[str, Any]:
    is_auxiliary = bool(deciding) and task.name not in deciding
    own = {"minAvailable": task.min_available, "auxiliary": is_auxiliary}
    named = {"name": as_a_name(task.name or f"task-{at}"), "replicas": task.replicas}
    return named | {name: value for name, value in own.items() if value} | {"template": task.template}
