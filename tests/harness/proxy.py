"""A loopback TCP proxy that fails the way networks do."""

import asyncio
import contextlib
import threading
import time

from harness.http2 import StreamActivity
from harness.waiting import PATIENCE


class Proxy:
    """Forwards `address` to `target`.

    With `idle_limit`, it closes a connection once the server has sent no data on one of its open
    gRPC streams for that many seconds. As with real HTTP/2 proxies, pings do not count.
    """

    def __init__(self, target, *, idle_limit=None):
        self._target = _loopback(target)
        self._idle_limit = idle_limit
        self._links = set()
        self._silent = False
        self._doomed = None
        self.requests = bytearray()  # Everything that was passed on to the server.
        self.connections = 0
        self.dropped_responses = 0
        self.idle_closures = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def cut(self):
        """Resets the open connections. New ones work."""
        self._run(self._cut())

    def redirect(self, target):
        """Resets the open connections. New ones go to `target`, or are reset if that is None."""
        self._target = target and _loopback(target)
        self.cut()

    def go_silent(self):
        """Swallows all traffic and closes nothing, on open connections and on new ones."""
        self._run(self._go_silent())

    def recover(self):
        """New connections work again. Those that went silent stay so, as after a NAT's restart."""
        self._silent = False

    def drop_response(self, containing=b""):
        """Loses the server's next bytes that contain these, along with their connection."""
        self._doomed = containing

    def close(self):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    async def _cut(self):
        for link in self._links:
            link.abort()

    async def _go_silent(self):
        self._silent = True
        for link in self._links:
            link.silent = True

    async def _close(self):
        self._server.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await self._cut()
            await asyncio.wait(others, timeout=0.1)

    async def _serve(self, from_client, to_client):
        self.connections += 1
        try:
            if not (target := self._target):
                raise ConnectionRefusedError
            from_server, to_server = await asyncio.open_connection(*target)
        except OSError:
            to_client.transport.abort()
            return
        link = _Link(to_client, to_server, self._silent)
        self._links.add(link)
        watch = asyncio.create_task(self._close_when_idle(link)) if self._idle_limit else None
        await asyncio.gather(
            self._pump(link, from_client, to_server, is_response=False),
            self._pump(link, from_server, to_client, is_response=True),
        )
        if watch:
            watch.cancel()
        link.abort()
        self._links.remove(link)

    async def _pump(self, link, reader, writer, *, is_response):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 18):
                if link.silent:
                    continue
                if is_response and self._doomed is not None and self._doomed in data:
                    self._doomed = None
                    self.dropped_responses += 1
                    link.abort()
                    return
                if self._idle_limit:
                    link.activity.record(data, time.monotonic(), is_response=is_response)
                writer.write(data)
                if not is_response:
                    self.requests += data
                await writer.drain()
        if not link.silent:
            writer.close()

    async def _close_when_idle(self, link):
        while link.activity.longest_silence(time.monotonic()) < self._idle_limit:
            await asyncio.sleep(0.1)
        self.idle_closures += 1
        link.abort()


def _loopback(address):
    host, port = address.rsplit(":", 1)
    assert host == "127.0.0.1", "the proxy is for loopback only"
    return host, int(port)


class _Link:
    def __init__(self, to_client, to_server, silent):
        self._writers = (to_client, to_server)
        self.silent = silent
        self.activity = StreamActivity()

    def abort(self):
        for writer in self._writers:
            writer.transport.abort()
