"""A loopback proxy that makes the link to a server slow. Arguments: PORT, TARGET_PORT, RATE.

All connections share RATE bytes a second in each direction, and take turns as on a real link.
"""

import asyncio
import contextlib
import sys
import time

HOST = "127.0.0.1"
_PACKET = 16 * 1024
# Timers fire late. A link that could not make that up would fall short of its rate.
_SLACK = 0.02


class _Direction:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._free_at = 0.0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(_PACKET):
                now = time.monotonic()
                self._free_at = max(self._free_at, now - _SLACK) + len(data) / self._rate
                await asyncio.sleep(self._free_at - now)
                sink.write(data)
                await sink.drain()


async def serve(port: int, target_port: int, rate: float) -> None:
    up, down = _Direction(rate), _Direction(rate)

    async def link(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(HOST, target_port)
        await asyncio.gather(up.carry(from_client, to_server), down.carry(from_server, to_client))

    server = await asyncio.start_server(link, HOST, port)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
