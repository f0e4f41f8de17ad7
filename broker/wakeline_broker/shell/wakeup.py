"""A wake-up that cannot be missed."""

import asyncio
from contextlib import suppress


class Wakeup:
    """Fired by anyone, awaited by one task. If that task is busy, its next wait ends at once."""

    def __init__(self) -> None:
        self._fired = asyncio.Event()

    def fire(self) -> None:
        self._fired.set()

    async def wait(self, seconds: float | None = None) -> None:
        if not self._fired.is_set():
            with suppress(TimeoutError):
                # Timers count whole milliseconds, and waking early would only mean waiting again.
                async with asyncio.timeout(None if seconds is None else max(seconds, 0) + 0.001):
                    await self._fired.wait()
        self._fired.clear()
