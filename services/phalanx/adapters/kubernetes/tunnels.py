"""Ways into a running pod, over the API server's WebSockets."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import ClientWebSocketResponse, WSMsgType

from phalanx.adapters.kubernetes.client import Kubernetes, Object, decode
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.adapters.sockets import END_OF_INPUT, PING_SECONDS, RESIZE, STATUS, STDERR, STDIN, STDOUT
from phalanx.model.errors import Declined, Unavailable

Deliver = Callable[[bytes], Awaitable[None]]

_COMMANDS, _PORTS = "v5.channel.k8s.io", "v4.channel.k8s.io"
"""Only v5 can end a command's input. Ports have no v5."""
_PORT_DATA, _PORT_ERROR = b"\0", b"\1"
_LINGER_SECONDS = 1


class Tunnel:
    """To a process."""

    def __init__(self, socket: ClientWebSocketResponse) -> None:
        self._socket = socket
        self._got_a_pong = False

    async def send(self, message: bytes) -> None:
        if message[:1] in (STDIN, RESIZE) or message == END_OF_INPUT:
            await self._send(message)

    async def read(self, deliver: Deliver) -> int:
        """Delivers the output, and returns the exit code."""
        while (message := await self._receive(PING_SECONDS)) is not None:
            channel, data = message[:1], message[1:]
            if data and channel == STATUS:
                return _exit_code(decode(data))
            if data and channel in (STDOUT, STDERR):
                await deliver(message)
        raise Unavailable("kubernetes", "the connection to the pod was lost")

    async def _send(self, message: bytes, kind: WSMsgType = WSMsgType.BINARY) -> None:
        """A closed connection is for `read` to report, after the output that it still holds."""
        with suppress(ConnectionError):
            await self._socket.send_frame(message, kind)

    async def _receive(self, quiet_seconds: float) -> bytes | None:
        """Empty after a quiet while, and None at the end."""
        while True:
            try:
                message = await self._socket.receive(quiet_seconds)
            except TimeoutError:
                # Unlike a ping, an empty message also puts off the API server's idle timeout.
                await self._send(b"")
                return b""
            if message.type is WSMsgType.PING:
                await self._send(message.data, WSMsgType.PONG)
            elif message.type is WSMsgType.PONG:
                self._got_a_pong = True
            else:
                return message.data if message.type is WSMsgType.BINARY else None


class _PortTunnel(Tunnel):
    """One TCP connection. It cannot be half closed, so after the input's end it lasts until a pause."""

    async def send(self, message: bytes) -> None:
        if message == END_OF_INPUT:
            # The pong comes once the pod has been given all that was sent before.
            await self._send(b"", WSMsgType.PING)
        elif message[:1] == STDIN:
            await self._send(_PORT_DATA + message[1:])

    async def read(self, deliver: Deliver) -> int:
        announced = set[bytes]()
        while True:
            had_all, message = self._got_a_pong, await self._receive(_LINGER_SECONDS)
            if message is None or (had_all and not message):
                return 0
            channel, data = message[:1], message[1:]
            if channel not in announced:
                # A channel's first message is the port's number.
                announced.add(channel)
            elif channel == _PORT_ERROR:
                raise Declined(data.decode(errors="replace"))
            elif data:
                await deliver(STDOUT + data)


@asynccontextmanager
async def to_a_process(
    kubernetes: Kubernetes, pod: Object, container: str, command: Sequence[str], tty: bool
) -> AsyncIterator[Tunnel]:
    """Without a command, to the container's own."""
    query = [(stream, "true") for stream in ("stdin", "stdout", "tty" if tty else "stderr")]
    query += [("container", container), *(("command", word) for word in command)]
    async with kubernetes.socket(_path(pod, "exec" if command else "attach"), query, _COMMANDS) as socket:
        yield Tunnel(socket)


@asynccontextmanager
async def to_a_port(kubernetes: Kubernetes, pod: Object, port: int) -> AsyncIterator[Tunnel]:
    async with kubernetes.socket(_path(pod, "portforward"), [("ports", str(port))], _PORTS) as socket:
        yield _PortTunnel(socket)


def _path(pod: Object, way: str) -> str:
    return f"{pods_path(pod['metadata']['namespace'], pod['metadata']['name'])}/{way}"


def _exit_code(status: Object) -> int:
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise Declined(status.get("message", "the command failed"))
