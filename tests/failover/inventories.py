"""A writer and a reader of one inventory, as an observer and a scheduler are."""

import asyncio
import contextlib

from phalanx.adapters.redis.inventory import Changes, Cursor, open_inventory
from phalanx.config.settings import RedisSettings
from phalanx.model.errors import Unavailable
from phalanx.model.nodes.cluster import Surroundings
from tests.rig.waiting import until


class Ends:
    def __init__(self, writer, reader):
        self.writer, self.reader = writer, reader
        self.changed = asyncio.Event()

    async def listen(self):
        while True:
            with contextlib.suppress(Unavailable):
                await self.reader.signal_changes(self.changed)
            await asyncio.sleep(0.05)

    async def agree(self):
        """Waits until a write is announced to the reader, which then reads it."""

        async def passes():
            with contextlib.suppress(Unavailable):
                await asyncio.gather(self.writer.ping(), self.reader.ping())
                cursor = await self.writer.write(1, Cursor(), Changes({}, Surroundings(), whole=True))
                cursor = await self.writer.write(1, cursor, Changes({"gone": None}))
                found = await self.reader.read(Cursor())
                return self.changed.is_set() and found is not None and found[0] == cursor

        self.changed.clear()
        await until(passes)


@contextlib.asynccontextmanager
async def both_ends(url):
    settings = RedisSettings(url=url)
    async with open_inventory(settings, "test") as writer, open_inventory(settings, "test") as reader:
        ends = Ends(writer, reader)
        async with asyncio.TaskGroup() as group:
            listening = group.create_task(ends.listen())
            await ends.agree()
            yield ends
            listening.cancel()
