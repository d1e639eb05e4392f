"""The first release, run from the repository's history."""

import subprocess
import sysconfig
import venv
from pathlib import Path

COMMIT = "5641c41"


def first_release(folder):
    """The Python of an environment with that commit and today's dependencies. Its files are in `source`."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=Path(__file__).parents[2], capture_output=True)
    assert not archive.returncode, (
        f"this needs the commit {COMMIT}; run `git fetch --unshallow`: {archive.stderr}"
    )
    (source := folder / "source").mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "old.pth").write_text(f"{source / 'services'}\n{sysconfig.get_path('purelib')}\n")
    python = folder / "venv/bin/python"
    found = subprocess.check_output(
        [python, "-P", "-c", "import phalanx; print(phalanx.__file__)"], text=True
    )
    assert found.startswith(str(source))
    return python
