import asyncio
import os
from pathlib import Path

from phalanx.config.loading import load_settings
from phalanx.runtime.reloading import follow_config
from phalanx.runtime.service import Service


async def test_settings_that_came_through_a_pipe_stay_in_force():
    reading, writing = os.pipe()
    os.write(writing, b"jobs: {namespaces: [vision]}")
    os.close(writing)
    path = Path(f"/dev/fd/{reading}")
    service = Service("test", load_settings(path, {}), asyncio.Event())

    await asyncio.wait_for(follow_config(path, [service]), 5)

    os.close(reading)
    assert service.settings.jobs.namespaces == ("vision",)
