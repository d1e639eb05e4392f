"""Writes what users and services find a sandbox by: its config file and its `bin` folder."""

from typing import Any

import yaml

from phalanx.config.loading import load_settings
from phalanx.contract.values import plain
from phalanx.formats.files.documents import MAX_DEPTH, read_document
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.scheduling.policy import Policy
from phalanx.sandbox import downloads
from phalanx.sandbox.folder import Addresses, Folder, Memory, write_private
from phalanx.sandbox.planes import planes
from phalanx.sandbox.ports import HOST, block
from phalanx.sandbox.stores import POSTGRES_DATABASE, POSTGRES_USER

Document = dict[str, Any]

TOOLS = ("kubectl", "kube-scheduler", "psql", "redis-cli", "kcat")
_FURTHER_SCHEDULER_NAMES = ("kube-batch", "volcano", "scheduler-plugins-scheduler")


def configure(folder: Folder, memory: Memory, scenario: Document | None) -> Addresses:
    ports = block(memory.first_port)
    clusters = planes(folder, memory)
    login = f"{POSTGRES_USER}:{memory.postgres_password}"
    addresses = Addresses(
        kafka=f"{HOST}:{ports['kafka']}",
        postgres=f"postgresql://{login}@{HOST}:{ports['postgres']}/{POSTGRES_DATABASE}",
        redis=f"redis://{HOST}:{ports['redis']}/0",
        kubeconfig=str(folder.kubeconfig),
        config=str(folder.config),
        bin=str(folder.bin),
        web=f"http://{HOST}:{ports['dashboard']}",
        api=f"http://{HOST}:{ports['api-requests']}",
        kubeconfigs={each.cluster: str(each.kubeconfig) for each in clusters},
    )
    entries = [{"name": each.cluster, "kubeconfig": str(each.services_kubeconfig)} for each in clusters]
    if scenario is not None and list(addresses.kubeconfigs) != [DEFAULT_CLUSTER]:
        scenario = scenario | {"clusters": entries}
    _write_config(
        folder,
        scenario,
        {
            "kafka": {"bootstrapServers": addresses.kafka},
            "postgres": {"url": addresses.postgres},
            "redis": {"url": addresses.redis},
            "kubernetes": {"kubeconfig": str(clusters[0].services_kubeconfig)},
            "web": {"port": ports["dashboard"]},
            "api": {"enabled": True, "port": ports["api-requests"]},
        },
    )
    for tool in TOOLS:
        (folder.bin / tool).unlink(missing_ok=True)
        (folder.bin / tool).symlink_to(downloads.program(tool))
    return addresses


def _write_config(folder: Folder, scenario: Document | None, addresses: Document) -> None:
    """Keeps the user's edits, unless a scenario replaces them."""
    written: Document = {}
    if scenario is None and folder.config.exists():
        load_settings(folder.config, {})
        written = plain(read_document(folder.config) or {}, MAX_DEPTH)
    config = addresses | (scenario or written)
    for section, keys in addresses.items():
        config[section] = (config[section] or {}) | keys
    scheduling = config.get("scheduling") or {}
    names = [*(scheduling.get("schedulerNames") or Policy().scheduler_names), *_FURTHER_SCHEDULER_NAMES]
    config["scheduling"] = scheduling | {"schedulerNames": list(dict.fromkeys(names))}
    if config != written:
        write_private(folder.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
