"""A lease's token: its seq, attempt and stamp. With the worker's id, that is the fence."""

import re

_TOKEN = re.compile(r"([0-9]{1,18})\.([0-9]{1,9})(?:\.([0-9]{1,18}))?")


def make(seq: int, attempt: int, stamp: int) -> str:
    return f"{seq}.{attempt}.{stamp}"


def read(token: str) -> tuple[int, int, int]:
    """A token that no broker made names no lease, and so is answered as stale."""
    match = _TOKEN.fullmatch(token)
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else (0, 0, 0)
