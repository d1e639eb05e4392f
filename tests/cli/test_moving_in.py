"""Slurm's scripts and histories, Volcano's jobs, and the slips that come with them. No server is needed."""

import pytest
import yaml

from tests.rig.desk import command

TRAIN = """#!/bin/bash
#SBATCH --job-name=Train_BERT
#SBATCH -N 2 --ntasks-per-node=4   # one for each GPU
#SBATCH --gres=gpu:a100:4
#SBATCH -c 8
#SBATCH --mem=64G
#SBATCH --time=1-12:00
#SBATCH -p vision
#SBATCH --signal=B:USR1@300
#SBATCH --mail-type=END
srun python train.py
#SBATCH --hold
"""
HISTORY = """JobID|User|Account|Submit|Start|End|Timelimit|AllocTRES|NodeList
7_0|a|bio|2030-03-02T08:00:00|2030-03-02T08:10:00|2030-03-02T09:10:00|02:00:00|cpu=4,gres/gpu=1,node=1|g1
7_0.batch|||2030-03-02T08:10:00|2030-03-02T08:10:00|2030-03-02T09:10:00||cpu=4,gres/gpu=1,node=1|g1
8|b|ml|2030-03-02T08:05:00|2030-03-02T09:10:00|2030-03-03T10:10:00|2-00:00:00|cpu=8,gres/gpu=2,node=2|g[1-2]
9_[0-9%2]|a|bio|2030-03-02T09:00:00|Unknown|Unknown|02:00:00||None assigned
"""
VOLCANO = """
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: solve, namespace: lab}
spec:
  queue: physics
  ttlSecondsAfterFinished: 60
  plugins: {ssh: [], mpi: []}
  policies: [{event: PodEvicted, action: AbortJob}]
  tasks:
    - name: launcher
      policies: [{event: TaskCompleted, action: CompleteJob}]
      template: {spec: {containers: [{name: main, image: mpi, command: [mpirun, solve]}]}}
    - {name: worker, replicas: 4, template: {spec: {containers: [{name: main, image: mpi}]}}}
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="job.sbatch"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def converted(path):
    result = command("convert", path, "--image", "i")
    assert result.code == 0, result.err
    return yaml.safe_load(result.out), result.err


def test_a_script_becomes_a_pod_for_each_node_and_what_is_left_out_is_named(saved):
    job, notes = converted(saved(TRAIN))

    (node,) = job.pop("roles")
    assert job == {
        "name": "train-bert",
        "queue": "vision",
        "timeLimitSeconds": 36 * 3600,
        "warnSeconds": 300,
        "deviceTypes": ["a100"],
    }
    assert (node["replicas"], node["requests"]) == (2, {"cpu": 32, "nvidia.com/gpu": 4, "memory": "64Gi"})
    assert "line 10: --mail-type=END has no equal" in notes
    assert "line 12: comes after the first command" in notes


def test_what_convert_prints_is_what_submit_sends(saved):
    job, _ = converted(saved("\N{BYTE ORDER MARK}" + TRAIN.replace("\n", "\r\n")))

    direct = command("submit", saved(TRAIN), "--image", "i", "--dry-run", "-o", "json").json
    assert command("submit", "-f", "-", "--dry-run", "-o", "json", stdin=yaml.safe_dump(job)).json == direct


def test_a_script_with_no_suffix_is_not_taken_for_the_name_of_an_empty_job(saved, monkeypatch):
    monkeypatch.chdir(saved(TRAIN, "train").parent)

    bare, path = (command("submit", name, "--image", "i", "--dry-run") for name in ("train", "./train"))

    assert (bare.code, "write ./train" in bare.err, "train-bert is valid" in path.out) == (2, True, True)


def test_flags_that_replace_directives_reach_slurms_variables(saved):
    flags = ("--image", "i", "--replicas", 3, "--array", "0-9", "--dry-run", "-o", "json")

    ((node,),) = (job["roles"] for job in command("submit", saved(TRAIN), *flags).json)

    assert (node["env"]["SLURM_NNODES"], node["env"]["SLURM_ARRAY_TASK_COUNT"]) == ("3", "10")


@pytest.mark.parametrize(
    ("directive", "field", "value"),
    [
        ("-t 90", "timeLimitSeconds", 5400),
        ("-t 5:30", "timeLimitSeconds", 330),
        ("--time 2-0", "timeLimitSeconds", 172800),
        ("--array=0-499%20", "array", {"indexes": "0-499", "maxRunning": 20}),
        ("-x g[08-10]", "excludeNodes", ["g08", "g09", "g10"]),
        ("--nice=50", "priority", -50),
        ("-d afterany:prep", "after", [{"name": "prep", "when": "ended"}]),
        ("--mem=4000", "requests", {"cpu": 1, "memory": "4000Mi"}),
        ("-c2 --mem-per-cpu=1G", "requests", {"cpu": 2, "memory": "2Gi"}),
        ("-N 4 -G 8", "requests", {"cpu": 1, "nvidia.com/gpu": 2}),
        ("-n 16 --ntasks-per-node 8", "replicas", 2),
    ],
)
def test_a_directive_means_what_it_does_to_slurm(saved, directive, field, value):
    job, _ = converted(saved(f"#!/bin/sh\n#SBATCH {directive}\ntrue\n"))

    assert (job | job["roles"][0])[field] == value


@pytest.mark.parametrize("directive", ["--dependency=afterok:123", "--gres=shard:1", "--mem=0", "--wckey=x"])
def test_no_directive_is_dropped_in_silence(saved, directive):
    assert f"line 2: {directive} has no equal" in converted(saved(f"#!/bin/sh\n#SBATCH {directive}\ntrue"))[1]


@pytest.mark.parametrize("directive", ["--time=soon", "--array=9-1", "--mem=much", "--nodes=0"])
def test_a_bad_directive_is_refused_with_its_line(saved, directive):
    result = command("convert", saved(f"#!/bin/sh\n#SBATCH {directive}\ntrue"))

    assert (result.code, f"line 2, {directive.partition('=')[0]}: " in result.err) == (2, True)


def test_a_volcano_job_keeps_its_tasks_and_who_ends_it(saved):
    job, notes = converted(saved(VOLCANO, "job.yaml"))

    assert (job["namespace"], job["queue"], job["framework"]) == ("lab", "physics", "mpi")
    assert [(role["name"], role.get("auxiliary")) for role in job["roles"]] == [
        ("launcher", None),
        ("worker", True),
    ]
    assert ("spec.ttlSecondsAfterFinished" in notes, "AbortJob on PodEvicted" in notes) == (True, True)


def at_fixed_widths(text):
    rows = [line.split("|") for line in text.splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(" ".join(map(str.rjust, row, widths)) + " \n" for row in rows)


@pytest.mark.parametrize("form", [str, at_fixed_widths, lambda text: text.replace("\n", "|\r\n")])
def test_a_history_is_replayed_on_the_nodes_that_it_shows(saved, form):
    jobs = command("simulate", saved(form(HISTORY), "history.txt"), "-o", "json").json["jobs"]

    assert [(job["name"], job["submitAt"], job["startAt"], job["finishAt"]) for job in jobs] == [
        ("7_0", 0, 0, 3600),
        ("8", 300, 3600, 3600 + 25 * 3600),
    ]


def test_a_column_that_sacct_cut_short_is_named(saved):
    cut = at_fixed_widths(HISTORY.replace("cpu=8,gres/gpu=2,node=2", "cpu=8,gre+"))

    result = command("simulate", saved(cut, "history.txt"))

    assert (result.code, "line 5" in result.err, "AllocTRES%200" in result.err) == (2, True, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--memory", "64000"), "write 64000Mi"),
        (("--memory", "500m"), "write 500Mi"),
        (("--time-limit", "04:00"), "--time-limit"),
        (("--volume", "./data:/data"), "CLAIM:/PATH"),
        ([f"-eA{n}={'x' * 100_000}" for n in range(11)], "messageBytes"),
    ],
)
def test_a_slip_is_caught_before_anything_is_sent(flags, said):
    result = command("submit", "job", "--image", "i", "--dry-run", *flags)

    assert (result.code, said in result.err) == (2, True)


def test_flags_reach_the_pod():
    flags = ("--node-selector", "rack=r1", "-v", "data:/data:ro", "--workdir", "/data", "-o", "json")

    ((worker,),) = (job["roles"] for job in command("submit", "a", "--image", "i", "--dry-run", *flags).json)

    assert (worker["nodeSelector"], worker["workingDir"]) == ({"rack": "r1"}, "/data")
    assert worker["volumes"][0]["persistentVolumeClaim"] == {"claimName": "data"}
    assert worker["volumeMounts"] == [{"name": "volume-0", "mountPath": "/data", "readOnly": True}]
