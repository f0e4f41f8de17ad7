"""A proxy that turns PostgreSQL's clients away in the words of a pooler."""

import contextlib
import struct

from harness.proxy import Proxy

_TLS_REQUEST = struct.pack("!II", 8, 80877103)


class Pooler(Proxy):
    """While `refusal` is a SQLSTATE, it answers each login and each statement with that error.

    Like Supavisor's, the error is FATAL and names no source file.
    """

    refusal = None

    async def _pump(self, link, reader, writer, *, is_response):
        if is_response:
            await super()._pump(link, reader, writer, is_response=True)
            return
        to_client = link._writers[0]
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 18):
                if self.refusal and data != _TLS_REQUEST:
                    fields = f"SFATAL\0VFATAL\0C{self.refusal}\0Mno room in the pool\0\0".encode()
                    error = b"E" + struct.pack("!I", len(fields) + 4) + fields
                    # With ReadyForQuery, the client takes it for the statement's own error.
                    to_client.write(error + b"Z\0\0\0\5I")
                else:
                    writer.write(data)
        writer.close()
