"""A file beside the database that holds disk space back."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

_BLOCK = 256 * 1024


class Reserve:
    def __init__(self, database: Path) -> None:
        self._database = database.resolve()

    def size(self) -> int:
        return self._size_of(".reserve")

    def database_size(self) -> int:
        return self._size_of("")

    def within_reach(self) -> int:
        """The bytes that are free, or would be without the reserve and the write-ahead log."""
        free = shutil.disk_usage(self._database.parent).free
        return free + self.size() + self._size_of("-wal")

    def fill(self, size: int) -> None:
        """Grow to this size, or as far as the disk allows. Random bytes cannot be compressed."""
        try:
            with open(self._path(".reserve"), "ab", buffering=0, opener=_private) as file:
                while (missing := size - file.tell()) > 0:
                    file.write(os.urandom(min(missing, _BLOCK)))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise

    def release(self, most: int | None = None) -> None:
        with suppress(FileNotFoundError):
            os.truncate(self._path(".reserve"), 0 if most is None else max(0, self.size() - most))

    def _path(self, suffix: str) -> Path:
        return Path(f"{self._database}{suffix}")

    def _size_of(self, suffix: str) -> int:
        try:
            return self._path(suffix).stat().st_size
        except FileNotFoundError:
            return 0


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
