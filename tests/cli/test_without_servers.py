"""Help, job files, and the formats."""

import csv
import io
import json
import subprocess
import sys

import pytest
import yaml

from phalanx.cli.printing import Output, print_records, print_table
from phalanx.formats.people.display import amount, duration
from tests.rig.desk import command

JOB = "name: a\nroles: [{name: w, image: busybox, command: [sleep, 1.50], requests: {memory: 1Gi}}]\n"
HOSTILE = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    " =1",
    "\t=1",
    "x;=1",
    "\x1b[2Jx",
    "\x9b2J",
    "a\nb",
    "\u202egpj",
    "[red]",
]


@pytest.fixture(autouse=True)
def _away_from_the_desk(monkeypatch, tmp_path):
    """That of an earlier file lasts for the whole package, with its config or its login."""
    monkeypatch.delenv("PHALANX_CONFIG", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def test_help_imports_nothing_heavy():
    program = """
import sys
from phalanx.cli.app import app
for arguments in (["--help"], ["submit", "--help"]):
    app(arguments, standalone_mode=False)
print(*sys.modules, file=sys.stderr)"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    loaded = {name.partition(".")[0] for name in ran.stderr.split()}
    assert "--dry-run" in ran.stdout
    assert not loaded & {"aiohttp", "aiokafka", "asyncio", "asyncpg", "numpy", "rich", "sqlalchemy", "yaml"}


def test_flags_make_a_job_that_can_be_saved_as_a_file(monkeypatch):
    monkeypatch.setenv("LOGNAME", "me")
    flags = "train --image i --replicas 4 --gpus 8 --memory 1Gi --time-limit 1h30m -l a=b,c=d -e X=y=z"

    printed = command("submit", "--dry-run", "-o", "yaml", *flags.split(), "--", "run", "--epochs", "010").out
    (job,) = command("submit", "-f", "-", "--dry-run", "-o", "json", stdin=printed).json

    assert (job["timeLimitSeconds"], job["labels"], job["user"]) == (5400, {"a": "b", "c": "d"}, "me")
    assert job["roles"] == [
        {
            "name": "worker",
            "replicas": 4,
            "image": "i",
            "command": ["run", "--epochs", "010"],
            "requests": {"nvidia.com/gpu": 8, "memory": "1Gi"},
            "env": {"X": "y=z"},
        }
    ]


def test_flags_replace_what_a_file_says_in_either_spelling():
    text = f"{JOB}run_id: old\nuser: u\npriority: 5\nlabels: {{a: b}}\n"
    flags = ["--run-id", "new", "--priority", "0", "-l", "c=d"]

    (job,) = command("submit", "-f", "-", "--dry-run", "-o", "json", *flags, stdin=text).json

    assert (job["runId"], job["priority"], job["user"], job["labels"]) == (
        "new",
        0,
        "u",
        {"a": "b", "c": "d"},
    )
    assert job["roles"][0]["command"] == ["sleep", "1.50"]


@pytest.mark.parametrize(
    ("arguments", "text", "error"),
    [
        ("-f -", f"{JOB}---\n{JOB.replace('1Gi', '16GB')}", 'job 2: roles[0].requests.memory: "16GB" is not'),
        ("-f -", f"{JOB}---\n{JOB}", "job 2: name: default/a is given twice"),
        ("-f -", JOB.replace("1Gi", '"\\e[2J"'), '"\\x1b[2J" is not a quantity'),
        ("-f -", "# nothing\n", "holds no job"),
        ("-f -", "just words", "is not a job"),
        ("-f -", "apiVersion: batch/v1\nkind: Job", "create it with kubectl"),
        ("-f - --gpus 1", JOB, "--file: describes the job"),
        ("a", "", "give -f FILE, or a NAME and --image"),
        ("a --image i --time-limit 30", "", '--time-limit: "30" is not a duration'),
        ("a --image i -l x", "", '--label: "x" is not KEY=VALUE'),
    ],
)
def test_a_bad_job_exits_2_with_its_place_and_cause(arguments, text, error):
    result = command("submit", *arguments.split(), stdin=text)

    assert (result.code, result.out) == (2, "")
    assert error in result.err


@pytest.mark.parametrize("verb", ["jobs", "cancel"])
@pytest.mark.parametrize(
    ("selector", "error"),
    [("a=1,a=2", "gives a two values"), ("a!=1", '"a!" is not a valid key'), ("a==1", '"=1" is not a label')],
)
def test_labels_that_no_job_could_have_are_refused(verb, selector, error):
    result = command(verb, "-l", selector)

    assert (result.code, error in result.err) == (2, True)


def test_with_no_config_and_no_sandbox_it_says_what_to_do():
    result = command("jobs")

    assert result.code == 3
    assert "phalanx sandbox up" in result.err


def test_csv_holds_no_formula_and_keeps_negative_numbers(capsys):
    print_records([{"text": text, "priority": -1} for text in HOSTILE], Output.CSV)
    out = capsys.readouterr().out

    rows = list(csv.DictReader(io.StringIO(out)))
    assert [row["text"] for row in rows[:6]] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "'\\t=1"]
    assert [row["priority"] for row in rows] == ["-1"] * len(HOSTILE)
    assert '"x;=1"' in out


def test_yaml_quotes_text_that_any_reader_would_take_for_a_number(capsys):
    print_records([{"rate": "1e-3", "run": "08", "name": "1e", "priority": 8, "share": 0.5}], Output.YAML)

    assert capsys.readouterr().out == "- rate: '1e-3'\n  run: '08'\n  name: 1e\n  priority: 8\n  share: 0.5\n"


@pytest.mark.parametrize("output", list(Output))
def test_no_format_lets_text_act_on_a_terminal(output, capsys):
    records = [{"text": text} for text in HOSTILE]
    if output is Output.TABLE:
        print_table(["TEXT"], [[text] for text in HOSTILE])
    else:
        print_records(records, output)
    out = capsys.readouterr().out

    assert out.replace("\n", "").isprintable()
    assert "[red]" in out
    if parse := {Output.JSON: json.loads, Output.YAML: yaml.safe_load}.get(output):
        assert parse(out) == records
    else:
        assert out.count("\n") == len(HOSTILE) + 1


def test_amounts_and_durations_read_as_in_kubectl():
    amounts = [("memory", 2**34), ("memory", 40 * 10**9), ("memory", 3 * 2**29), ("cpu", 0.25), ("cpu", 1200)]

    assert [amount(*each) for each in amounts] == ["16Gi", "40G", "1.5Gi", "0.25", "1,200"]
    assert [duration(each) for each in (0, 59, 61, 3601, 90061)] == ["0s", "59s", "1m1s", "1h", "1d1h"]


def test_a_name_after_the_dashes_is_taken_and_pointed_out():
    result = command("submit", "--dry-run", "-o", "json", "--image", "i", "--", "python", "train.py")

    assert [(job["name"], job["roles"][0]["command"]) for job in result.json] == [("python", ["train.py"])]
    assert 'is named "python"' in result.err
