"""What managed clusters add: admission plugins, webhooks, autoscalers and drains."""

import asyncio
import base64
import contextlib
import json
import ssl

import pytest
from aiohttp import web

from tests.rig.cluster import GPU
from tests.rig.installation import role
from tests.rig.native import VOLCANO, template

GPU_TAINT = {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}


@contextlib.asynccontextmanager
async def webhook(phalanx, answer, **settings):
    """A mutating webhook for the test's pods. `answer` gives a JSON patch."""
    asked = asyncio.Event()

    async def review(request):
        found = await request.json()
        asked.set()
        patch = base64.b64encode(json.dumps(await answer()).encode()).decode()
        response = {"uid": found["request"]["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        return web.json_response({key: found[key] for key in ("apiVersion", "kind")} | {"response": response})

    async def is_in_force():
        await phalanx.cluster.refuses_pods(phalanx.namespace)
        return asked.is_set()

    application, keys = web.Application(), phalanx.sandbox.folder.keys
    application.router.add_post("/", review)
    runner, tls = (
        web.AppRunner(application, handler_cancellation=True),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    authority = base64.b64encode((keys / "ca.crt").read_bytes()).decode()
    hook = {
        "name": "pods.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{runner.addresses[0][1]}/", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": phalanx.namespace}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    await phalanx.cluster.create(
        path, {"metadata": {"name": phalanx.namespace}, "webhooks": [hook | settings]}
    )
    try:
        await phalanx.until(is_in_force)
        yield
    finally:
        await runner.cleanup()


@pytest.mark.parametrize(
    ("tolerates", "wanted"), [(True, {"state": "running"}), (False, {"reason": "NoMatchingNodes"})]
)
async def test_a_gpu_job_tolerates_the_gpu_taint_and_a_cpu_job_does_not(phalanx, tolerates, wanted):
    phalanx.configure(jobs={"tolerateDevices": tolerates})
    await phalanx.cluster.add_node("n", cpu=8, gpus=8, spec=GPU_TAINT)
    await phalanx.start()

    await phalanx.submit("gpu", role(replicas=2, gpus=1))
    await phalanx.submit("cpu")

    await phalanx.job("gpu", **wanted)
    await phalanx.job("cpu", reason="NoMatchingNodes")


@pytest.mark.parametrize("replicas", [1, 2])
async def test_a_node_affinity_that_a_webhook_adds_is_followed(phalanx, replicas):
    async def add_affinity():
        term = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["ml"]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        return [{"op": "add", "path": "/spec/affinity", "value": {"nodeAffinity": required}}]

    await phalanx.cluster.add_node("tight", cpu=replicas)
    await phalanx.cluster.add_node("ours", cpu=64, labels={"team": "ml"})
    await phalanx.start()
    async with webhook(phalanx, add_affinity):
        await phalanx.submit("job", role(replicas=replicas))

        await phalanx.rows("pods", replicas, state="running", node="ours")


async def test_a_silent_webhook_that_may_be_ignored_delays_a_gang_and_does_not_block_it(phalanx):
    phalanx.configure(kubernetes={"requestTimeoutSeconds": 2})
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    async with webhook(phalanx, asyncio.Event().wait, failurePolicy="Ignore", timeoutSeconds=2):
        await phalanx.submit("job", role(replicas=2))

        await phalanx.job("job", state="running", attempt=1)


async def test_gangs_are_marked_for_autoscalers_unless_their_template_says_otherwise(phalanx, native):
    evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    own = {"metadata": {"annotations": {evictable: "true"}}, "spec": template()["spec"]}
    await phalanx.submit("job", role("plain"), {"name": "own", "template": own})
    await native.create(VOLCANO, "PodGroup", "group", spec={"minMember": 2})
    for name, group in (("native-0", "group"), ("native-1", "group"), ("lone", None)):
        await native.create("v1", "Pod", name, **template(group))
    await phalanx.rows("pods", 5, state="running")

    found = [pod["metadata"].get("annotations", {}) for pod in await phalanx.cluster.pods(phalanx.namespace)]

    assert [(each.get(evictable), each.get("karpenter.sh/do-not-disrupt")) for each in found] == [
        ("true", "true"),
        ("false", "true"),
        (None, None),
        ("false", "true"),
        ("false", "true"),
    ]


async def test_a_node_is_drained_without_force_and_its_job_runs_on_elsewhere(phalanx):
    await phalanx.cluster.add_node("drained", cpu=1)
    await phalanx.cluster.add_node("spare", cpu=8)
    await phalanx.start()
    await phalanx.submit("job")
    await phalanx.rows("pods", 1, state="running", node="drained")

    drain = await asyncio.create_subprocess_exec(
        phalanx.sandbox.bin / "kubectl", "--kubeconfig", phalanx.sandbox.kubeconfig, "drain", "drained"
    )

    assert await drain.wait() == 0
    await phalanx.rows("pods", 1, state="running", node="spare")
