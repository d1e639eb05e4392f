"""The sandbox's cluster, as its administrator. What a test makes through this is removed after it."""

import asyncio
import contextlib
import secrets

import pytest

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Refused
from phalanx.adapters.kubernetes.pods import bind_pod
from phalanx.sandbox.kubelets.nodes import well_known_labels
from tests.rig.waiting import until

GPU = "nvidia.com/gpu"


class Cluster:
    def __init__(self, client):
        self.client = client
        self.namespaces = []
        self._cluster_wide = []

    async def create(self, path, body):
        created = await self.client.request("POST", path, body)
        if "namespace" not in created["metadata"]:
            self._cluster_wide.append(f"{path}/{created['metadata']['name']}")
        return created

    async def patch(self, path, body):
        return await self.client.request("PATCH", path, body, content_type=MERGE_PATCH)

    async def delete(self, path, **options):
        try:
            await self.client.request("DELETE", path, options)
        except Refused as refusal:
            if refusal.status != 404:
                raise

    async def add_namespace(self, name=None):
        """A namespace with a given name may be left from an earlier test, and is then empty of pods."""
        name = name or f"test-{secrets.token_hex(4)}"
        if not await self.client.find(f"/api/v1/namespaces/{name}"):
            await self.client.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        await until(lambda: self.client.find(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
        self.namespaces.append(name)
        return name

    async def add_node(self, name, *, labels=None, spec=None, gpus=0, **allocatable):
        room = {"pods": "110"} | {key: str(value) for key, value in allocatable.items()}
        room |= {GPU: str(gpus)} if gpus else {}
        node = {
            "metadata": {
                "name": name,
                "labels": well_known_labels(name) | (labels or {}),
            },
            "spec": spec or {},
            "status": {
                "allocatable": room,
                "capacity": room,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        await self.create("/api/v1/nodes", node)

    async def set_ready(self, node, ready):
        condition = {"type": "Ready", "status": "True" if ready else "Unknown"}
        await self.patch(f"/api/v1/nodes/{node}/status", {"status": {"conditions": [condition]}})

    async def end_pod(self, row, status):
        """As its kubelet would. `row` is from the view `pods`."""
        await self.patch(
            f"/api/v1/namespaces/{row['namespace']}/pods/{row['name']}/status", {"status": status}
        )

    async def add_pod(self, namespace, name, requests, *, metadata=None, **spec):
        container = {"name": "main", "image": "busybox", "resources": {"limits": requests}}
        pod = {"metadata": {"name": name} | (metadata or {}), "spec": {"containers": [container]} | spec}
        return await self.create(f"/api/v1/namespaces/{namespace}/pods", pod)

    async def refuses_pods(self, namespace):
        """Whether an admission rule that was just created is in force yet."""
        pod = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "main", "image": "busybox"}]}}
        try:
            await self.client.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod, {"dryRun": "All"})
        except Refused:
            return True
        return False

    @contextlib.asynccontextmanager
    async def refusing_bindings(self, namespace):
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods/binding"],
        }
        check = {"expression": f"request.namespace != '{namespace}'", "message": "no binding here"}
        base, named = "/apis/admissionregistration.k8s.io/v1", {"metadata": {"name": namespace}}
        specs = {
            "validatingadmissionpolicies": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [check],
            },
            "validatingadmissionpolicybindings": {"policyName": namespace, "validationActions": ["Deny"]},
        }

        async def is_in_force():
            with pytest.raises(Refused) as refusal:
                await bind_pod(self.client, namespace, "none", "none", "none", dry_run=True)
            return check["message"] in refusal.value.message

        for kind, spec in specs.items():
            await self.create(f"{base}/{kind}", named | {"spec": spec})
        try:
            await until(is_in_force)
            yield
        finally:
            for kind in specs:
                await self.delete(f"{base}/{kind}/{namespace}")

    async def pods(self, namespace, job=None):
        params = {"labelSelector": f"phalanx/job={job}"} if job else None
        return (await self.client.request("GET", f"/api/v1/namespaces/{namespace}/pods", params=params))[
            "items"
        ]

    async def clear(self):
        for namespace in self.namespaces:
            await self.client.request(
                "DELETE", f"/apis/batch/v1/namespaces/{namespace}/jobs", {"propagationPolicy": "Background"}
            )
        await until(self._clear_pods, timeout=300)
        for namespace in self.namespaces:
            await self.client.request("DELETE", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims")
        await asyncio.gather(*map(self.delete, self._cluster_wide))

    async def _clear_pods(self):
        """In batches, because deleting a large collection outlasts a request. The next round retries."""
        left = [
            f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}"
            for namespace in self.namespaces
            for pod in await self.pods(namespace)
        ]
        for first in range(0, len(left), 32):
            await asyncio.gather(
                *(self.delete(path, gracePeriodSeconds=0) for path in left[first : first + 32]),
                return_exceptions=True,
            )
        return not left
