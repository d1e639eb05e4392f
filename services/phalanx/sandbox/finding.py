"""Finds a sandbox that is up. Quick to import, and needs the `sandbox` extra only if one was started."""

import json
from importlib.util import find_spec
from pathlib import Path

from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.folder import Addresses, Folder


def running_config() -> Path | None:
    """The config file of the sandbox in the default folder, if it is up."""
    folder = Folder()
    return folder.config if _is_up(folder) else None


def addresses_of(folder: Folder) -> Addresses:
    if not _is_up(folder):
        raise SandboxError(f"no sandbox runs in {folder.path}; start one with `phalanx sandbox up`")
    return Addresses(**json.loads(folder.addresses.read_text(encoding="utf-8")))


def _is_up(folder: Folder) -> bool:
    if not folder.addresses.exists() or find_spec("psutil") is None:
        return False
    from phalanx.sandbox.processes import running

    return bool(running(folder))
