"""A relay takes no more at a time than a slow link carries within its lease."""

import sqlite3
from contextlib import closing

import pytest

from wakeline.outbox import Envelope, SqlOutbox


@pytest.mark.parametrize("part", [{"payload": bytes(800_000)}, {"headers": {"a": "x" * 800_000}}])
async def test_a_claim_stops_at_two_mebibytes(tmp_path, part):
    outbox = SqlOutbox(f"sqlite:///{tmp_path / 'app.db'}")
    await outbox.migrate()
    try:
        with closing(sqlite3.connect(tmp_path / "app.db")) as db, db:
            fields = {"topic": "t", "type": "t", "payload": b""} | part
            outbox.write(db, [Envelope(**fields) for _ in range(8)])
        assert len(await outbox.claim("me", None, 1000, 10)) == 3
    finally:
        await outbox.close()
