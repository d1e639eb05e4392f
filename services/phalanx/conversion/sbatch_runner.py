"""What a batch script finds in its pod: Slurm's variables, stand-ins for its commands, and its signal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from phalanx.contract.variables import MAX_LISTED_PEERS
from phalanx.formats.slurm.scripts import Script
from phalanx.model.jobs.indexes import Indexes, size_of
from phalanx.model.pods.resources import GPU

# Every node runs the script, and its srun starts those of a step's tasks that fall to that node.
_SRUN = """\
every=$(scontrol show hostnames); hosts=$every; nodes=; tasks=; each=
while case $1 in -*) true;; *) false;; esac; do
  case $1 in
    --*=*) name=${1%%=*}; value=${1#*=};;
    --exact|--exclusive|--kill-on-bad-exit|--label|--no-*|--over*|--preserve-env|--pty|--quiet) name=;;
    --unbuffered|--verbose|--whole|--|-[EIkKlOQsuvX]*) name=;;
    --*|-?) name=$1; value=$2; shift;;
    *) value=${1#-?}; name=${1%"$value"};;
  esac
  case $name in
    -n|--ntasks) tasks=$value;; -N|--nodes) nodes=${value%-*};; --ntasks-per-node) each=$value;;
    -w|--nodelist) [ "$every" = localhost ] || hosts=$(scontrol show hostnames "$value");;
  esac
  shift
done
hosts=$(echo "$hosts" | head -n "${nodes:-${tasks:-$SLURM_NNODES}}"); nodes=$(echo "$hosts" | wc -l)
[ "$hosts" = "$every" ] || for host in $hosts; do
  echo "$every" | grep -qw "^${host%%.*}" || { echo "srun: $host is no node of this job" >&2; exit 1; }
done
own=$(echo "$every" | sed -n "$((SLURM_NODEID + 1))p")
if ! place=$(echo "$hosts" | cut -d . -f 1 | grep -nx "${own%%.*}"); then
  # A script asks for another node's address in this way, and its name serves as well.
  [ "$1" != hostname ] || echo "$hosts"
  exit
fi
: "${tasks:=$((nodes * ${each:-$SLURM_NTASKS_PER_NODE}))}" "${each:=$(((tasks + nodes - 1) / nodes))}"
first=$(((${place%%:*} - 1) * each)); task=$first; all=; status=0
while [ $task -lt $((first + each)) ] && [ $task -lt $tasks ]; do
  SLURM_NTASKS=$tasks SLURM_LOCALID=$((task - first)) SLURM_PROCID=$task "$@" &
  all="$all $!"; task=$((task + 1))
done
echo $all >>/tmp/slurm/tasks
for each in $all; do wait $each || status=$?; done
exit $status"""
# The names are in full, as each pod knows its own.
_SCONTROL = """\
if [ "$1" != show ] || [ "${2%s}" != hostname ]; then
  echo "scontrol: only show hostnames works; to go on after a time limit, submit with --requeue" >&2; exit 1
fi
[ "${3:-$SLURM_JOB_NODELIST}" = "$SLURM_JOB_NODELIST" ] || { echo "$3" | tr , '\\n'; exit; }
[ "$PHALANX_DOMAIN" ] || { echo localhost; exit; }
domain=$(grep -o "$PHALANX_DOMAIN[a-z0-9.-]*" /etc/hosts | head -n 1)
for role in $(echo "$PHALANX_ROLES" | tr , ' '); do
  for index in $(seq 0 $((${role#*=} - 1))); do echo "${role%=*}-$index.${domain:-$PHALANX_DOMAIN}"; done
done"""
_STAND_INS = {"srun": _SRUN, "scontrol": _SCONTROL}
_WITHOUT_SLURM = [f"{family}_MCA_{part}" for family in ("OMPI", "PRTE") for part in ("ras", "plm")]
"""Open MPI takes Slurm's variables as a sign that Slurm's daemons are there."""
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
    body = "".join(map(_installing, _STAND_INS if called else ())) + script.body
    command = [*script.interpreter, "-c", body, *["sbatch"] * (is_shell and bool(arguments)), *arguments]
    if signal:
        whom = "$script" if signal.to_script or "srun" not in called else "`cat /tmp/slurm/tasks`"
        command = ["sh", "-c", _FORWARD.format(signal=signal.name, whom=whom), "forward", *command]
    # Kubernetes would read $$ as $, and $(NAME) as one of the container's variables.
    return [re.sub(r"\$\$|\$(?=\()", lambda found: 2 * found[0], word) for word in command]


def variables_for(
    name: str, nodes: int, tasks_per_node: int, requests: Mapping[str, Any], array: Indexes | None
) -> dict[str, str]:
    hosts = "$(PHALANX_PEERS)" if nodes <= MAX_LISTED_PEERS else f"node-[0-{nodes - 1}].$(PHALANX_DOMAIN)"
    variables: dict[str, object] = {
        "SLURM_JOB_NAME": name,
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), "$(PHALANX_JOB_ID)"),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), nodes),
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), hosts if nodes > 1 else "localhost"),
        **dict.fromkeys(("SLURM_NODEID", "SLURM_PROCID"), "$(PHALANX_INDEX)"),
        "SLURM_LOCALID": 0,
        "SLURM_NTASKS": nodes * tasks_per_node,
        "SLURM_NTASKS_PER_NODE": tasks_per_node,
        "SLURM_CPUS_ON_NODE": requests["cpu"],
        "SLURM_CPUS_PER_TASK": max(1, requests["cpu"] // tasks_per_node),
        "SLURM_SUBMIT_DIR": ".",
        **dict.fromkeys(_WITHOUT_SLURM, "^slurm"),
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
