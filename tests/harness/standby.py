"""An asynchronous standby of a throwaway PostgreSQL, which can fall behind and be promoted."""

import os
from urllib.parse import urlsplit

from harness.postgres import Cluster, _owner, query
from harness.waiting import eventually


class Standby(Cluster):
    """A context manager. Keywords are PostgreSQL settings."""

    def __init__(self, primary, **settings):
        super().__init__(primary.binaries, **settings)
        self._primary = primary

    @property
    def both(self):
        """The URL that lists the primary and then the standby."""
        return self._primary.url.replace(
            self._primary.address, f"{self._primary.address},{self.address}"
        )

    def fall_behind(self):
        """Takes all that the primary has committed so far, and nothing after it."""
        [(written,)] = query(self._primary.url, "SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: query(self.url, "SELECT WHERE pg_last_wal_replay_lsn() >= $1", written))
        query(self.url, "ALTER SYSTEM SET primary_conninfo = ''")
        query(self.url, "SELECT pg_reload_conf()")
        eventually(lambda: not query(self.url, "SELECT FROM pg_stat_wal_receiver"))

    def promote(self):
        [(promoted,)] = query(self.url, "SELECT pg_promote()")
        assert promoted, self.log

    def _initialise(self, _password):
        primary = self._primary
        self.url = primary.url.replace(urlsplit(primary.url).netloc.split("@")[1], self.address)
        if owner := _owner():
            os.chown(self._folder, owner["user"], owner["group"])
        copy = self._spawn(
            *("pg_basebackup", "-D", "data", "-d", primary.url),
            *("--write-recovery-conf", "--checkpoint=fast", "--no-sync"),
        )
        assert copy.wait() == 0, f"pg_basebackup failed:\n{self.log}"
