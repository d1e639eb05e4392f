"""The way into a pod after a login: through the API."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import NoReturn
from urllib.parse import urlencode

from typer import Exit

from phalanx.adapters.http.requests import requesting
from phalanx.adapters.http.tunnels import Entrance
from phalanx.cli.forwarding import forward, parse_ports
from phalanx.cli.terminal import run_in
from phalanx.config.logins import Login
from phalanx.model.errors import InvalidInput
from phalanx.views.reads import Row

_SILENCE_SECONDS = 30
_PULSE_SECONDS = 60
_LAST_SECONDS = 10
_COMMAND_BYTES = 7500
"""It is sent in an address, of which servers take 8 KiB."""


class Tunnels:
    def __init__(self, login: Login) -> None:
        self._login = login

    def execute(self, pod: Row, command: list[str], container: str | None) -> NoReturn:
        raise Exit(self._run(pod, lambda entrance: run_in(entrance, _checked(command), container)))

    def forward(self, pod: Row, ports: list[str]) -> None:
        with suppress(KeyboardInterrupt):
            self._run(pod, lambda entrance: forward(entrance, list(map(parse_ports, ports))))

    def converse(self, pod: Row, command: list[str]) -> int:
        return self._run(pod, lambda entrance: _on_a_lifeline(entrance, _checked(command)))

    def _run(self, pod: Row, work: Callable[[Entrance], Awaitable[int]]) -> int:
        async def run() -> int:
            async with requesting(self._login, _SILENCE_SECONDS) as requests:
                return await work(Entrance(requests, pod))

        return asyncio.run(run())


def _checked(command: list[str]) -> list[str]:
    if len(urlencode({"command": command}, doseq=True, errors="replace")) > _COMMAND_BYTES:
        raise InvalidInput("COMMAND", "is too long; give a script as the input of `-- sh` instead")
    return command


async def _on_a_lifeline(entrance: Entrance, command: list[str]) -> int:
    """The pod's own process lasts as long as its input, which is held open beside the command."""
    has_ended = asyncio.Event()

    async def pulses() -> AsyncIterator[bytes]:
        """A kubelet closes a stream that was idle for hours."""
        while not has_ended.is_set():
            yield b"\n"
            with suppress(TimeoutError):
                await asyncio.wait_for(has_ended.wait(), _PULSE_SECONDS)

    async def ignore(_: bytes) -> None:
        pass

    async with entrance.open("attach") as lifeline:
        holding = asyncio.create_task(lifeline.talk(pulses(), ignore, ignore))
        try:
            code = await run_in(entrance, command, None)
            has_ended.set()
            await asyncio.wait([holding], timeout=_LAST_SECONDS)
            return code
        finally:
            # What ends the lifeline ends the command too, which tells the cause.
            holding.cancel()
            await asyncio.gather(holding, return_exceptions=True)
