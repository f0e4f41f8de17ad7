"""Who this process is, for the audit log."""

import getpass
import os
import socket
from functools import cache


@cache
def actor_metadata() -> tuple[tuple[str, str | bytes], ...]:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    return (("wakeline-actor-bin", f"{user}@{socket.gethostname()}".encode(errors="replace")),)
