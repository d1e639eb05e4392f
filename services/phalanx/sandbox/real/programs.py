"""What real nodes need of the machine, and the programs that they take from Debian's packages."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from phalanx.sandbox.downloads import cache_folder, once
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.real import cgroups

_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static", "catatonit")
_TOOLS = ("ip", "unshare", "nsenter", "mount", "apt-get", "dpkg-deb")


def why_impossible() -> str | None:
    if os.geteuid() != 0:
        return "they need root"
    if missing := [tool for tool in _TOOLS if shutil.which(tool) is None]:
        return (
            f"they need iproute2 on Debian or a system built on it, and this one lacks {', '.join(missing)}"
        )
    trial = _run("unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "--mount-proc", "true")
    if trial.returncode:
        return f"this machine does not let root make namespaces: {trial.stderr.strip()}"
    if not all(os.access(home, os.W_OK) for home in cgroups.own_cgroups().values()):
        return f"{cgroups.ROOT} is read-only"
    return None


def debian() -> Path:
    """The packages are only unpacked, so no daemon gets installed."""
    return once(cache_folder() / "node-programs", partial(unpack, _PACKAGES))


def unpack(packages: Sequence[str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        (Path(work) / "lists" / "partial").mkdir(parents=True)
        options = (f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "APT::Sandbox::User=root")
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        # A source that cannot be reached matters only if a package is then missing.
        _run(*apt, "update")
        if (fetched := _run(*apt, "download", *packages, cwd=work)).returncode:
            raise SandboxError(f"cannot get {', '.join(packages)} with apt-get: {fetched.stderr.strip()}")
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, target], check=True)


def _run(*command: str, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
