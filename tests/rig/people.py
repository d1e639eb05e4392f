"""People with Kubernetes tokens and rights, and their requests to the API."""

import json
import re
import secrets
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import yaml

from tests.rig.waiting import TIMEOUT_SECONDS, until

RBAC = "rbac.authorization.k8s.io"


@dataclass
class Person:
    user: str
    token: str

    def kubeconfig(self, path, **user):
        context = {"name": "lab", "context": {"cluster": "lab", "user": "me"}}
        users = [{"name": "me", "user": user or {"token": self.token}}]
        path.write_text(yaml.safe_dump({"current-context": "lab", "contexts": [context], "users": users}))
        return path


async def person(cluster, namespace, role=None, everywhere=False, audiences=()):
    """A service account with one of the roles that we ship, in its own namespace or in all."""
    name, accounts = f"person-{secrets.token_hex(3)}", f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await cluster.create(accounts, {"metadata": {"name": name}})
    made = await cluster.client.request(
        "POST", f"{accounts}/{name}/token", {"spec": {"audiences": audiences}}
    )
    user = f"system:serviceaccount:{namespace}:{name}"
    if role:
        await grant(cluster, role, None if everywhere else namespace, user)
    return Person(user, made["status"]["token"])


async def grant(cluster, role, namespace, name, kind="User"):
    """Returns the binding's path, once it is in force."""
    path = f"/apis/{RBAC}/v1/" + (
        f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
    )
    binding = {
        "metadata": {"name": f"test-{secrets.token_hex(4)}"},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": f"phalanx-{role}"},
        "subjects": [{"apiGroup": RBAC, "kind": kind, "name": name}],
    }
    await cluster.create(path, binding)
    wanted = {"group": "phalanx", "resource": "jobs", "verb": "get", "namespace": namespace}
    review = {
        "spec": ({"user": name} if kind == "User" else {"groups": [name]}) | {"resourceAttributes": wanted}
    }

    async def is_in_force():
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return (await cluster.client.request("POST", reviews, review))["status"]["allowed"]

    await until(is_in_force)
    return f"{path}/{binding['metadata']['name']}"


async def served_port(installation, log, what):
    pattern = re.compile(rf'^\{{.*"event": "serving {what}".*\}}$', re.MULTILINE)
    return json.loads((await installation.until(lambda: pattern.search(log.read_text())))[0])["port"]


def opened(url, token=None, body=None, method=None, **headers):
    """The response, whatever its status."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        return build_opener(ProxyHandler({})).open(
            Request(url, data, headers, method=method), None, TIMEOUT_SECONDS
        )
    except HTTPError as error:
        return error


def called(url, token=None, body=None, method=None):
    with opened(url, token, body, method) as response:
        return response.status, json.load(response)
