"""Hosts as network namespaces, joined by a router that can drop or delay what passes between them.

All of it lives inside the namespaces that `leave_the_machine` makes, and ends with this process.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import itertools
import os
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from phalanx.sandbox.waiting import finish

_OUTSIDE = "FAULTS_OUTER_NAMESPACE"
_NAMES = Path("/run/netns")
_TUNSETIFF, _TUN_WITHOUT_HEADERS = 0x400454CA, 0x1001
_SLOW_TABLE = 100


def leave_the_machine():
    """Runs this program again, with a network, mounts and process ids of its own. Returns only there."""
    ours = _own_namespace()
    if os.environ.setdefault(_OUTSIDE, ours) == ours:
        apart = ["unshare", "--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # The shell is process 1, which reaps the children of killed servers.
        os.execvp("unshare", [*apart, "sh", "-c", '"$@"; exit', "sh", sys.executable, *sys.orig_argv[1:]])
    _NAMES.mkdir(exist_ok=True)
    run("mount", "-t", "tmpfs", "names", _NAMES)
    run("ip", "link", "set", "lo", "up")


def _own_namespace():
    return str(Path("/proc/self/ns/net").readlink())


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def _enter(path):
    with path.open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot enter {path}")


@dataclass(frozen=True)
class Host:
    name: str
    address: str = ""

    def enter(self):
        """Moves the calling thread here, with the threads and processes that it starts from now on."""
        _enter(_NAMES / self.name)

    @contextlib.contextmanager
    def entered(self):
        self.enter()
        try:
            yield
        finally:
            _enter(_NAMES / "runner")

    async def perform(self, coroutine):
        """Runs it here, where 127.0.0.1 is this host."""

        def here():
            with self.entered():
                return finish(coroutine)

        return await asyncio.to_thread(here)

    def ip(self, *lines):
        batch = "\n".join(lines).encode()
        subprocess.run(["ip", "-netns", self.name, "-batch", "-"], input=batch, check=True)


class Network:
    def __init__(self):
        assert os.environ.get(_OUTSIDE) not in (None, _own_namespace())
        self.hosts = []
        self._priorities = itertools.count()
        self._router = Host("router")
        run("ip", "netns", "add", "router")
        run("ip", "netns", "attach", "runner", os.getpid())
        self.runner = self._connect("runner")
        with self._router.entered():
            self._tunnel = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            fcntl.ioctl(self._tunnel, _TUNSETIFF, struct.pack("16sH22x", b"slow", _TUN_WITHOUT_HEADERS))
            for key, value in {"ip_forward": 1, "conf/all/rp_filter": 0, "conf/slow/rp_filter": 0}.items():
                Path("/proc/sys/net/ipv4", key).write_text(str(value))
        self._router.ip(
            "link set slow up txqueuelen 10000", f"route add default dev slow table {_SLOW_TABLE}"
        )

    def add(self, name):
        run("ip", "netns", "add", name)
        return self._connect(name)

    def _connect(self, name):
        subnet = f"10.77.{len(self.hosts)}"
        host = Host(name, f"{subnet}.2")
        self._router.ip(
            f"link add {name} type veth peer name uplink netns {name}",
            f"address add {subnet}.1/24 dev {name}",
            f"link set {name} up",
        )
        host.ip(
            "link set lo up",
            f"address add {host.address}/24 dev uplink",
            "link set uplink up",
            f"route add default via {subnet}.1",
        )
        self.hosts.append(host)
        return host

    def dropping(self, senders, receivers):
        """In this direction only, and in silence."""
        return self._with_rules("blackhole", _pairs(senders, receivers))

    def parting(self, some, others):
        return self._with_rules("blackhole", _pairs(some, others) + _pairs(others, some))

    def isolating(self, host):
        return self.parting([host], self.hosts)

    @contextlib.contextmanager
    def delaying(self, senders, seconds):
        """One delay at a time. Packets wait in this process, since not every kernel has netem."""
        loop = asyncio.get_running_loop()

        def hold():
            with contextlib.suppress(BlockingIOError):
                while True:
                    loop.call_later(seconds, os.write, self._tunnel, os.read(self._tunnel, 1 << 16))

        loop.add_reader(self._tunnel, hold)
        with self._with_rules(f"table {_SLOW_TABLE}", _pairs(senders, self.hosts)):
            yield

    @contextlib.contextmanager
    def _with_rules(self, action, pairs):
        """Each block has a priority of its own, so blocks may overlap. A drop goes before a delay."""
        priority = next(self._priorities) % 10_000 + (1 if action == "blackhole" else 10_001)
        rules = [f"priority {priority} iif {one.name} to {other.address} {action}" for one, other in pairs]
        self._router.ip(*(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            self._router.ip(*(f"rule del {rule}" for rule in rules))


def _pairs(senders, receivers):
    return [(one, other) for one in senders for other in receivers if one != other]
