"""Runs a service through the real command line, with traps between its writes and their acknowledgements.

The product has no switch for tests, so its functions are wrapped here. A trap is armed through a pipe,
springs once, and says so before it acts.
"""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time

from phalanx.adapters.kafka.consuming import Membership
from phalanx.adapters.kafka.producing import Producer
from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.postgres import epochs
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.redis.inventory import Inventory
from phalanx.binder.calling import Caller
from phalanx.cli.app import main
from phalanx.model.errors import Unavailable
from phalanx.model.life import steady
from phalanx.scheduler import committing

_API_WRITES = {
    "POST pods": "after creating a pod",
    "POST services": "after creating a Service",
    "POST binding": "after binding a pod",
    "POST eviction": "after evicting a pod",
    "POST resourceclaims": "after creating a claim",
}


class Traps:
    def __init__(self, pipe, armed):
        self._pipe = pipe
        self.armed = armed
        self.clock_offset_seconds = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with contextlib.suppress(EOFError, OSError):
            while True:
                setattr(self, *self._pipe.recv())
        os.kill(os.getpid(), signal.SIGKILL)

    def reach(self, point):
        armed = self.armed
        if armed is None or armed[0] != point:
            return
        self.armed = None
        self._pipe.send(armed)
        if armed[1] == "no answer":
            raise Unavailable("postgres", "the connection was lost during a commit")
        os.kill(os.getpid(), {"kill": signal.SIGKILL, "pause": signal.SIGSTOP}[armed[1]])

    def around(self, call, before=None, after=None):
        async def trapped(*arguments, **options):
            self.reach(before)
            result = await call(*arguments, **options)
            self.reach(after)
            return result

        return trapped


def launch(service, config, log, pipe, armed, fencing, host):
    if host:
        host.enter()
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    traps = Traps(pipe, armed)
    true_time = time.time
    time.time = lambda: true_time() + traps.clock_offset_seconds
    steady._MANY_RUNNING = 2  # So that the faults also meet jobs that are read without their steady pods.
    _trap_transactions(traps)
    _trap_api_writes(traps)
    Producer.send = traps.around(Producer.send, "before sending the outbox", "after sending the outbox")
    Membership.commit = traps.around(Membership.commit, "before committing offsets")
    Inventory.write = traps.around(Inventory.write, "before writing Redis", "after writing Redis")
    Caller.carry_out = traps.around(Caller.carry_out, "after leasing", "before recording answers")
    _replace(epochs.take_over, traps.around(epochs.take_over, after="after taking over"))
    _trap_plans(traps)
    if not fencing:
        _replace(epochs.require_epoch, _any_epoch)
    sys.argv = ["phalanx", "run", service, "--config", str(config)]
    main()


def _trap_transactions(traps):
    editing, write = Store.editing, Edit.write

    async def trapped_write(edit, *arguments):
        edit.was_news = await write(edit, *arguments)
        if edit.was_news:
            traps.reach("before a commit")
        return edit.was_news

    @contextlib.asynccontextmanager
    async def trapped_editing(*arguments, **options):
        async with editing(*arguments, **options) as edit:
            yield edit
        if edit.was_news:
            traps.reach("after a commit")

    Store.editing, Edit.write = trapped_editing, trapped_write


def _trap_api_writes(traps):
    request = Kubernetes.request

    async def trapped(client, method, path, body=None, params=None, **options):
        answer = await request(client, method, path, body, params, **options)
        if method == "DELETE" and "/pods/" in path:
            traps.reach("after deleting a pod")
        elif method == "PUT" and "/resourceclaims/" in path:
            traps.reach("after allocating a claim" if path.endswith("/status") else "after marking a claim")
        elif "dryRun" not in (params or {}):
            traps.reach(_API_WRITES.get(f"{method} {path.rpartition('/')[2]}"))
        return answer

    Kubernetes.request = trapped


def _trap_plans(traps):
    commit = committing.commit

    async def trapped(*arguments, **options):
        """A resumed scheduler always tries its commit, however soon it hears that the pool is gone."""
        traps.reach("after planning")
        task = asyncio.create_task(commit(*arguments, **options))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    _replace(commit, trapped)


async def _any_epoch(transaction, epoch):
    return await transaction.value("SELECT date_part('epoch', clock_timestamp())")


def _replace(function, replacement):
    """In every module that has imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("phalanx.") and vars(module).get(function.__name__) is function:
            setattr(module, function.__name__, replacement)
