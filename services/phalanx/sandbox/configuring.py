"""Writes what users and services find a sandbox by: its config file and its `bin` folder."""

from importlib.util import find_spec
from typing import Any

import yaml

from phalanx.model.policy import Policy
from phalanx.sandbox import downloads
from phalanx.sandbox.credentials import services_kubeconfig
from phalanx.sandbox.folder import Addresses, Folder, Memory, write_private
from phalanx.sandbox.ports import HOST, block
from phalanx.sandbox.stores import POSTGRES_DATABASE, POSTGRES_USER

TOOLS = ("kubectl", "kube-scheduler", "psql", "redis-cli", "kcat")
_FURTHER_SCHEDULER_NAMES = ("kube-batch", "volcano", "scheduler-plugins-scheduler")


def configure(folder: Folder, memory: Memory) -> Addresses:
    ports = block(memory.first_port)
    login = f"{POSTGRES_USER}:{memory.postgres_password}"
    addresses = Addresses(
        kafka=f"{HOST}:{ports['kafka']}",
        postgres=f"postgresql://{login}@{HOST}:{ports['postgres']}/{POSTGRES_DATABASE}",
        redis=f"redis://{HOST}:{ports['redis']}/0",
        kubeconfig=str(folder.kubeconfig),
        config=str(folder.config),
        bin=str(folder.bin),
        web=f"http://{HOST}:{ports['dashboard']}" if find_spec("phalanx.web") else None,
    )
    scheduling: dict[str, Any] = dict(memory.settings.get("scheduling") or {})
    names = scheduling.get("schedulerNames") or Policy().scheduler_names
    scheduling["schedulerNames"] = list(dict.fromkeys([*names, *_FURTHER_SCHEDULER_NAMES]))
    config = {
        "kafka": {"bootstrapServers": addresses.kafka},
        "postgres": {"url": addresses.postgres},
        "redis": {"url": addresses.redis},
        "kubernetes": {"kubeconfig": str(services_kubeconfig(folder))},
        "web": {"port": ports["dashboard"]},
    }
    write_private(
        folder.config, yaml.safe_dump(config | memory.settings | {"scheduling": scheduling}, sort_keys=False)
    )
    for tool in TOOLS:
        (folder.bin / tool).unlink(missing_ok=True)
        (folder.bin / tool).symlink_to(downloads.program(tool))
    return addresses
