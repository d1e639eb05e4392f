"""Plays a tour on a sandbox with what any user has: kcat to send, psql to look."""

import json
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.sandbox import Sandbox

_STEP_SECONDS = 180
_WIDTH = 100
_STATES = "select string_agg(name || ' ' || state, ', ' order by job_id) from phalanx.jobs"


@dataclass(frozen=True, slots=True)
class Step:
    say: str
    send: list[dict[str, Any]]
    until: str
    show: list[str]


def play(sandbox: Sandbox, tour: Path) -> None:
    steps = [Step(**step) for step in yaml.safe_load(tour.read_bytes())]
    for number, step in enumerate(steps, start=1):
        print("\n" + textwrap.fill(f"{number}. {step.say}", _WIDTH, subsequent_indent="   ") + "\n")
        for command in step.send:
            _send(sandbox, command)
        _wait(sandbox, step.until)
        for query in step.show:
            print("\n" + textwrap.fill(f"sql> {query};", _WIDTH, subsequent_indent="     "))
            print(_ask(sandbox, query, "--pset=footer=off"))


def _send(sandbox: Sandbox, command: dict[str, Any]) -> None:
    (body,) = command.values()
    message = json.dumps(command)
    print(textwrap.fill(f"kafka> {message}", _WIDTH, subsequent_indent="       ", break_on_hyphens=False))
    target = ("-b", sandbox.kafka, "-t", "phalanx.jobs", "-k", f"default/{body['name']}")
    _run(sandbox, "kcat", "-P", "-F", "/dev/null", *target, text=message)


def _wait(sandbox: Sandbox, condition: str) -> None:
    """Prints the jobs' states whenever they change."""
    began, shown = time.monotonic(), ""
    while True:
        holds, _, states = _ask(sandbox, f"select ({condition}), ({_STATES})", "-At").partition("|")
        if states != shown:
            print(f"  {time.monotonic() - began:4.1f} s  {states}", flush=True)
            shown = states
        if holds == "t":
            return
        if time.monotonic() - began > _STEP_SECONDS:
            raise SandboxError(f"this did not come true in {_STEP_SECONDS} s: {condition}")
        time.sleep(0.25)


def _ask(sandbox: Sandbox, query: str, layout: str) -> str:
    return _run(sandbox, "psql", "--no-psqlrc", layout, "--command", query, sandbox.postgres)


def _run(sandbox: Sandbox, tool: str, *arguments: str, text: str = "") -> str:
    command = [str(sandbox.bin / tool), *arguments]
    done = subprocess.run(command, input=text, env={}, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise SandboxError(f"{tool} failed: {done.stderr.strip()}")
    return done.stdout.rstrip()
