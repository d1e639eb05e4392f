import pytest

from phalanx.config.settings import Allowances, IntakeTopic, JobSettings, QueueRules, Settings
from phalanx.contract.guards import check_priority, check_submit, check_topic
from phalanx.contract.senders import Sender
from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.queues import Queue, QueueTree
from tests.contract.jobs import role, submitted, templated

QUEUES = QueueTree([Queue("org"), Queue("vision", parent="org")])
HOST_PATH = [{"name": "root", "hostPath": {"path": "/"}}]
HOST_PROCESS = {"windowsOptions": {"hostProcess": True}}
PRIVILEGED = {"securityContext": {"privileged": True}}


def checked(*roles, rules=None, jobs=None, topic=None, **fields):
    """`rules` are those of the queue `vision`."""
    settings = Settings(queue_rules={"vision": rules or QueueRules()}, jobs=jobs or JobSettings())
    return check_submit(submitted(*roles, **({"queue": "vision"} | fields)), settings, QUEUES, Sender(topic))


def refusal(*roles, **fields):
    with pytest.raises(InvalidInput) as caught:
        checked(*roles, **fields)
    return caught.value


def adding(*capabilities):
    return {"securityContext": {"capabilities": {"add": list(capabilities), "drop": ["ALL"]}}}


@pytest.mark.parametrize(
    ("risky", "field", "allowance"),
    [
        (templated(nodeName="n"), "nodeName", {"node_name": True}),
        (templated(priorityClassName="system-x"), "priorityClassName", {"system_priority_classes": True}),
        (templated(hostNetwork=True), "hostNetwork", {"host_namespaces": True}),
        (templated(hostPID=True), "hostPID", {"host_namespaces": True}),
        (templated(hostIPC=True), "hostIPC", {"host_namespaces": True}),
        (templated(volumes=HOST_PATH), "hostPath", {"host_path": True}),
        (role(volumes=HOST_PATH), "hostPath", {"host_path": True}),
        (templated(serviceAccountName="ci"), "serviceAccountName", {"service_accounts": ("ci",)}),
        (templated(serviceAccount="ci"), "serviceAccount", {"service_accounts": ("ci",)}),
        (templated(PRIVILEGED), "privileged", {"privileged": True}),
        (templated(initContainers=[role() | PRIVILEGED]), "privileged", {"privileged": True}),
        (templated(securityContext=HOST_PROCESS), "hostProcess", {"privileged": True}),
        (templated({"securityContext": HOST_PROCESS}), "hostProcess", {"privileged": True}),
        (templated(adding("cap_ipc_lock")), "capabilities.add", {"capabilities": ("IPC_LOCK",)}),
        (templated(initContainers=[role() | adding("ALL")]), "capabilities.add", {"capabilities": ("ALL",)}),
    ],
)
def test_a_risky_pod_is_refused_unless_its_own_queue_allows_it(risky, field, allowance):
    rules = QueueRules(allow=Allowances(**allowance))
    error = refusal(role(name="harmless"), risky, rules=rules, queue="default")
    assert error.reason == "Forbidden"
    assert error.field.startswith("roles[1].") and error.field.endswith(field)
    assert checked(risky, rules=rules).queue == "vision"


def test_an_allow_list_admits_only_its_entries():
    rules = QueueRules(allow=Allowances(capabilities=("IPC_LOCK",), service_accounts=("ci",)))
    assert '"SYS_ADMIN"' in refusal(templated(adding("IPC_LOCK", "SYS_ADMIN")), rules=rules).cause
    assert '"ALL"' in refusal(templated(adding("ALL")), rules=rules).cause
    assert '"admin"' in refusal(templated(serviceAccountName="admin"), rules=rules).cause


def test_harmless_values_of_guarded_fields_pass():
    harmless = templated(adding(), hostNetwork=False, serviceAccountName="default", priorityClassName="high")
    assert checked(harmless) == submitted(harmless, queue="vision")


def test_ephemeral_containers_are_guarded_and_then_refused():
    assert refusal(templated(ephemeralContainers=[role() | PRIVILEGED])).field.endswith("privileged")
    assert refusal(templated(ephemeralContainers=[role()])).field.endswith("ephemeralContainers")


def test_a_job_needs_a_leaf_queue():
    misspelt, parent = refusal(queue="vison"), refusal(queue="org")
    assert misspelt.reason == parent.reason == "UnknownQueue"
    assert 'did you mean "vision"?' in misspelt.cause
    assert "choose from vision" in parent.cause


@pytest.mark.parametrize("namespace", ["kube-system", "kube-public", "kube-node-lease"])
def test_a_system_namespace_needs_the_queues_consent(namespace):
    assert namespace in refusal(namespace=namespace, jobs=JobSettings(namespaces=(namespace,))).cause
    assert checked(namespace=namespace, rules=QueueRules(allow=Allowances(system_namespaces=True)))


@pytest.mark.parametrize(
    "tie",
    [
        {"jobs": JobSettings(namespaces=("ml",))},
        {"rules": QueueRules(namespaces=("ml",))},
        {"topic": IntakeTopic("team", namespaces=("ml",))},
    ],
)
def test_namespaces_can_be_tied_down(tie):
    assert checked(namespace="ml", **tie).key.namespace == "ml"
    assert refusal(namespace="web", **tie).field == "namespace"


def test_a_queue_tied_to_no_namespace_takes_nothing():
    assert refusal(rules=QueueRules(namespaces=())).field == "namespace"


def test_a_topic_reaches_only_its_queues():
    topic = IntakeTopic("team", queues=("vision",))
    assert checked(topic=topic).queue == "vision"
    assert refusal(topic=topic, queue="default").field == "queue"
    check_topic(Sender(topic), "ml", None)
    with pytest.raises(InvalidInput, match='not allowed by the topic "team"'):
        check_topic(Sender(topic), "ml", "default")


def test_priority_is_capped_on_submit_and_afterwards():
    rules = QueueRules(max_priority=0)
    assert checked(priority=0, rules=rules).priority == 0
    assert refusal(priority=1, rules=rules).field == "priority"
    with pytest.raises(InvalidInput, match="maxPriority"):
        check_priority(1, "vision", Settings(queue_rules={"vision": rules}))


def test_the_queues_time_limit_is_a_cap_and_a_default():
    rules = QueueRules(max_time_limit_seconds=60)
    assert checked(timeLimitSeconds=59, rules=rules).time_limit_seconds == 59
    assert refusal(timeLimitSeconds=61, rules=rules).field == "timeLimitSeconds"
    assert checked(rules=rules).time_limit_seconds == 60
    assert checked(rules=rules).fingerprint == checked().fingerprint


def test_a_pytorch_gang_is_refused_where_its_pods_would_have_no_names():
    jobs = JobSettings(headless_service=False)
    assert refusal(role(replicas=2), framework="pytorch", jobs=jobs).field == "framework"
    assert checked(framework="pytorch", jobs=jobs).framework == "pytorch"
