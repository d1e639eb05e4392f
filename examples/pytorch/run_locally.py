"""Runs the commands of a job's pods on this machine, each with the variables that its pod was given.

    kubectl get pods -l phalanx/job=ddp -o json | python run_locally.py

It needs Linux, with `unshare` and `ip`, and the pods' programs on the PATH. The pods share a private
network that has only loopback, and a private /etc/hosts that stands in for the cluster's DNS.
Exits with 0 when every pod's command does.
"""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any

_INSIDE = "--inside-namespaces"


def main() -> int:
    if _INSIDE not in sys.argv:
        isolated = ["unshare", "--map-root-user", "--net", "--mount"]
        os.execvp("unshare", [*isolated, sys.executable, __file__, _INSIDE])
    pods = json.load(sys.stdin)["items"]
    if not pods:
        sys.exit("there are no pods; has the job started?")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.NamedTemporaryFile("w") as hosts:
        print("127.0.0.1 localhost", *filter(None, map(dns_name, pods)), file=hosts)
        # PyTorch looks its clients up by their IPv6 form, and warns if it finds no name.
        print("::ffff:127.0.0.1 localhost", file=hosts, flush=True)
        subprocess.run(["mount", "--bind", hosts.name, "/etc/hosts"], check=True)
        running = {pod["metadata"]["name"]: start(pod) for pod in pods}
        codes = {name: process.wait() for name, process in running.items()}
    for name, code in codes.items():
        print(f"{name} exited with {code}")
    return int(any(codes.values()))


def dns_name(pod: dict[str, Any]) -> str | None:
    """The name that Kubernetes gives to a pod behind a headless Service."""
    spec = pod["spec"]
    if "subdomain" not in spec:
        return None
    return f"{spec['hostname']}.{spec['subdomain']}.{pod['metadata']['namespace']}.svc"


def start(pod: dict[str, Any]) -> subprocess.Popen[bytes]:
    container = pod["spec"]["containers"][0]
    variables = {variable["name"]: variable.get("value", "") for variable in container["env"]}
    local = {"PATH": os.environ["PATH"], "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(container["command"] + container.get("args", []), env=local | variables)


if __name__ == "__main__":
    sys.exit(main())
