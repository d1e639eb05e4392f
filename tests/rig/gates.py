"""Holds a service at a chosen call, so that a test can stage an interleaving."""

import asyncio
from contextlib import suppress
from pkgutil import resolve_name


class Gate:
    """Stops the first call of a coroutine function for which `when(*args)` holds, before or after it runs."""

    def __init__(self, monkeypatch, target, *, after=False, when=lambda *args, **kwargs: True):
        self.reached = asyncio.Event()
        self.passed = asyncio.Event()
        self._opened = asyncio.Event()
        self._error = None
        original = resolve_name(target)

        async def gated(*args, **kwargs):
            if self.reached.is_set() or not when(*args, **kwargs):
                return await original(*args, **kwargs)
            result = await original(*args, **kwargs) if after else None
            self.reached.set()
            # A paused process does not notice its time-outs either.
            with suppress(asyncio.CancelledError):
                await self._opened.wait()
            await self._opened.wait()
            try:
                if self._error is not None:
                    raise self._error
                return result if after else await original(*args, **kwargs)
            finally:
                self.passed.set()

        monkeypatch.setattr(target, gated)

    def open(self, error=None):
        """Let the call go on, or have it raise."""
        self._error = error
        self._opened.set()
