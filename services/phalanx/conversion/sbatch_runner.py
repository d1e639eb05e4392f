"""What a batch script finds in its pod: Slurm's variables, stand-ins for its commands, and its signal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from phalanx.formats.slurm.scripts import Script
from phalanx.model.jobs.indexes import Indexes, size_of
from phalanx.model.pods.resources import GPU

_STAND_INS = {
    "srun": """\
tasks=$SLURM_NTASKS_PER_NODE
while case $1 in -*) true;; *) false;; esac; do
  case $1 in -n1|--ntasks=1|--ntasks-per-node=1) tasks=1;; -[nNcpoeJt]|--ntasks|--nodes) shift;; esac
  shift
done
task=0; all=; status=0
while [ $task -lt $tasks ]; do
  SLURM_LOCALID=$task SLURM_PROCID=$((SLURM_NODEID * tasks + task)) "$@" &
  all="$all $!"; task=$((task + 1))
done
echo $all >>/tmp/slurm/tasks
for each in $all; do wait $each || status=$?; done
exit $status""",
    "scontrol": """\
[ "$1" = show ] && [ "${2%s}" = hostname ] || { echo "scontrol: only show hostnames works" >&2; exit 1; }
echo "${PHALANX_PEERS:-localhost}" | tr , '\\n'""",
}
_FORWARD = """\
"$@" &
script=$!
trap 'kill -{signal} {whom}' TERM
until wait $script; status=$?; ! kill -0 $script 2>/dev/null; do :; done
exit $status"""


class Signal(NamedTuple):
    name: str
    seconds: int
    to_script: bool
    """Or else to the tasks that srun has started."""


def command_for(script: Script, arguments: Sequence[str], signal: Signal | None) -> list[str]:
    is_shell = any(word.endswith("sh") for word in script.interpreter)
    called = [name for name in _STAND_INS if is_shell and re.search(rf"\b{name}\b", script.body)]
    body = "".join(map(_installing, called)) + script.body
    command = [*script.interpreter, "-c", body, *["sbatch"] * (is_shell and bool(arguments)), *arguments]
    if signal:
        whom = "$script" if signal.to_script or "srun" not in called else "`cat /tmp/slurm/tasks`"
        command = ["sh", "-c", _FORWARD.format(signal=signal.name, whom=whom), "forward", *command]
    # Kubernetes would read $$ as $, and $(NAME) as one of the container's variables.
    return [re.sub(r"\$\$|\$(?=\(\w+\))", lambda found: 2 * found[0], word) for word in command]


def variables_for(
    name: str, nodes: int, tasks_per_node: int, requests: Mapping[str, Any], array: Indexes | None
) -> dict[str, str]:
    variables: dict[str, object] = {
        "SLURM_JOB_NAME": name,
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), "$(PHALANX_JOB_ID)"),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), nodes),
        "SLURM_NODEID": "$(PHALANX_INDEX)",
        "SLURM_NTASKS": nodes * tasks_per_node,
        "SLURM_NTASKS_PER_NODE": tasks_per_node,
        "SLURM_CPUS_ON_NODE": requests["cpu"],
        "SLURM_CPUS_PER_TASK": max(1, requests["cpu"] // tasks_per_node),
        "SLURM_SUBMIT_DIR": ".",
    }
    if GPU in requests:
        variables["SLURM_GPUS_ON_NODE"] = requests[GPU]
    if array:
        variables |= {
            "SLURM_ARRAY_JOB_ID": "$(PHALANX_JOB)",
            "SLURM_ARRAY_TASK_ID": "$(PHALANX_ARRAY_INDEX)",
            "SLURM_ARRAY_TASK_COUNT": size_of(array),
            "SLURM_ARRAY_TASK_MIN": array[0][0],
            "SLURM_ARRAY_TASK_MAX": max(last for _, last, _ in array),
        }
    return {name: str(value) for name, value in variables.items()}


def _installing(name: str) -> str:
    path = f"/tmp/slurm/{name}"
    written = f"cat >{path} <<'END'\n#!/bin/sh\n{_STAND_INS[name]}\nEND\n"
    return f"mkdir -p /tmp/slurm; {written}chmod +x {path}; PATH=/tmp/slurm:$PATH\n"
