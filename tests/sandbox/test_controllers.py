"""The controllers that other tests lean on are at work."""

import json
import secrets
import subprocess


def test_jobs_quotas_budgets_and_volumes_are_looked_after(sandbox):
    name = f"controllers-{secrets.token_hex(4)}"

    def kubectl(*arguments, objects=()):
        command = [sandbox.bin / "kubectl", "--kubeconfig", sandbox.kubeconfig, "-n", name, *arguments]
        text = "\n".join(
            json.dumps({"apiVersion": "v1", "metadata": {"name": name}} | each) for each in objects
        )
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    def wait(kind, condition):
        kubectl("wait", f"{kind}/{name}", f"--for=jsonpath={condition}", "--timeout=90s")

    container = {"name": "main", "image": "busybox", "command": ["sleep", "0"]}
    pod = {"spec": {"nodeName": name, "restartPolicy": "Never", "containers": [container]}}
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
    size = {"storage": "1Gi"}
    objects = [
        {"kind": "Namespace"},
        {"kind": "Node"},
        {"kind": "Job", "apiVersion": "batch/v1", "spec": {"template": pod}},
        {"kind": "ResourceQuota", "spec": {"hard": {"secrets": "7"}}},
        {"kind": "PodDisruptionBudget", "apiVersion": "policy/v1", "spec": {"minAvailable": 3}},
        {"kind": "PersistentVolume", "spec": storage | {"capacity": size, "hostPath": {"path": "/data"}}},
        {"kind": "PersistentVolumeClaim", "spec": storage | {"resources": {"requests": size}}},
    ]
    kubectl("create", "--validate=false", "--filename=-", objects=objects)
    wait("job", "{.status.succeeded}=1")
    wait("resourcequota", "{.status.hard.secrets}=7")
    wait("poddisruptionbudget", "{.status.observedGeneration}=1")
    wait("persistentvolumeclaim", "{.status.phase}=Bound")
    kubectl("delete", f"persistentvolumeclaim/{name}", f"persistentvolume/{name}", "--timeout=90s")
    kubectl("delete", f"node/{name}", f"namespace/{name}", "--wait=false")
