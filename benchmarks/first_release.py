"""The rows that are compared with the first release. They take minutes a round."""

import json
import os
import subprocess
import sys

from benchmarks.engine import crowded_scenario
from tests.rig.release import first_release


def _python(stage):
    folder = stage.folder / "first-release"
    return folder / "venv/bin/python" if folder.exists() else first_release(folder)


async def simulating(stage, results):
    """Both run at once, each on a core."""
    (scenario := stage.folder / "crowded.json").write_text(json.dumps(crowded_scenario(10)))
    runs = [
        subprocess.Popen([python, "-P", "-m", "phalanx", "simulate", scenario], stdout=subprocess.DEVNULL)
        for python in (sys.executable, _python(stage))
    ]
    seconds = []
    for run in runs:
        _, run.returncode, usage = os.wait4(run.pid, 0)
        assert not run.returncode
        seconds.append(usage.ru_utime + usage.ru_stime)
    ours = results.figure("Simulating 5,000 jobs on 200 nodes, CPU seconds", seconds[0])
    results.ratio("simulate", ours / results.figure("The same by the first release", seconds[1]))


def restart_seconds(stage):
    """By its own benchmark, which builds the same state in its own formats."""
    python, found = _python(stage), stage.folder / "first-release.json"
    command = [python, "-m", "benchmarks", "restart", "--rounds", "1", "--json", found]
    subprocess.run(command, cwd=python.parents[2] / "source", check=True, capture_output=True)
    return json.loads(found.read_text())["figures"]["Restart to first placement, seconds, 1,000,000 waiting"][
        0
    ]
