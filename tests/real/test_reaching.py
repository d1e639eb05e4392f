"""`phalanx exec`, `port-forward` and `shell`, into real containers: with kubectl, and through the API."""

import asyncio
import contextlib
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import termios

import aiohttp
import pytest
import pytest_asyncio

from phalanx.adapters.kubernetes.pods import pods_path
from tests.rig.desk import WAYS, Result
from tests.rig.people import called, person
from tests.rig.real import Laptop, open_api, script

pytestmark = pytest.mark.asyncio(loop_scope="module")
only_api = pytest.mark.parametrize("laptop", WAYS[1:], indirect=True)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def token(site):
    """Of the user who owns the job `web`, whose two pods serve their names."""
    await open_api(site)
    user = await person(site.cluster, site.namespace, "user")
    web = script("hostname | tee /tmp/index.html; exec httpd -f -p 8000 -h /tmp", 2)
    command = {"submit": {"namespace": site.namespace, "name": "web", "roles": [web]}}
    assert (await asyncio.to_thread(called, f"{site.api}/v1/commands", user.token, command))[0] == 200
    await site.job("web", state="running")
    return user.token


@pytest.fixture(params=WAYS)
def laptop(request, site, token):
    return Laptop(site, token if request.param == "api" else "")


class Terminal:
    """`phalanx` in a pty that is its controlling terminal."""

    def __init__(self, laptop, *arguments):
        self._site, self._shown = laptop.installation, ""
        keyboard, tty = pty.openpty()
        termios.tcsetwinsize(keyboard, (30, 100))
        os.set_blocking(keyboard, False)
        self.keyboard = os.fdopen(keyboard, "r+b", buffering=0)
        command = [shutil.which("setsid"), "--ctty", *laptop.command_line(*arguments)]
        self.process = subprocess.Popen(command, stdin=tty, stdout=tty, stderr=tty, env=laptop.environment)
        os.close(tty)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.keyboard.close()

    async def shows(self, pattern):
        def found():
            with contextlib.suppress(OSError, ValueError):
                self._shown += (self.keyboard.read(4096) or b"").decode()
            return re.search(pattern, self._shown)

        try:
            return await self._site.until(found)
        finally:
            print(self._shown)

    async def exit_code(self):
        await self._site.until(lambda: self.process.poll() is not None)
        return self.process.returncode

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.keyboard)[3] & termios.ECHO)


def shell(laptop, *flags):
    return Terminal(laptop, "shell", "--image=busybox", "--cpu=10m", *flags)


async def page(port):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}") as response:
        return await response.text()


async def name_in(terminal):
    return (await terminal.shows(r"shell-\w+(?= )"))[0]


async def final_state(site, terminal):
    """That of its job, once the job and its pods have ended."""
    name = await name_in(terminal)
    ended = """SELECT state FROM jobs WHERE name = $1 AND finished_at IS NOT NULL
        AND NOT EXISTS (SELECT FROM pods WHERE job = $1 AND finished_at IS NULL)"""
    return (await site.until(lambda: site.sql(ended, name)))[0]["state"]


async def test_exec_and_port_forward_reach_the_pod_of_that_index(laptop):
    text = "hostname; cat; echo oh >&2; until wget -q -O /dev/null localhost:8000; do :; done 2>&-; exit 7"

    result, missing = await asyncio.gather(
        laptop.run("exec", "web", "--index=1", "--", "sh", "-c", text, stdin="typed\n"),
        laptop.run("exec", "web", "--index=2"),
    )

    assert result == Result(7, "w-1\ntyped\n", "oh\ncommand terminated with exit code 7\n")
    assert (missing.code, "has no running pod" in missing.err) == (1, True)
    with Terminal(laptop, "port-forward", "web", ":8000", "--index=1") as terminal:
        port = (await terminal.shows(r"Forwarding from 127.0.0.1:(\d+) -> 8000"))[1]
        with socket.create_connection(("127.0.0.1", port)):
            assert await asyncio.gather(*(page(port) for _ in range(5))) == ["w-1\n"] * 5
        await terminal.shows(f"Handling connection for {port}")
        terminal.keyboard.write(b"\x03")
        assert await terminal.exit_code() == 0


@only_api
async def test_after_a_login_logs_and_exec_need_no_servers_library(laptop):
    results = await asyncio.gather(
        laptop.run("logs", "web", "--index=1", PYTHONPROFILEIMPORTTIME="1"),
        laptop.run("exec", "web", "--", "hostname", PYTHONPROFILEIMPORTTIME="1"),
    )

    assert [each.out for each in results] == ["w-1\n", "w-0\n"]
    for each in results:
        assert set(re.findall(r"\b(aiohttp|aiokafka|asyncpg|kubernetes_asyncio)\b", each.err)) == {"aiohttp"}


async def test_a_shell_follows_its_window_outlives_ctrl_c_and_ends_its_job(site, laptop):
    with shell(laptop, "--env=WHO=me") as terminal:
        await terminal.shows("/ # ")
        terminal.keyboard.write(b"sh -c 'echo $WHO on $(tty); exec sleep 1000'\n")
        await terminal.shows("me on /dev/pts")
        terminal.keyboard.write(b"\x03")
        await terminal.shows(r"(?s)me on /dev/pts.*/ # ")
        for size in ((30, 100), (40, 120)):
            termios.tcsetwinsize(terminal.keyboard, size)
            terminal.keyboard.write(b'until [ "$(stty size)" = "%d %d" ]; do :; done; stty size\n' % size)
            await terminal.shows(r"(?s)\n{} {}\r.*/ # ".format(*size))
        terminal.keyboard.write(b"exit 5\n")

        assert (await terminal.exit_code(), terminal.echoes) == (5, True)
    assert await final_state(site, terminal) == "succeeded"


@pytest.mark.parametrize("ending", ["hang up", "SIGTERM", "SIGKILL"])
async def test_the_job_of_a_shell_ends_when_its_terminal_is_lost(site, laptop, ending):
    with shell(laptop) as terminal:
        await terminal.shows("/ # ")

        if ending == "hang up":
            terminal.keyboard.close()
        else:
            terminal.process.send_signal(signal.Signals[ending])

        assert await final_state(site, terminal) in ("succeeded", "cancelled")
        await terminal.exit_code()
        assert ending != "SIGTERM" or terminal.echoes


@only_api
async def test_the_job_of_a_shell_ends_when_its_laptop_falls_silent(site, laptop, monkeypatch):
    monkeypatch.setattr("phalanx.api.relaying.PING_SECONDS", 0.2)
    monkeypatch.setattr("phalanx.api.relaying.SILENCE_SECONDS", 3)
    with shell(laptop) as terminal:
        await terminal.shows("/ # ")

        terminal.process.send_signal(signal.SIGSTOP)

        assert await final_state(site, terminal) == "succeeded"
        terminal.process.send_signal(signal.SIGCONT)
        # It has lost its connection, unless the pod's end killed the shell first.
        assert await terminal.exit_code() in (3, 137)
        assert terminal.echoes


@only_api
async def test_a_shell_that_still_waits_is_cancelled_when_its_terminal_is_hung_up(site, laptop):
    with shell(laptop, "--node-selector=rack=none") as terminal:
        await terminal.shows("pending")

        terminal.keyboard.close()
        # A login shell passes the signal on, so that it comes more than once.
        await site.until(lambda: terminal.process.send_signal(signal.SIGHUP) or terminal.process.returncode)

        assert await final_state(site, terminal) == "cancelled"


async def test_a_shell_that_lost_its_pod_does_not_run_again_with_nobody_there(site, laptop):
    with shell(laptop) as terminal:
        await terminal.shows("/ # ")
        (pod,) = await site.rows("pods", 1, job=await name_in(terminal))

        await site.cluster.client.request("DELETE", pods_path(site.namespace, pod["name"]))

        assert await terminal.exit_code() != 0
    assert await final_state(site, terminal) == "cancelled"
