import subprocess
import sys

import pytest

from phalanx.config.settings import Limits
from phalanx.contract.submits import parse_submit, submit_json
from phalanx.formats.files.documents import parse_document
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import OnFailure, Topology
from tests.contract.jobs import FULL_JOB, decoded, job, role, submitted, templated

GPU = "nvidia.com/gpu"
MANY_DEVICES = {f"example.com/{number}": 1 for number in range(64)}


def test_a_bare_job_gets_the_defaults():
    submit = submitted()
    assert (submit.key.namespace, submit.queue, submit.priority) == ("default", "default", 0)
    assert (submit.time_limit_seconds, submit.start_timeout_seconds, submit.retries) == (None, 900, 0)
    assert (submit.gang.replicas, submit.gang.preemptible, submit.gang.may_preempt) == (1, True, True)
    container = {"name": "main", "image": "busybox"}
    assert submit.templates == {"w": {"spec": {"restartPolicy": "Never", "containers": [container]}}}


def test_every_field_arrives():
    submit = parse_submit(FULL_JOB, Limits())
    launcher, worker = submit.gang.roles
    assert (submit.key.run_id, submit.queue, submit.priority) == ("2030-01-31", "vision", -3)
    assert (submit.time_limit_seconds, submit.start_timeout_seconds, submit.retries) == (3600, 60, 2)
    assert (submit.owner, submit.labels, submit.framework) == (
        FULL_JOB["user"],
        FULL_JOB["labels"],
        "pytorch",
    )
    assert (submit.depends_on, submit.held) == (("download", "prepare"), True)
    assert (submit.gang.min_available, submit.gang.preemptible, submit.gang.may_preempt) == (5, False, False)
    assert submit.gang.topology == Topology("zone", ("rack", "row"))
    assert (launcher.auxiliary, launcher.grace_seconds, launcher.labels) == (True, 5, (("app", "x"),))
    assert (worker.on_failure, worker.grace_seconds) == (OnFailure.REPLACE, 30)
    assert dict(worker.shape.requests) == {"cpu": 4000, "memory": 2**34, GPU: 1, "pods": 1}


def test_the_short_form_gives_limits_only_where_kubernetes_demands_them():
    requests = {"cpu": "1", GPU: "2", "hugepages-2Mi": "4Mi"}
    [container] = submitted(role(requests=requests)).templates["w"]["spec"]["containers"]
    assert container["resources"] == {"requests": requests, "limits": {GPU: "2", "hugepages-2Mi": "4Mi"}}


@pytest.mark.parametrize(("of_job", "of_role", "minimum"), [(0, 0, 6), (0, 2, 6), (4, 2, 4), (1, 3, 3)])
def test_the_minimum_defaults_to_all_and_covers_the_roles(of_job, of_role, minimum):
    roles = role(replicas=3, minAvailable=of_role), role(name="b", replicas=3)
    assert submitted(*roles, minAvailable=of_job).gang.min_available == minimum


def test_an_elastic_pytorch_gang_always_has_its_rendezvous_host():
    roles = role(name="board", auxiliary=True), role(name="master"), role(replicas=4)
    gang = submitted(*roles, minAvailable=3, framework="pytorch").gang
    assert [each.min_available for each in gang.roles] == [0, 1, 0]


def test_jobs_that_ask_for_the_same_share_a_gang():
    assert submitted(role(command=["a"])).gang is submitted(role(command=["b"]), name="other").gang


def test_spelling_does_not_change_the_fingerprint():
    short = role(requests={"cpu": 0.5, "memory": "0.5Gi"}, env={"B": 2, "A": "1"})
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    full = templated({"env": env, "resources": {"requests": {"memory": "512Mi", "cpu": "500m"}}})
    defaults = {"queue": "default", "min_available": "1", "startTimeoutSeconds": 900, "topology": {}}
    assert submitted(short).fingerprint == submitted(full, **defaults).fingerprint


def test_every_field_changes_the_fingerprint():
    launcher, worker = FULL_JOB["roles"]
    others = [FULL_JOB | {name: None} for name in FULL_JOB.keys() - {"name", "namespace", "roles"}]
    for name in worker.keys() - {"name", "image", "replicas"}:
        others.append(FULL_JOB | {"roles": [launcher, worker | {name: None}]})
    for change in ({"name": "b"}, {"image": "b"}, {"replicas": 7}, {"minAvailable": 2}):
        others.append(FULL_JOB | {"roles": [launcher, worker | change]})
    jobs = [FULL_JOB, FULL_JOB | {"roles": [launcher | {"auxiliary": False}, worker]}, *others]
    assert len({parse_submit(each, Limits()).fingerprint for each in jobs}) == len(jobs)


def test_webhooks_are_a_set_of_names_and_never_urls():
    assert submitted(notify=["b", "a", "b"]).fingerprint == submitted(notify=["a", "b"]).fingerprint
    assert submitted(notify=["a"]).fingerprint != submitted(notify=[]).fingerprint == submitted().fingerprint
    with pytest.raises(
        InvalidInput, match=r"notify\[0\]: is a URL; write the name of a webhook from the config$"
    ):
        parse_submit(FULL_JOB | {"notify": ["https://chat.example/private"]}, Limits())


def test_a_stored_fingerprint_stays_valid():
    assert submitted().fingerprint.hex().startswith("1f2b5d2d29f58d3b")


def test_a_job_file_keeps_its_text_as_written_all_the_way_through_kafka():
    text = """
        name: train
        runId: 20300131
        labels: {version: 1.10, country: no}
        roles: [{name: w, image: busybox, command: [sleep, 30], requests: {cpu: 1.10}, env: {RATE: 1e-3}}]
    """
    document = parse_document(text, "job.yaml")
    submit = parse_submit(document, Limits())
    [container] = submit.templates["w"]["spec"]["containers"]
    assert (submit.key.run_id, submit.labels) == ("20300131", {"version": "1.10", "country": "no"})
    assert (container["command"], container["env"]) == (["sleep", "30"], [{"name": "RATE", "value": "1e-3"}])
    assert decoded({"submit": submit_json(document, Limits())}).action == submit


def test_a_simulated_job_needs_no_image():
    document = job({"name": "w", "requests": {"gpu": 1}})
    assert parse_submit(document, Limits(), image_required=False).gang.roles[0].shape.requests[0] == (
        "gpu",
        1,
    )
    with pytest.raises(InvalidInput, match=r"^jobs\[2\]\.roles\[0\]\.image: is required"):
        parse_submit(document, Limits(), "jobs[2]")


def test_reading_a_job_file_does_not_load_protobuf():
    code = "import sys, phalanx.contract.submits; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"roles": [role()]}, "name: is required"),
        (job(name="a" * 64), "name: "),
        (job(name="train\n"), "name: "),
        (job(namespace="a/b"), "namespace: "),
        (job(runId="a b"), "runId: "),
        (job(priority=2**31), "priority: is 2147483648"),
        (job(priority=1.5), "priority: must be a whole number, not a fraction"),
        (job(priority=True), "priority: must be a whole number"),
        (job(timeLimitSeconds="1h"), "timeLimitSeconds: must be a whole number"),
        (job(retries=-1), "retries: is -1"),
        (job(preemptible="no"), "preemptible: must be true or false"),
        (job(user="u" * 254), "user: has 254 characters"),
        (job(labels={"a b": "c"}), 'labels: "a b" is not a valid key'),
        (job(labels={"a": "b c"}), "labels.a: "),
        (job(framework="tf"), 'framework: "tf" is not one of pytorch'),
        (job(preemptionPolicy="never"), "preemptionPolicy: "),
        (job(topology={"preferred": "rack"}), "topology.preferred: must be a list"),
        (job(topology={"require": "rack"}), "topology.require: "),
        (job(dependsOn=["a", "train"]), "dependsOn[1]: "),
        (job(deviceTypes=["h100"]), "deviceTypes: is given, but no role asks for a device"),
        (job(deviceTypes=["h 100"]), "deviceTypes[0]: "),
        (job(role(requests={f"{GPU}@h100": 1})), f"roles[0].requests.{GPU}@h100: names a device type"),
        (job(roles=[]), "roles: needs at least one"),
        (job(role(auxiliary=True)), "roles: are all auxiliary"),
        (job(role(requests=MANY_DEVICES | {"cpu": 1})), "roles[0].requests: names 65 resources"),
        (job(role(requests=MANY_DEVICES), role(name="b", requests={"cpu": 1})), "roles: names 65 resources"),
        (job(role(), role()), "roles[1].name: two roles"),
    ],
)
def test_a_mistake_in_a_job_names_its_field(document, message):
    assert decoded({"submit": document}).message.startswith(f"submit.{message}")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (role(replicas=0), ".replicas: is 0"),
        (role(minAvailable=2), ".minAvailable: is 2"),
        (role(onFailure="retry"), ".onFailure: "),
        (role(command="sleep 30"), ".command: must be a list"),
        (role(requests={"gpu": 1}), f'.requests.gpu: is not a resource; did you mean "{GPU}"?'),
        (role(requests={"storage": "1Gi"}), ".requests.storage: is not a resource"),
        (role(requests={"pods": 1}), ".requests.pods: "),
        (role(requests={"cpu": [1]}), ".requests.cpu: must be a number or text"),
        (role(requests={"memory": "1Pi"}, replicas=9999), ": its replicas together ask for more memory"),
        (role(tolerations=[{"operator": "Is"}]), ".tolerations[0].operator: "),
        (role(volumes=[{}]), ".volumes[0].name: is required"),
        (role(env=[{"name": "A", "value": 1}]), ".env[0].value: must be text"),
        (templated() | {"requests": {"cpu": 1}}, ".requests: belongs to the short form"),
        (templated(metadata={"finalizers": ["a"]}), ".template.metadata.finalizers: "),
        (templated(restartPolicy="Always"), ".template.spec.restartPolicy: is Always"),
        (templated(containers=[]), ".template.spec.containers: needs"),
        (templated(schedulingGates=[{"name": "a"}]), ".template.spec.schedulingGates: "),
        (templated(node_selector={}), ".template.spec.node_selector: "),
        (templated(initContainers=[role(name="main")]), ".template.spec.initContainers[0].name: two"),
    ],
)
def test_a_mistake_in_a_role_names_its_field(wrong, message):
    assert decoded({"submit": job(wrong)}).message.startswith(f"submit.roles[0]{message}")


@pytest.mark.parametrize(
    ("container", "message"),
    [
        ({"image": None}, "image: is required"),
        ({"restartPolicy": "Always"}, "restartPolicy: is Always"),
        ({"requests": {}}, "containers[0].requests: is at the wrong level"),
        ({"resource": {}}, 'did you mean "resources"?'),
        ({"resources": {"request": {}}}, 'did you mean "requests"?'),
        ({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}, "requests.cpu: 2 is above its limit"),
        ({"resources": {"requests": {GPU: 2}}}, f"limits.{GPU}: must equal the request"),
        ({"resources": {"limits": {"example.com/fpga": "500m"}}}, "fraction"),
        ({"resources": {"limits": {GPU: "1500m"}}}, "more than one GPU and not whole"),
        ({"securityContext": {"privileged": "true"}}, "privileged: must be true or false"),
    ],
)
def test_a_mistake_in_a_container_is_refused_before_the_job_waits(container, message):
    assert message in decoded({"submit": job(templated(container))}).message


def test_a_job_that_depends_on_itself_is_refused_as_a_cycle():
    assert decoded({"submit": job(dependsOn=["train"])}).reason == "DependencyCycle"


def test_a_field_of_a_newer_kubernetes_passes_through():
    assert submitted(templated(quantumClass="x")).templates["w"]["spec"]["quantumClass"] == "x"
