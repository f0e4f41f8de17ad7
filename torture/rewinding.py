"""The faults that take the store back in time, while its clients stay up."""

import contextlib
import random
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from harness import eventually
from harness.standby import Standby
from torture import losses, tables
from torture.deployment import POSTGRES_SETTINGS, Deployment
from torture.straddler import Straddler

_SECONDS_TO_NOTICE = 30


def promote_standby(deployment: Deployment, rng: random.Random) -> None:
    """Each promotion has a new standby. Brokers keep their address, which then leads to it."""
    with deployment.database_busy:
        primary = deployment.database
        assert primary
        standby = deployment.adopt(Standby(primary, **POSTGRES_SETTINGS))
        with _witnessed(deployment) as straddler:
            standby.fall_behind()
            straddler.hold()
            _run_ahead(deployment, rng)
            for link in deployment.database_links:
                link.redirect(None)
            primary.stop(crash=True)
            standby.promote()
            primary.start()
            losses.record(primary.url, standby.url, deployment.folder)
            deployment.database, deployment.url = standby, standby.url
            for link in deployment.database_links:
                link.redirect(standby.address)
            primary.__exit__()


def restore_backup(deployment: Deployment, rng: random.Random) -> None:
    [broker] = deployment.members["broker"]
    store, backup = deployment.folder / "store.db", deployment.folder / "backup.db"
    with deployment.database_busy, _witnessed(deployment) as straddler:
        with contextlib.closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as db:
            db.execute("VACUUM INTO ?", [str(backup)])
        straddler.hold()
        _run_ahead(deployment, rng)
        with broker.busy:
            broker.process.kill()
            losses.record(deployment.url, f"sqlite:///{backup}", deployment.folder)
            for suffix in ("-wal", "-shm"):
                Path(f"{store}{suffix}").unlink(missing_ok=True)
            backup.replace(store)
            # With no broker up, positions stay unique only if the clock has not gone back too.
            deployment.skew_file(broker.name).write_text(str(deployment.highest_skew))
            broker.process.start()


def told_to_observers(deployment: Deployment) -> list[tuple[str, str]]:
    """The first and last lost position of each rewind in the observers' logs."""
    logs = "".join(member.process.stderr for member in deployment.members["observer"])
    return re.findall(r"missed positions (\d+) to (\d+): the store went back", logs)


def _run_ahead(deployment: Deployment, rng: random.Random) -> None:
    """Until the observer has seen a transition that the copy lacks, and a little longer."""
    url = deployment.url
    beyond = tables.position(url, tables.head(url)) + 1
    passed = f"SELECT 1 FROM wl.observers WHERE position > {beyond}"
    eventually(lambda: tables.fetch(url, passed), "the observer to pass the copy")
    time.sleep(rng.uniform(0, 1))


@contextlib.contextmanager
def _witnessed(deployment: Deployment) -> Iterator[Straddler]:
    """Spares the observers until they have been told: a rewind shows only to those who saw more."""
    straddler = Straddler(deployment)
    with contextlib.ExitStack() as spared:
        for observer in deployment.members["observer"]:
            spared.enter_context(observer.busy)
        told, audited = set(told_to_observers(deployment)), tables.audited_rewinds(deployment.url)
        yield straddler
        straddler.finish()
        deadline = time.monotonic() + _SECONDS_TO_NOTICE
        while time.monotonic() < deadline and (
            set(told_to_observers(deployment)) == told
            or tables.audited_rewinds(deployment.url) == audited
        ):
            time.sleep(0.2)
