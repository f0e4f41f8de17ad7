"""DBOS, which runs in its caller and so times itself. Its program is peers/dbos.py."""

import contextlib
import subprocess
from collections.abc import AsyncIterator
from dataclasses import dataclass

from benchmarks.driver import PEERS, Missing, Site, run_to_end
from benchmarks.trial import Figures

PYTHON = PEERS / ".venv/bin/python"


@dataclass(frozen=True)
class DbosDriver:
    label = "DBOS"

    def version(self) -> str:
        if not PYTHON.with_name("dbos").exists():
            raise Missing("run `make bench-peers`")
        script = "from importlib.metadata import version; print(version('dbos'))"
        return f"DBOS {subprocess.check_output([PYTHON, '-c', script], text=True).strip()}"

    @contextlib.asynccontextmanager
    async def open(self, site: Site) -> AsyncIterator[Site]:
        yield site


async def recorded_calls(site: Site, jobs: int, signals: int) -> Figures:
    program = site.processes.start(PYTHON, "-m", "benchmarks.peers.dbos", site.url, jobs, signals)
    figures: Figures = run_to_end(program).json_lines()[-1]
    return figures
