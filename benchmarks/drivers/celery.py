"""Celery on a throwaway Redis that syncs every write. Its program is peers/celery.py."""

import contextlib
import shutil
import subprocess
from collections.abc import AsyncIterator
from dataclasses import dataclass

from redis import Redis

from benchmarks.driver import PEERS, Missing, Site, run_to_end
from harness import Process
from harness.ports import Port

PYTHON = PEERS / ".venv/bin/python"
PROGRAM = (PYTHON, "-m", "benchmarks.peers.celery")


@dataclass(frozen=True)
class CeleryDriver:
    children: int = 0

    @property
    def label(self) -> str:
        return "Celery, synced Redis" + (f", {self.children} children" if self.children else "")

    def version(self) -> str:
        if not shutil.which("redis-server"):
            raise Missing("install redis-server")
        if not PYTHON.with_name("celery").exists():
            raise Missing("run `make bench-peers`")
        script = "import celery; print(celery.__version__)"
        return f"Celery {subprocess.check_output([PYTHON, '-c', script], text=True).strip()}"

    @contextlib.asynccontextmanager
    async def open(self, site: Site) -> AsyncIterator["CelerySession"]:
        port = Port()
        try:
            server = site.processes.start(
                *("redis-server", "--bind", "127.0.0.1", "--port", port.number),
                *("--dir", site.folder, "--save", ""),
                *("--appendonly", "yes", "--appendfsync", "always"),
            )
            server.wait_for_output("Ready to accept connections")
            with Redis("127.0.0.1", port.number) as redis:
                yield CelerySession(site, f"redis://{port.address}", server, redis, self.children)
        finally:
            port.release()


@dataclass(frozen=True)
class CelerySession:
    site: Site
    url: str
    server: Process
    redis: Redis
    children: int

    def servers(self) -> dict[str, int]:
        return {"Redis": self.server.pid}

    async def load(self, jobs: int) -> None:
        run_to_end(self.site.processes.start(*PROGRAM, self.url, "load", jobs))

    def start_worker(self, environment: dict[str, str]) -> Process:
        command = (*PROGRAM, self.url, "work", self.children)
        worker: Process = self.site.processes.start(*command, env=environment)
        return worker

    async def has_unfinished(self) -> bool:
        return bool(self.redis.exists("celery", "unacked"))

    async def count_succeeded(self) -> None:
        return None
