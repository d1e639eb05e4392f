"""The roles, commands and files of MPI, JAX and Ray. `make frameworks` runs the programs themselves."""

import subprocess
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives import serialization as form

from phalanx.contract.launchers import mpi_secret_name, render_mpi_secret
from phalanx.contract.rendering import Launch, render_pod
from tests.contract.jobs import decoded, job, role, submitted, templated

DOMAIN = "train-j17.default.svc"


def launch_of(submit, attempt=1):
    return Launch(17, submit.key, attempt, submit.gang, submit.framework, "ours", "site")


def spec(submit, role_name, index=0):
    return render_pod(launch_of(submit), role_name, index, 99, "node-1", submit.templates[role_name])["spec"]


def main(*arguments):
    return spec(*arguments)["containers"][0]


def variables(*arguments):
    return {variable["name"]: variable["value"] for variable in main(*arguments)["env"]}


def files(submit):
    secret = render_mpi_secret(launch_of(submit), "uid")
    return {name: b64decode(text).decode() for name, text in secret["data"].items()}


def lone(framework, replicas=3, **fields):
    return submitted(role(replicas=replicas, command=["train"], **fields), framework=framework)


@pytest.mark.parametrize(
    ("framework", "name", "names"),
    [("mpi", "w", ["launcher", "w"]), ("ray", "w", ["head", "w"]), ("ray", "head", ["head", "worker"])],
)
def test_a_lone_role_becomes_a_lead_and_those_that_serve_it(framework, name, names):
    gang = lone(framework, name=name).gang

    assert [each.name for each in gang.roles] == names
    assert [(each.replicas, each.auxiliary) for each in gang.roles] == [(1, False), (2, True)]
    assert gang.min_available == 3


@pytest.mark.parametrize(
    ("framework", "lead", "daemon"), [("mpi", "launcher", "sshd -D"), ("ray", "head", "--block")]
)
def test_only_the_lead_runs_the_command(framework, lead, daemon):
    written = templated({"command": ["train"], "args": ["--fast"]}) | {"replicas": 2}
    submit = submitted(written, framework=framework)
    first, other = main(submit, lead), main(submit, "w")

    assert (first["command"][3:], first["args"]) == ([framework, "train"], ["--fast"])
    assert (other["command"][3:], "args" in other) == ([framework], False)
    assert daemon in other["command"][2]
    for _, _, script, *_ in (first["command"], other["command"]):
        assert "$$" not in script, "Kubernetes would read it as $"
        subprocess.run(["sh", "-n", "-c", script], check=True)


def test_a_worker_with_a_command_of_its_own_keeps_it():
    roles = role(name="head", command=["train"]), role(auxiliary=True, command=["serve"])

    assert main(submitted(*roles, framework="ray"), "w")["command"] == ["serve"]


@pytest.mark.parametrize(
    ("roles", "fields", "words"),
    [
        ([role(replicas=3, command=["x"])], {"framework": "mpi", "minAvailable": 2}, "all its pods at once"),
        ([role(replicas=3)], {"framework": "jax", "minAvailable": 2}, "all its pods at once"),
        ([role(replicas=2)], {"framework": "mpi"}, "roles[0].command: is required"),
        (
            [role(auxiliary=True), role(name="x", replicas=2, command=["x"])],
            {"framework": "ray"},
            "roles[1].replicas: must be 1",
        ),
    ],
)
def test_roles_that_cannot_work_are_refused(roles, fields, words):
    assert words in decoded({"submit": job(*roles, **fields)}).message


@pytest.mark.parametrize(
    ("requests", "slots"),
    [({}, 1), ({"cpu": "4500m"}, 4), ({"cpu": 16, "nvidia.com/gpu": 2}, 2), ({"nvidia.com/gpu": 0.5}, 1)],
)
def test_a_host_has_a_slot_for_each_gpu_or_else_each_core(requests, slots):
    hosts = ["localhost", f"w-0.{DOMAIN}", f"w-1.{DOMAIN}"]

    hostfile = files(lone("mpi", requests=requests))["hostfile"]

    assert hostfile.splitlines() == [f"{host} slots={slots}" for host in hosts]


def test_a_launcher_that_is_smaller_than_its_workers_runs_no_rank():
    roles = role(name="boss", command=["mpirun"]), role(auxiliary=True, requests={"cpu": 8})

    assert files(submitted(*roles, framework="mpi"))["hostfile"] == f"w-0.{DOMAIN} slots=8\n"


def test_each_attempt_has_a_key_of_its_own_that_only_its_pods_trust():
    submit = lone("mpi")
    first, second = files(submit), files(submit)
    key = form.load_ssh_private_key(first["key"].encode(), None)
    public = key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH).decode()

    assert (first["authorized_keys"], first["known_hosts"]) == (f"{public}\n", f"peer {public}\n")
    assert first["authorized_keys"] != second["authorized_keys"]
    assert mpi_secret_name(launch_of(submit, 1)) != mpi_secret_name(launch_of(submit, 2))


def test_every_pod_mounts_the_secret_which_goes_with_the_service():
    submit = lone("mpi")
    metadata = render_mpi_secret(launch_of(submit), "uid")["metadata"]

    assert metadata["ownerReferences"] == [
        {"apiVersion": "v1", "kind": "Service", "name": "train-j17", "uid": "uid"}
    ]
    for name in ("launcher", "w"):
        (volume,), (mount,) = spec(submit, name)["volumes"], main(submit, name)["volumeMounts"]
        assert (volume["secret"]["secretName"], volume["name"]) == (metadata["name"], mount["name"])
        assert variables(submit, name)["PHALANX_HOSTFILE"] == f"{mount['mountPath']}/hostfile"


def test_mpi_in_one_pod_needs_no_ssh():
    submit = lone("mpi", replicas=1)

    assert (main(submit, "w")["command"], mpi_secret_name(launch_of(submit))) == (["train"], None)
    assert "volumes" not in spec(submit, "w")


def test_ray_is_told_each_pods_size_and_waits_for_the_minimum():
    written = role(replicas=5, command=["train"], requests={"cpu": 6, "nvidia.com/gpu": 2})
    submit = submitted(written, framework="ray", minAvailable=3)

    assert variables(submit, "head")["RAY_ADDRESS"] == f"head-0.{DOMAIN}:6379"
    assert f"--address=head-0.{DOMAIN}:6379 --num-cpus=6 --num-gpus=2" in main(submit, "w")["command"][2]
    assert "ray.nodes()) < 3:" in main(submit, "head")["command"][2]


def test_jax_numbers_its_processes_across_roles_and_leaves_out_the_auxiliary():
    roles = role(name="board", auxiliary=True), role(name="a", replicas=2), role(name="b", replicas=3)
    submit = submitted(*roles, framework="jax")
    wanted = {
        "JAX_COORDINATOR_ADDRESS": f"a-0.{DOMAIN}:1234",
        "JAX_NUM_PROCESSES": "5",
        "JAX_PROCESS_ID": "3",
    }

    assert wanted.items() <= variables(submit, "b", 1).items()
    assert not wanted.keys() & variables(submit, "board").keys()
