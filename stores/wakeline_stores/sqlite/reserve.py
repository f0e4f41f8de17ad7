"""A file beside the database that holds disk space back."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

_BLOCK = 256 * 1024


class Reserve:
    def __init__(self, database: Path) -> None:
        self._database = str(database.resolve())
        self._folder = os.path.dirname(self._database)

    def size(self) -> int:
        return self._size_of(".reserve")

    def database_size(self) -> int:
        return self._size_of("")

    def log_size(self) -> int:
        return self._size_of("-wal")

    def free(self) -> int:
        return shutil.disk_usage(self._folder).free

    def fill(self, size: int) -> None:
        """Grow to this size, or as far as the disk allows. Random bytes cannot be compressed."""
        try:
            with open(self._path(".reserve"), "ab", buffering=0, opener=_private) as file:
                while (missing := size - file.tell()) > 0:
                    file.write(os.urandom(min(missing, _BLOCK)))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise

    def release(self, size: int) -> None:
        with suppress(FileNotFoundError):
            os.truncate(self._path(".reserve"), max(0, self.size() - size))

    def _path(self, suffix: str) -> str:
        return self._database + suffix

    def _size_of(self, suffix: str) -> int:
        try:
            return os.path.getsize(self._path(suffix))
        except FileNotFoundError:
            return 0


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
