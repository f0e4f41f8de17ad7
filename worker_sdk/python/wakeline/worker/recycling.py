"""When a process has run enough jobs, or grown enough, to be replaced."""

import re
from dataclasses import dataclass
from typing import Self

import psutil

from wakeline.errors import Refused
from wakeline.limits import check_integer

_MOST = 2**63 - 1
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) ?([kmgt])(i?)b?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Recycling:
    """Each process counts the jobs that it ran itself, and its own resident memory."""

    max_jobs: int | None = None
    max_memory: int | None = None

    @classmethod
    def checked(cls, max_jobs: int | None, max_memory: int | str | None) -> Self:
        if isinstance(max_memory, str):
            max_memory = _read_size(max_memory)
        return cls(
            None if max_jobs is None else check_integer("max_jobs", max_jobs, 1, _MOST),
            None if max_memory is None else check_integer("max_memory", max_memory, 1, _MOST),
        )

    def __bool__(self) -> bool:
        return bool(self.max_jobs or self.max_memory)

    def reason(self, process: psutil.Process, jobs: int) -> str | None:
        """Why the process is due for replacing, after so many jobs."""
        if self.max_jobs and jobs >= self.max_jobs:
            return f"it has taken {jobs:,} job(s)"
        if self.max_memory and (used := process.memory_info().rss) > self.max_memory:
            return f"it uses {used / 1e6:,.0f} MB"
        return None


def _read_size(text: str) -> int:
    if not (found := _SIZE.fullmatch(text.strip())):
        message = f"max_memory is {text!r}; write a size with its unit, such as 500MB or 2GiB"
        raise Refused(message, field="max_memory")
    unit: int = (1024 if found[3] else 1000) ** ("kmgt".index(found[2].lower()) + 1)
    return int(float(found[1]) * unit)
