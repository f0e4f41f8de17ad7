"""Holds up one method of the store of a broker on a thread, as a slow link would."""

import asyncio
import concurrent.futures


class Stall:
    """Within `with`, calls wait if `when(*arguments)`. `calls` has every call's arguments."""

    def __init__(self, broker, method, when=lambda *_: True):
        self.calls = []
        self._ended = concurrent.futures.Future()
        self._ended.set_running_or_notify_cancel()  # So that no waiter can cancel it.
        store = broker.server.broker.runtime.store
        call = getattr(store, method)

        async def stalled(*arguments):
            self.calls.append(arguments)
            if when(*arguments):
                await asyncio.wrap_future(self._ended)
            return await call(*arguments)

        setattr(store, method, stalled)

    def end(self):
        if not self._ended.done():
            self._ended.set_result(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()
