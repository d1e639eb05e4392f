"""Each node gets a cgroup in every hierarchy, which it sees as the root. They are all that outlives it."""

import hashlib
import json
import time
from pathlib import Path

from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.folder import Folder

ROOT = Path("/sys/fs/cgroup")
_EMPTY_SECONDS = 20


def own_cgroups() -> dict[str, Path]:
    """By controllers, where a node's cgroup may be made. Version 2 has one hierarchy, with no name."""
    if (ROOT / "cgroup.controllers").exists():
        # There only the root may have both processes and children with controllers.
        return {"": ROOT}
    entries = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    homes = {names: ROOT / names.removeprefix("name=") / path[1:] for _, names, path in entries if names}
    return {names: home for names, home in homes.items() if home.is_dir()}


def make(folder: Folder, node: str) -> dict[str, Path]:
    title = f"phalanx-{hashlib.sha256(bytes(folder.path)).hexdigest()[:12]}-{node}"
    groups = {names: home / title for names, home in own_cgroups().items()}
    _record(folder, node).write_text(json.dumps([str(group) for group in groups.values()]))
    for names, group in groups.items():
        group.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems") if "cpuset" in names else ():
            (group / setting).write_text((group.parent / setting).read_text())
    return groups


def remove(folder: Folder, node: str = "*") -> None:
    """Of a node that has been stopped, or of all."""
    for record in folder.run.glob(_record(folder, node).name):
        for group in json.loads(record.read_text()):
            _remove(Path(group), time.monotonic() + _EMPTY_SECONDS)
        record.unlink()


def _remove(group: Path, deadline: float) -> None:
    """The kernel takes a moment to see that a cgroup's last process has gone."""
    while group.exists():
        for child in [child for child in group.iterdir() if child.is_dir()]:
            _remove(child, deadline)
        try:
            group.rmdir()
        except OSError as error:
            if time.monotonic() > deadline:
                raise SandboxError(f"cannot remove the cgroup {group}: {error.strerror}") from None
            time.sleep(0.05)


def _record(folder: Folder, node: str) -> Path:
    return folder.run / f"{node}.cgroups"
