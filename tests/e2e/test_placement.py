"""Where pods go on a live cluster, and what happens when Kubernetes will not have them."""

import asyncio

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import Refused
from phalanx.binder import dispatching, leasing
from phalanx.engine.state import patience
from tests.rig.desk import command
from tests.rig.installation import role


async def test_foreign_pods_take_room_but_have_no_job_and_no_queue(phalanx):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.cluster.add_pod(phalanx.namespace, "other", {"cpu": "5"}, nodeName="n")
    await phalanx.start()
    await phalanx.submit("job", role(cpu=4), priority=1000)

    await phalanx.job("job", state="pending", reason="TooLarge")
    await phalanx.rows("nodes", 1, name="n", resource="cpu", allocatable=8, used=0, foreign_used=5)
    await phalanx.rows("queues", 1, name="default", resource="cpu", used=0, pending=4)
    await phalanx.rows("jobs", 1)

    await phalanx.cluster.delete(f"/api/v1/namespaces/{phalanx.namespace}/pods/other")

    await phalanx.job("job", state="running")
    await phalanx.rows("nodes", 1, name="n", resource="cpu", used=4, foreign_used=0)


async def test_cordoned_tainted_and_unready_nodes_are_used_only_once_that_ends(phalanx):
    def ready(status):
        return {"status": {"conditions": [{"type": "Ready", "status": status}]}}

    cluster = phalanx.cluster
    await cluster.add_node("cordoned", cpu=1, spec={"unschedulable": True})
    await cluster.add_node("tainted", cpu=1, spec={"taints": [{"key": "a", "effect": "NoSchedule"}]})
    await cluster.add_node("unready", cpu=1)
    await cluster.patch("/api/v1/nodes/unready/status", ready("False"))
    await phalanx.start()
    await phalanx.submit("job", role(replicas=3), minAvailable=1)
    await phalanx.job("job", reason="NoMatchingNodes")

    await cluster.patch("/api/v1/nodes/cordoned", {"spec": {"unschedulable": False}})
    await phalanx.rows("pods", 1, node="cordoned", state="running")
    await cluster.patch("/api/v1/nodes/tainted", {"spec": {"taints": None}})
    await phalanx.rows("pods", 1, node="tainted", state="running")
    await phalanx.rows("pods", 2)
    await cluster.patch("/api/v1/nodes/unready/status", ready("True"))

    await phalanx.job("job", running=3)


async def test_a_refused_pod_fails_the_job_and_no_sibling_is_created(phalanx):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    bad = {"spec": {"containers": [{"name": "main", "image": "busybox", "imagePullPolicy": "Sometimes"}]}}
    await phalanx.submit("job", role("good", 3), {"name": "bad", "template": bad})
    await phalanx.command("submit", "homeless", namespace="no-such-namespace", roles=[role()])

    job = await phalanx.job("job", state="failed", reason="PodRefused")
    homeless = await phalanx.job("homeless", state="failed", reason="PodRefused")

    assert "imagePullPolicy" in job["message"]
    assert '"no-such-namespace" not found' in homeless["message"]
    assert await phalanx.cluster.pods(phalanx.namespace) == []
    await phalanx.rows("nodes", 1, resource="cpu", used=0)


async def test_a_denied_right_fails_a_job_only_if_the_denial_lasts(phalanx, monkeypatch):
    create, denied = pods.create_pod, []

    async def as_while_starting(client, pod, **options):
        denied.append(name := pod["metadata"]["labels"]["phalanx/job"])
        if name == "never" or len(denied) < 2:
            raise Refused(403, b'{"message": "pods is forbidden: User \\"us\\" cannot create resource"}')
        return await create(client, pod, **options)

    monkeypatch.setattr(pods, "create_pod", as_while_starting)
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await phalanx.submit("soon")
    await phalanx.job("soon", state="running", attempt=1)

    await phalanx.submit("never")

    await phalanx.job("never", state="failed", reason="PodRefused")


async def test_a_refusal_never_quotes_an_environment_value(phalanx):
    admission, name = "/apis/admissionregistration.k8s.io/v1", phalanx.prefix
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = {
        "expression": "false",
        "messageExpression": "'saw ' + object.spec.containers[0].env.filter(e, e.name == 'TOKEN')[0].value",
    }
    only_ours = {"matchLabels": {"kubernetes.io/metadata.name": phalanx.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": only_ours},
        "validations": [check],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    await phalanx.cluster.create(
        f"{admission}/validatingadmissionpolicies", {"metadata": {"name": name}, "spec": policy}
    )
    await phalanx.cluster.create(
        f"{admission}/validatingadmissionpolicybindings", {"metadata": {"name": name}, "spec": binding}
    )
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await phalanx.until(lambda: phalanx.cluster.refuses_pods(phalanx.namespace))

    await phalanx.submit("job", role(env=[{"name": "TOKEN", "value": "hunter2-secret"}]))

    assert "saw ***" in (await phalanx.job("job", state="failed"))["message"]
    assert "hunter2" not in str([await phalanx.published(), await phalanx.sql("SELECT * FROM pods")])


async def test_a_full_quota_requeues_the_gang_and_leaves_no_sibling(phalanx):
    quotas = f"/api/v1/namespaces/{phalanx.namespace}/resourcequotas"
    await phalanx.cluster.create(quotas, {"metadata": {"name": "q"}, "spec": {"hard": {"requests.cpu": "2"}}})
    await phalanx.cluster.add_node("n", cpu=8)
    phalanx.configure(jobs={"backoffSeconds": 3})
    await phalanx.start()
    await phalanx.submit("job", role(replicas=4))

    job = await phalanx.job("job", state="pending", reason="ResourceQuota")
    await phalanx.pods("job", 0)
    await phalanx.cluster.delete(f"{quotas}/q")

    assert "exceeded quota: its 4 pods need 4 of cpu, and 2 is left" in job["message"]
    await phalanx.job("job", state="running", running=4)


async def test_an_elastic_job_keeps_what_its_quota_allows(phalanx):
    quota = {"metadata": {"name": "q"}, "spec": {"hard": {"requests.cpu": "3"}}}
    await phalanx.cluster.create(f"/api/v1/namespaces/{phalanx.namespace}/resourcequotas", quota)
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await phalanx.submit("job", role(replicas=6), minAvailable=2)

    await phalanx.job("job", state="running", running=3, reason="ResourceQuota", attempt=1)


async def test_a_pod_that_admission_makes_larger_is_planned_again(phalanx):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "4Gi"}}]}
    await phalanx.cluster.create(
        f"/api/v1/namespaces/{phalanx.namespace}/limitranges", {"metadata": {"name": "l"}, "spec": limits}
    )
    await phalanx.cluster.add_node("a", cpu=2, memory="5Gi")
    await phalanx.cluster.add_node("b", cpu=8, memory="5Gi")
    await phalanx.start()
    await phalanx.submit("job", role(replicas=2))

    job = await phalanx.job("job", state="running", running=2)

    assert job["attempt"] == 1
    assert {pod["spec"]["nodeName"] for pod in await phalanx.pods("job", 2)} == {"a", "b"}
    await phalanx.rows("nodes", 2, resource="memory", used=4 * 2**30)


async def test_a_deleted_pod_is_replaced_and_spends_no_retry(phalanx):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await phalanx.submit("job", role(replicas=3))
    await phalanx.job("job", running=3)
    victim = (await phalanx.pods("job", 3))[0]["metadata"]["name"]

    await phalanx.cluster.delete(f"/api/v1/namespaces/{phalanx.namespace}/pods/{victim}")

    await phalanx.rows("pods", 1, name=victim, state="failed", reason="PodLost")
    await phalanx.job("job", state="running", running=3, attempt=1)
    assert (await phalanx.history("job"))[-3:] == ["podLost", "repairing", "repaired"]


async def test_a_gang_that_cannot_be_repaired_is_released(phalanx):
    phalanx.configure(scheduling={"repairSeconds": 1})
    await phalanx.cluster.add_node("a", cpu=1)
    await phalanx.cluster.add_node("b", cpu=1)
    await phalanx.start()
    await phalanx.submit("job", role(replicas=2))
    await phalanx.job("job", running=2)

    await phalanx.cluster.delete("/api/v1/nodes/b")

    await phalanx.rows("job_events", 1, type="requeued", reason="RepairTimeout")
    await phalanx.pods("job", 0)
    await phalanx.cluster.add_node("c", cpu=1)
    await phalanx.job("job", state="running", running=2, attempt=2)


async def test_a_binder_with_a_backlog_reads_few_more_jobs_than_it_can_serve(phalanx, monkeypatch):
    read = []
    monkeypatch.setattr(
        dispatching, "lease", lambda job, *rest, **more: read.append(job) or leasing.lease(job, *rest, **more)
    )
    phalanx.configure(kubernetes={"concurrency": 8})
    await phalanx.cluster.add_node("n", cpu=300, pods=300)
    await phalanx.start("intake", "scheduler", "observer")
    for n in range(30):
        await phalanx.submit(f"job-{n}", role(replicas=8))
    await phalanx.rows("jobs", 30, state="starting")

    await phalanx.start("binder")

    await phalanx.rows("jobs", 30, state="running")
    # Once to claim its pods and once to record them, and again where a claim had room for only a part.
    assert len(read) < 4 * 30


async def test_why_names_the_pool_where_there_are_several(phalanx):
    pools = [{"name": name, "nodeSelector": {"pool": name}} for name in ("small", "large")]
    phalanx.configure(pools=pools)
    for name, cpu in (("small", 1), ("large", 64)):
        await phalanx.cluster.add_node(name, cpu=cpu, labels={"pool": name})
    await phalanx.start()
    await phalanx.submit("j", role(cpu=8))
    await phalanx.job("j", reason="TooLarge")

    said = await asyncio.to_thread(command, "why", "j", "--config", str(phalanx.config), "-o", "json")

    assert 'in the pool "small"' in said.json["message"]


async def test_a_gang_whose_search_is_postponed_starts_once_that_is_made(phalanx, monkeypatch):
    """Only a step back finds the one placement: the first role on the larger host."""
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    for name, cpu in (("small", 2), ("large", 3)):
        await phalanx.cluster.add_node(name, cpu=cpu)
    await phalanx.start()
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"phalanx/role": "b"}}}
    main = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    first = {"name": "a", "replicas": 3, "template": {"spec": {"containers": [main], "affinity": apart}}}

    await phalanx.submit("rivals", first, role("b", replicas=2, cpu=1))

    await phalanx.rows("pods", 3, role="a", node="large", state="running")
