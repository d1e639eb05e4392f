"""`phalanx exec`, `port-forward` and `shell`, into real containers."""

import asyncio
import contextlib
import os
import pty
import re
import signal
import subprocess
import termios

import aiohttp
import pytest

from phalanx.adapters.kubernetes.pods import pods_path
from tests.rig.real import command_line, run, script, with_kubectl

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Terminal:
    """`phalanx` in a pty that is its controlling terminal."""

    def __init__(self, site, *arguments):
        self._site, self._shown = site, ""
        keyboard, tty = pty.openpty()
        os.set_blocking(keyboard, False)
        self.keyboard = os.fdopen(keyboard, "r+b", buffering=0)
        command = ["setsid", "--ctty", *command_line(site, *arguments)]
        self.process = subprocess.Popen(command, stdin=tty, stdout=tty, stderr=tty, env=with_kubectl(site))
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


def shell(site, *flags):
    return Terminal(site, "shell", "--image=busybox", "--cpu=10m", *flags)


async def name_in(terminal):
    return (await terminal.shows(r"shell-\w+(?= )"))[0]


async def final_state(site, terminal):
    """That of its job, once the job and its pods have ended."""
    name = await name_in(terminal)
    ended = """SELECT state FROM jobs WHERE name = $1 AND finished_at IS NOT NULL
        AND NOT EXISTS (SELECT FROM pods WHERE job = $1 AND finished_at IS NULL)"""
    return (await site.until(lambda: site.sql(ended, name)))[0]["state"]


async def test_exec_and_port_forward_reach_the_pod_of_that_index(site):
    await site.submit("web", script("hostname >/tmp/index.html; exec httpd -f -p 8000 -h /tmp", 2))
    await site.job("web", state="running")
    text = "hostname; cat; echo oh >&2; until wget -q -O /dev/null localhost:8000; do :; done 2>&-; exit 7"

    result, missing = await asyncio.gather(
        run(site, "exec", "web", "--index=1", "--", "sh", "-c", text, stdin="typed\n"),
        run(site, "exec", "web", "--index=2"),
    )

    assert (result.code, result.out, result.err.splitlines()[0]) == (7, "w-1\ntyped\n", "oh")
    assert (missing.code, "has no running pod" in missing.err) == (1, True)
    with Terminal(site, "port-forward", "web", ":8000", "--index=1") as terminal:
        address = (await terminal.shows(r"Forwarding from (127\S+) ->"))[1]
        async with aiohttp.request("GET", f"http://{address}") as response:
            assert await response.text() == "w-1\n"
        terminal.keyboard.write(b"\x03")
        assert await terminal.exit_code() == 0


async def test_a_shell_outlives_ctrl_c_and_its_job_ends_with_it(site):
    with shell(site, "--env=WHO=me") as terminal:
        await terminal.shows("/ # ")
        terminal.keyboard.write(b"sh -c 'echo $WHO on $(tty); exec sleep 1000'\n")
        await terminal.shows("me on /dev/pts")
        terminal.keyboard.write(b"\x03")
        await terminal.shows(r"(?s)me on /dev/pts.*/ # ")
        terminal.keyboard.write(b"exit 5\n")

        assert await terminal.exit_code() == 5
    assert await final_state(site, terminal) == "succeeded"


@pytest.mark.parametrize("ending", ["hang up", "SIGTERM", "SIGKILL"])
async def test_the_job_of_a_shell_ends_when_its_terminal_is_lost(site, ending):
    with shell(site) as terminal:
        await terminal.shows("/ # ")

        if ending == "hang up":
            terminal.keyboard.close()
        else:
            terminal.process.send_signal(signal.Signals[ending])

        assert await final_state(site, terminal) in ("succeeded", "cancelled")
        await terminal.exit_code()
        assert ending != "SIGTERM" or terminal.echoes


async def test_a_shell_that_still_waits_is_cancelled_when_its_terminal_is_hung_up(site):
    with shell(site, "--node-selector=rack=none") as terminal:
        await terminal.shows("pending")

        terminal.keyboard.close()
        # A login shell passes the signal on, so that it comes more than once.
        await site.until(lambda: terminal.process.send_signal(signal.SIGHUP) or terminal.process.returncode)

        assert await final_state(site, terminal) == "cancelled"


async def test_a_shell_that_lost_its_pod_does_not_run_again_with_nobody_there(site):
    with shell(site) as terminal:
        await terminal.shows("/ # ")
        (pod,) = await site.rows("pods", 1, job=await name_in(terminal))

        await site.cluster.client.request("DELETE", pods_path(site.namespace, pod["name"]))

        assert await terminal.exit_code() != 0
    assert await final_state(site, terminal) == "cancelled"
