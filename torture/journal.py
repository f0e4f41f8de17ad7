"""Files of tab-separated lines that survive SIGKILL. Each has one writer."""

import mmap
import os
import time
from collections.abc import Iterator
from pathlib import Path


def now() -> float:
    """A time that all the run's processes share, and that no skewed clock touches."""
    return time.monotonic()


class Journal:
    """Writes to a mapped file, so a line costs no system call and is never left in a buffer."""

    def __init__(self, folder: Path, topic: str) -> None:
        self._file = (folder / f"{topic}.{os.getpid()}-{time.time_ns()}.tsv").open("w+b")
        self._file.truncate(mmap.PAGESIZE)
        self._map = mmap.mmap(self._file.fileno(), 0)

    def add(self, *fields: object) -> None:
        self.write("\t".join(map(str, fields)) + "\n")

    def write(self, lines: str) -> None:
        data, end = lines.encode(), self._map.tell()
        if end + len(data) > len(self._map):
            self._map.close()
            self._file.truncate(end + len(data) + min(end, 1 << 24))
            self._map = mmap.mmap(self._file.fileno(), 0)
            self._map.seek(end)
        self._map.write(data)


def read(folder: Path, topic: str) -> Iterator[list[str]]:
    """The fields of every writer's lines, less any that a kill tore."""
    for path in sorted(folder.glob(f"{topic}.*.tsv")):
        with path.open(encoding="utf-8") as file:
            for line in file:
                if "\0" in line or line[-1] != "\n":
                    break
                yield line[:-1].split("\t")
