"""A batch script of Slurm as a job: one pod for each of its nodes."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from phalanx.conversion.converted import Converted, as_a_name
from phalanx.conversion.sbatch_runner import Signal, command_for, variables_for
from phalanx.formats.files.text import quoted
from phalanx.formats.people.moments import parse_moment
from phalanx.formats.slurm.scripts import Directive, Script
from phalanx.formats.slurm.values import bytes_of, hosts_of, seconds_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.indexes import parse_indexes
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import GPU

T = TypeVar("T")

_WHEN = {
    "afterok": "succeeded",
    "afternotok": "failed",
    "afterany": "ended",
    "after": "started",
    "aftercorr": "sameIndex",
}
_INSTEAD = {
    **dict.fromkeys(("output", "error", "open-mode"), "`phalanx logs` shows the output"),
    **dict.fromkeys(("mail-type", "mail-user"), "use `--notify` with a webhook, or `phalanx wait`"),
    **dict.fromkeys(("constraint", "nodelist", "prefer"), "pick nodes by their labels, with --node-selector"),
    **dict.fromkeys(("qos", "account", "reservation"), "the job's queue decides this; pick one with --queue"),
    "exclusive": "ask for all of a node's cores or GPUs",
    "requeue": "a job runs again after an eviction or a node's failure in any case",
    "no-requeue": "in a job file, `preemptible: false` keeps a job from being evicted",
}


class _Options:
    """The last of each name counts. Each is taken once, so that those which are left have no equal."""

    def __init__(self, directives: Sequence[Directive]) -> None:
        self.left = {each.name: each for each in directives}
        self.notes: list[str] = []

    def take(self, name: str, parse: Callable[[str], T]) -> T | None:
        """If `parse` raises `_NoEqual`, the directive stays."""
        if (found := self.left.get(name)) is None:
            return None
        try:
            value = parse(found.value)
        except _NoEqual as why:
            self.notes.append(f"{found.place}: --{name}={found.value} has no equal, and is left out; {why}")
            value = None
        except InvalidInput as error:
            raise InvalidInput(f"{found.place}, --{name}", error.cause) from None
        del self.left[name]
        return value


class _NoEqual(Exception):
    pass


def from_sbatch(script: Script, file_name: str, arguments: Sequence[str], now: datetime) -> Converted:
    """It has an image only if the script names one."""
    options = _Options(script.directives)
    name = options.take("job-name", str) or file_name
    nodes, tasks_per_node = _layout(options)
    requests, device_type = _requests(options, nodes, tasks_per_node)
    signal, array = options.take("signal", _signal), options.take("array", _array)
    is_mpi = re.search(r"^[^#\n]*\bmpi(run|exec)\b", script.body, re.MULTILINE)
    job = {
        "name": as_a_name(name),
        "queue": options.take("partition", _one_queue) or options.take("account", str),
        "priority": options.take("nice", lambda text: -_integer(text or "100")),
        "timeLimitSeconds": options.take("time", seconds_of),
        "warnSeconds": signal and signal.seconds,
        "framework": is_mpi and "mpi",
        "array": array,
        "after": options.take("dependency", _conditions),
        "notBefore": options.take("begin", lambda text: parse_moment(text, "", now).isoformat()),
        "hold": options.take("hold", lambda _: True),
        "excludeNodes": options.take("exclude", hosts_of),
        "deviceTypes": device_type and [device_type],
    }
    variables = variables_for(
        name, nodes, tasks_per_node, requests, parse_indexes(array["indexes"], "") if array else None
    )
    role = {
        "name": "node",
        "replicas": nodes,
        "image": options.take("container-image", lambda text: text.replace("#", "/")),
        "requests": requests,
        "workingDir": options.take("chdir", str),
        "env": variables | (options.take("export", _exported) or {}),
        "command": command_for(script, arguments, signal),
    }
    notes = [*script.notes, *options.notes, *map(_left_out, options.left.values())]
    if nodes == 1 and tasks_per_node > 1:
        notes.append(f"its {tasks_per_node} tasks run on one node; --nodes spreads them")
    if nodes > 1 and is_mpi:
        notes.append("mpirun reaches the other nodes by ssh; its -N says how many ranks run on each")
    elif nodes > 1:
        notes.append(f"the script runs on each of its {nodes} nodes, where srun starts that node's tasks")
    if re.search(r"^\s*(module|ml)\s", script.body, re.MULTILINE):
        notes.append("the script calls `module`, which most images lack; put that software into the image")
    return Converted(_given(job) | {"roles": [_given(role)]}, notes)


def _layout(options: _Options) -> tuple[int, int]:
    """How many nodes, and how many tasks on each."""
    if (written := options.left.get("nodes")) and "-" in written.value:
        options.notes.append(
            f"{written.place}: --nodes={written.value} is a range, and the job takes the fewest"
        )
    nodes = options.take("nodes", lambda text: _positive(text.partition("-")[0]))
    tasks, on_each = options.take("ntasks", _positive), options.take("ntasks-per-node", _positive)
    nodes = nodes or (-(-tasks // on_each) if tasks and on_each else 1)
    if tasks and tasks % nodes and not on_each:
        options.notes.append(
            f"{tasks} tasks do not divide among {nodes} nodes, so there are {-(-tasks // nodes)} on each"
        )
    return nodes, on_each or -(-(tasks or nodes) // nodes)


def _requests(options: _Options, nodes: int, tasks: int) -> tuple[dict[str, Any], str]:
    """Of one node, and the type of its GPUs."""
    device_type, gpus = "", 0
    for name, per_node in (("gpus", 1 / nodes), ("gpus-per-task", tasks), ("gpus-per-node", 1), ("gres", 1)):
        if found := options.take(name, _gres if name == "gres" else _gpus):
            device_type, gpus = found[0], -int(-round(found[1] * per_node, 9) // 1)
    per_task, per_gpu = options.take("cpus-per-task", _positive), options.take("cpus-per-gpu", _positive)
    cores = per_gpu * gpus if per_gpu and gpus else tasks * (per_task or 1)
    sizes = {"mem-per-cpu": cores, "mem-per-gpu": gpus, "mem": 1}
    memory = max((options.take(name, _memory) or 0) * times for name, times in sizes.items())
    in_bytes = {"memory": memory, "ephemeral-storage": options.take("tmp", bytes_of)}
    return _given(
        {"cpu": cores, GPU: gpus}
        | {name: size and format_quantity(name, size) for name, size in in_bytes.items()}
    ), device_type


def _gres(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(?:gres/)?gpu(?:[:=]([^,]*))?", text)):
        raise _NoEqual(
            "of generic resources only one gpu is read; add the others to `requests` in a job file"
        )
    return _gpus(match[1] or "1")


def _gpus(text: str) -> tuple[str, int]:
    device_type, _, count = text.rpartition(":")
    return (count, 1) if count[:1].isalpha() and not device_type else (device_type, _positive(count, least=0))


def _memory(text: str) -> int:
    if not (size := bytes_of(text)):
        raise _NoEqual("a pod that asks for no memory may use what its node has free")
    return size


def _array(text: str) -> dict[str, Any]:
    indexes, percent, most = text.partition("%")
    parse_indexes(indexes, "")
    return {"indexes": indexes} | ({"maxRunning": _positive(most)} if percent else {})


def _signal(text: str) -> Signal:
    if not (
        match := re.fullmatch(r"(?:([BR]{1,2}):)?(?:SIG)?([A-Z0-9]{1,8})(?:@([0-9]{1,9}))?", text.upper())
    ):
        raise InvalidInput("", f"{quoted(text)} is not a signal; write such as B:USR1@300")
    return Signal(match[2], int(match[3] or 60), to_script="B" in (match[1] or ""))


def _conditions(text: str) -> list[dict[str, str]]:
    found = []
    for part in text.split(","):
        kind, *jobs = part.split(":")
        if (
            kind not in _WHEN
            or "?" in text
            or not all(re.fullmatch(r"[A-Za-z][\w.-]*", each) for each in jobs or [""])
        ):
            raise _NoEqual("jobs wait for each other by name, as in --after prepare:succeeded")
        found += [{"name": as_a_name(each), "when": _WHEN[kind]} for each in jobs]
    return found


def _exported(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",") if part.upper() not in ("ALL", "NONE", "NIL")]
    if text.upper() == "ALL" or not all(equals for _, equals, _ in pairs):
        raise _NoEqual("your shell's variables do not reach a job; pass each with -e NAME=VALUE")
    return {name: value for name, _, value in pairs}


def _one_queue(text: str) -> str:
    if "," in text:
        raise _NoEqual("a job waits in one queue; pick it with --queue")
    return text


def _integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        raise InvalidInput("", f"{quoted(text)} is not a whole number")
    return int(text)


def _positive(text: str, least: int = 1) -> int:
    if (number := _integer(text)) < least:
        raise InvalidInput("", f"is {number}; it must be {least} or more")
    return number


def _left_out(directive: Directive) -> str:
    name, value, place = directive
    written = f"{'--' if len(name) > 1 else '-'}{name}{'=' * bool(value)}{value}"
    return f"{place}: {written} has no equal, and is left out" + (
        f"; {_INSTEAD[name]}" if name in _INSTEAD else ""
    )


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
