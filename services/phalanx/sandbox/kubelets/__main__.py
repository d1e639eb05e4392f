"""Takes `--heartbeats` or not, a kubeconfig, and a file to create once it has listed nodes and pods."""

import sys
from pathlib import Path

import uvloop

from phalanx.runtime.logs import configure_logs
from phalanx.sandbox.kubelets.fleet import run_kubelets

configure_logs("info")
uvloop.run(run_kubelets(sys.argv[-2], Path(sys.argv[-1]).touch, heartbeats="--heartbeats" in sys.argv))
