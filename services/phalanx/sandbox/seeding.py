"""Fills the API server: Phalanx's rights, the CRDs, and the scenario's nodes and foreign pods."""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import yaml

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Kubernetes, Object, Refused
from phalanx.bundled import bundled
from phalanx.sandbox.credentials import SERVICES_USER
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.kubelets.statuses import timestamp

_RBAC = "rbac.authorization.k8s.io"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_IN_FLIGHT = 32
_OF_THE_SERVICES = ("cluster", "jobNamespaces", "apiCluster", "apiJobNamespaces")


async def grant_rights(client: Kubernetes) -> None:
    """The chart's rules. Those that it grants in the jobs' namespaces hold here in every namespace."""
    rules = yaml.safe_load((bundled("deploy") / "helm" / "rules.yaml").read_text(encoding="utf-8"))
    name = "phalanx-sandbox"
    head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name}}
    role = {"kind": "ClusterRole", "rules": [rule for name in _OF_THE_SERVICES for rule in rules[name]]}
    binding = {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": SERVICES_USER}],
    }
    await _apply(client, f"/apis/{_RBAC}/v1/clusterroles", head | role)
    await _apply(client, f"/apis/{_RBAC}/v1/clusterrolebindings", head | binding)
    for kind, granted in rules["people"].items():
        named = {"kind": "ClusterRole", "metadata": {"name": f"phalanx-{kind}"}, "rules": granted}
        await _apply(client, f"/apis/{_RBAC}/v1/clusterroles", head | named)


async def install_crds(client: Kubernetes) -> None:
    async def install(definition: Object) -> None:
        await _apply(client, _CRDS, definition)

        async def established() -> bool:
            found = await client.request("GET", f"{_CRDS}/{definition['metadata']['name']}")
            conditions = found["status"].get("conditions") or ()
            return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

        await _until(established, f"the CRD {definition['metadata']['name']}")

    files = sorted((bundled("deploy") / "crds").glob("*.yaml"))
    await _each(
        install, [found for file in files for found in yaml.safe_load_all(file.read_bytes()) if found]
    )


async def takes_pods(client: Kubernetes, namespace: str) -> bool:
    """A namespace refuses pods until a controller has made its default service account."""
    return await client.find(f"/api/v1/namespaces/{namespace}/serviceaccounts/default") is not None


async def seed(client: Kubernetes, objects: dict[str, Object], before: dict[str, str]) -> dict[str, str]:
    """Replaces what an earlier scenario made, where this one differs. Returns the next call's `before`."""
    digests = {
        path: hashlib.sha256(json.dumps(body).encode()).hexdigest()[:16] for path, body in objects.items()
    }

    async def delete(path: str) -> None:
        if await client.find(path):
            await client.request("DELETE", path, {"gracePeriodSeconds": 0})

    async def prepare(namespace: str) -> None:
        await _create(client, "/api/v1/namespaces", {"metadata": {"name": namespace}})
        await _until(lambda: takes_pods(client, namespace), f"the namespace {namespace}")

    async def create(path: str) -> None:
        body = objects[path]
        if await _create(client, path.rpartition("/")[0], body) and "namespace" in body["metadata"]:
            # The scenario says that a pod is there, so no kubelet is asked whether it fits.
            status = body.get("status") or {"startTime": timestamp(time.time())}
            await client.request("PATCH", f"{path}/status", {"status": status}, content_type=MERGE_PATCH)

    await _each(delete, [path for path, digest in before.items() if digests.get(path) != digest])
    await _each(
        prepare,
        {body["metadata"]["namespace"] for body in objects.values() if "namespace" in body["metadata"]},
    )
    await _each(create, objects)
    return digests


async def _create(client: Kubernetes, collection: str, body: Object) -> bool:
    """Returns False when it exists already."""
    try:
        await client.request("POST", collection, body)
    except Refused as refusal:
        if refusal.status == 409:
            return False
        raise SandboxError(f"Kubernetes refused {body['metadata']['name']}: {refusal.message}") from None
    return True


async def _apply(client: Kubernetes, collection: str, body: Object) -> None:
    path, owner = (
        f"{collection}/{body['metadata']['name']}",
        {"fieldManager": "phalanx-sandbox", "force": "true"},
    )
    await client.request("PATCH", path, body, owner, "application/apply-patch+yaml")


async def _each(step: Callable[[Any], Awaitable[None]], items: Iterable[Any]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await step(item)

    async with asyncio.TaskGroup() as workers:
        for _ in range(_IN_FLIGHT):
            workers.create_task(work())


async def _until(is_ready: Callable[[], Awaitable[bool]], what: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(120):
            while not await is_ready():
                await asyncio.sleep(0.1)
            return
    raise SandboxError(f"{what} was not ready after 120 s")
