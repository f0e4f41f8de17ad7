"""Tells a mistake about TLS from an outage, where a server only hangs up on both."""

import asyncio
import contextlib
import ssl

from wakeline.outbox.external.errors import Misconfigured


async def check_lacks_tls(host: str | None, port: int, scheme: str) -> None:
    """Raises if a server that hung up on plain text answers a handshake. It sends nothing else."""
    with contextlib.suppress(OSError):
        with contextlib.suppress(ssl.SSLCertVerificationError):
            async with asyncio.timeout(5):
                trusting_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                await asyncio.open_connection(host, port, ssl=trusting_nobody)
        raise Misconfigured(f"it speaks TLS; write {scheme}://")


async def check_takes_client(host: str | None, port: int, context: ssl.SSLContext) -> None:
    """Raises the alert about a client's certificate, which in TLS 1.3 follows the handshake."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(2):
            reader, writer = await asyncio.open_connection(host, port, ssl=context)
            try:
                await reader.read(1)
            finally:
                writer.transport.abort()
