"""The environment variables that tell a pod who it is and where its peers are."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from phalanx.contract.addresses import host_name
from phalanx.contract.frameworks import JAX, MPI, RAY
from phalanx.contract.launch import Launch
from phalanx.contract.launchers import launcher_variables
from phalanx.model.jobs.arrays import NO_INDEX
from phalanx.model.jobs.gangs import Role
from phalanx.model.pods.quantities import parse_quantity

_ARRAY_INDEX = "PHALANX_ARRAY_INDEX"
MAX_LISTED_PEERS = 128
"""Every pod carries the list, so its cost to etcd grows with the square of the gang's size."""
_TORCH_PORT = "29500"
_JAX_PORT = 1234
_SPARE_RESTARTS = 3


def array_index_in(spec: Mapping[str, Any]) -> int:
    """Of the task that a pod with this spec was made for."""
    variables = {each["name"]: each.get("value", "") for each in spec["containers"][0].get("env") or ()}
    text = variables.get(_ARRAY_INDEX, "")
    return int(text) if text.isdecimal() and len(text) < 11 and int(text) < 2**31 else NO_INDEX


def job_variables(launch: Launch, role: Role, index: int) -> dict[str, str]:
    gang = launch.gang
    variables = {
        "PHALANX_JOB": launch.key.name,
        "PHALANX_JOB_ID": str(launch.job_id),
        "PHALANX_ROLE": role.name,
        "PHALANX_INDEX": str(index),
        "PHALANX_ATTEMPT": str(launch.attempt),
        "PHALANX_ROLES": ",".join(f"{each.name}={each.replicas}" for each in gang.roles),
    }
    if launch.array_index is not None:
        variables[_ARRAY_INDEX] = str(launch.array_index)
    if launch.deadline is not None:
        variables["PHALANX_DEADLINE"] = str(int(launch.deadline))
    if domain := launch.domain:
        variables["PHALANX_DOMAIN"] = domain
        if gang.replicas <= MAX_LISTED_PEERS:
            variables["PHALANX_PEERS"] = ",".join(
                f"{host_name(each.name, peer)}.{domain}"
                for each in gang.roles
                for peer in range(each.replicas)
            )
    return variables


def framework_variables(
    launch: Launch, role: Role, index: int, container: Mapping[str, Any]
) -> dict[str, str]:
    """torchrun reads each of its flags from a `PET_` variable. Auxiliary roles take no part in training."""
    if launch.framework in (MPI, RAY):
        return launcher_variables(launch)
    if not launch.framework or role.auxiliary:
        return {}
    trainers = [each for each in launch.gang.roles if not each.auxiliary]
    nodes = sum(each.replicas for each in trainers)
    rank = sum(each.replicas for each in trainers[: trainers.index(role)]) + index
    if launch.framework == JAX:
        coordinator = f"{launch.address(trainers[0].name, 0)}:{_JAX_PORT}"
        return {
            "JAX_COORDINATOR_ADDRESS": coordinator,
            "JAX_NUM_PROCESSES": str(nodes),
            "JAX_PROCESS_ID": str(rank),
        }
    fewest = max(
        launch.gang.min_available - (launch.gang.replicas - nodes),
        sum(each.min_available for each in trainers),
        1,
    )
    own = {variable["name"]: variable.get("value") for variable in container.get("env", ())}
    host = own.get("MASTER_ADDR") or launch.address(trainers[0].name, 0)
    port = own.get("MASTER_PORT") or _TORCH_PORT
    shared = {"MASTER_ADDR": host, "MASTER_PORT": port, "PET_NPROC_PER_NODE": str(_gpus(container) or 1)}
    if fewest == nodes:
        return shared | {
            "PET_NNODES": str(nodes),
            "PET_NODE_RANK": str(rank),
            "PET_MASTER_ADDR": host,
            "PET_MASTER_PORT": port,
            # For a script that runs as one process per pod, without torchrun, which sets its own.
            "WORLD_SIZE": str(nodes),
            "RANK": str(rank),
        }
    return shared | {
        "PET_NNODES": f"{fewest}:{nodes}",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": f"{host}:{port}",
        "PET_RDZV_ID": f"{launch.job_id}-{launch.attempt}",
        # Left alone, torchrun compares names to find the host, and a pod's full name differs from ours.
        "PET_RDZV_CONF": f"is_host={int(rank == 0)}",
        "PET_LOCAL_ADDR": launch.address(role.name, index),
        # With a shared store only the first round announces its address, and a pod that joins later hangs.
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        # The loss of a surplus pod costs the others a restart.
        "PET_MAX_RESTARTS": str(nodes - fewest + _SPARE_RESTARTS),
    }


def _gpus(container: Mapping[str, Any]) -> int:
    limits = container.get("resources", {}).get("limits", {})
    return sum(
        ceil(parse_quantity(name, amount, name)) for name, amount in limits.items() if name.endswith("/gpu")
    )
