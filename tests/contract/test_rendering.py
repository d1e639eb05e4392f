import copy

from phalanx.adapters.kubernetes.client import connect
from phalanx.config.settings import KubernetesSettings
from phalanx.contract.rendering import Launch, render_pod, render_service
from phalanx.contract.variables import MAX_LISTED_PEERS
from phalanx.formats.kubernetes.pods import pod_shape
from tests.contract.jobs import FULL_JOB, role, submitted, templated

MASTER = "master-0.train-j17.default.svc"


def launch_of(submit, job_id=17, service=True):
    return Launch(job_id, submit.key, 2, submit.gang, submit.framework, "ours", "site", service)


def pod(submit, role_name="w", index=0, **launch):
    return render_pod(
        launch_of(submit, **launch), role_name, index, 99, "node-1", submit.templates[role_name]
    )


def variables(*arguments, **launch):
    env = pod(*arguments, **launch)["spec"]["containers"][0]["env"]
    found = {variable["name"]: variable.get("value") for variable in env}
    assert len(found) == len(env)
    return found


def test_our_identity_wins_over_the_templates():
    metadata = {
        "name": "mine",
        "generateName": "mine-",
        "namespace": "kube-system",
        "labels": {"app": "x", "phalanx/job-id": "1", "phalanx/index": "5"},
        "annotations": {"note": "x", "phalanx/placement": "1"},
    }
    made = pod(submitted(templated(metadata=metadata, schedulerName="theirs")))
    ours = {"phalanx/job": "train", "phalanx/job-id": "17", "phalanx/role": "w", "phalanx/index": "0"}
    assert made["metadata"] == {
        "name": "train-w-0-99",
        "namespace": "default",
        "labels": {"app": "x"} | ours,
        "annotations": {
            "note": "x",
            "phalanx/placement": "99",
            "phalanx/instance": "site",
            "phalanx/attempt": "2",
        },
    }
    assert (made["spec"]["schedulerName"], made["spec"]["nodeName"]) == ("ours", "node-1")


def test_rendering_leaves_the_shared_template_alone():
    volume = {"name": "v", "ephemeral": {"volumeClaimTemplate": {"metadata": {"annotations": {"a": "b"}}}}}
    submit = submitted(
        templated({"env": [{"name": "A"}]}, volumes=[volume], hostNetwork=True) | {"replicas": 2}
    )
    before = copy.deepcopy(submit.templates)
    spec = pod(submit)["spec"]
    assert submit.templates == before
    assert spec["dnsPolicy"] == "ClusterFirstWithHostNet"
    annotations = spec["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["metadata"]["annotations"]
    assert annotations == {"a": "b", "volume.kubernetes.io/selected-node": "node-1"}


def test_peers_are_the_names_that_the_service_gives():
    submit = submitted(role(name="a" * 63), role(name="a" * 62 + "b"), role(replicas=2))
    service = render_service(launch_of(submit))
    pods = [pod(submit, each.name, index) for each in submit.gang.roles for index in range(each.replicas)]
    hosts = [f"{each['spec']['hostname']}.{each['spec']['subdomain']}.default.svc" for each in pods]
    assert variables(submit)["PHALANX_PEERS"].split(",") == hosts
    assert len(set(hosts)) == 4
    assert service["spec"]["publishNotReadyAddresses"]
    for each in pods:
        assert each["spec"]["subdomain"] == service["metadata"]["name"]
        assert service["spec"]["selector"].items() <= each["metadata"]["labels"].items()


def test_a_lone_pod_or_a_flag_means_no_service():
    assert render_service(launch_of(submitted())) is None
    assert variables(submitted(framework="pytorch"))["MASTER_ADDR"] == "localhost"
    gang = submitted(role(replicas=2))
    assert render_service(launch_of(gang, service=False)) is None
    assert "subdomain" not in pod(gang, service=False)["spec"]
    assert "PHALANX_PEERS" not in variables(gang, service=False)


def test_a_huge_gang_gets_a_rule_in_place_of_a_list_of_peers():
    assert variables(submitted(role(replicas=MAX_LISTED_PEERS + 1)), "w", 3) == {
        "PHALANX_JOB": "train",
        "PHALANX_JOB_ID": "17",
        "PHALANX_ROLE": "w",
        "PHALANX_INDEX": "3",
        "PHALANX_ATTEMPT": "2",
        "PHALANX_ROLES": "w=129",
        "PHALANX_DOMAIN": "train-j17.default.svc",
    }


def test_a_users_variable_wins_and_may_refer_to_ours():
    own = role(replicas=2, env={"MASTER_PORT": 1234, "PHALANX_ROLE": "mine", "SHARD": "$(PHALANX_INDEX)"})
    found = variables(submitted(own, framework="pytorch"))
    assert (found["PHALANX_ROLE"], found["MASTER_PORT"], found["PET_MASTER_PORT"]) == ("mine", "1234", "1234")
    assert list(found).index("PHALANX_INDEX") < list(found).index("SHARD")


def test_a_fixed_pytorch_gang_is_ranked_across_the_roles_that_train():
    workers = role(replicas=3, requests={"nvidia.com/gpu": 8})
    submit = submitted(role(name="board", auxiliary=True), role(name="master"), workers, framework="pytorch")
    assert {name: value for name, value in variables(submit, "w", 1).items() if name.startswith("PET_")} == {
        "PET_NNODES": "4",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "8",
        "PET_MASTER_ADDR": MASTER,
        "PET_MASTER_PORT": "29500",
    }
    assert variables(submit, "master")["PET_NPROC_PER_NODE"] == "1"
    assert "MASTER_ADDR" not in variables(submit, "board")


def test_an_elastic_pytorch_gang_meets_at_its_first_pod():
    submit = submitted(role(name="master"), role(replicas=3), minAvailable=2, framework="pytorch")
    host, worker = variables(submit, "master"), variables(submit, "w")
    assert (worker["PET_NNODES"], worker["PET_RDZV_ENDPOINT"]) == ("2:4", f"{MASTER}:29500")
    assert (host["PET_RDZV_CONF"], worker["PET_RDZV_CONF"]) == ("is_host=1", "is_host=0")
    assert "PET_NODE_RANK" not in worker
    assert host["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] == worker["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] == "1"


async def test_the_api_server_takes_what_is_rendered_and_it_keeps_its_shape(sandbox):
    longest = submitted(role(name="9" + "-" * 61 + "9", replicas=100_000), name="9" + "-" * 61 + "9")
    sidecar = role(restartPolicy="Always", resources={"limits": {"cpu": "100u", "memory": "1500m"}})
    defaulted = templated(
        {"ports": [{"containerPort": 80}]},
        hostNetwork=True,
        initContainers=[sidecar],
        resources={"limits": {"cpu": 4, "memory": "1Gi"}},
    )
    checks = {"dryRun": "All", "fieldValidation": "Strict"}
    async with connect(KubernetesSettings(kubeconfig=str(sandbox.kubeconfig))) as kubernetes:
        for submit in (submitted(**FULL_JOB), longest, submitted(defaulted | {"replicas": 2})):
            service = render_service(launch_of(submit, job_id=2**63 - 1))
            await kubernetes.request("POST", "/api/v1/namespaces/default/services", service, checks)
            for each in submit.gang.roles:
                sent = pod(submit, each.name, each.replicas - 1, job_id=2**63 - 1)
                admitted = await kubernetes.request("POST", "/api/v1/namespaces/default/pods", sent, checks)
                assert pod_shape(admitted["spec"], pod_name="admitted") == each.shape
