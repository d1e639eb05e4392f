"""Takes a kubeconfig, and a file to create once the nodes and pods have been listed."""

import sys
from pathlib import Path

import uvloop

from phalanx.runtime.logs import configure_logs
from phalanx.sandbox.kubelets.fleet import run_kubelets

configure_logs("info")
uvloop.run(run_kubelets(sys.argv[1], Path(sys.argv[2]).touch))
