"""No SQLite connection's thread outlives the event loop that it answers to."""

import asyncio
import logging
import sqlite3
import threading
import time
from contextlib import asynccontextmanager

import pytest

from harness import PATIENCE
from wakeline.outbox import SqlOutbox
from wakeline_broker.contract import StoreError
from wakeline_stores.sqlite import SqliteStore


@asynccontextmanager
async def closed_after(thing):
    try:
        yield thing
    finally:
        await thing.close()


async def failed_store_open(path):
    path.mkdir()
    async with closed_after(SqliteStore(f"sqlite:///{path}")) as store:
        with pytest.raises(StoreError, match="unable to open"):
            await store.verify()


async def failed_outbox_open(path):
    async with closed_after(SqlOutbox(f"sqlite:///{path}/absent.db")) as outbox:
        with pytest.raises(sqlite3.OperationalError, match="unable to open"):
            await outbox.initialise()


async def cancelled_open(path):
    path.touch()
    async with closed_after(SqliteStore(f"sqlite:///{path}")) as store:
        opening = asyncio.create_task(store.verify())
        await asyncio.sleep(0)
        assert opening.cancel()
        await asyncio.wait([opening])


async def calls_during_and_after_a_close(path):
    store = SqliteStore(f"sqlite:///{path}", auto_migrate=True)
    await store.verify()
    closing = asyncio.create_task(store.close())
    while not closing.done():
        await asyncio.gather(store.counts(), return_exceptions=True)
    with pytest.raises(StoreError, match="is closed"):
        await store.save_workers([], 0)


@pytest.mark.parametrize(
    "use", [failed_store_open, failed_outbox_open, cancelled_open, calls_during_and_after_a_close]
)
def test_a_closed_store_or_outbox_leaves_no_thread_behind(use, tmp_path, monkeypatch, caplog):
    def dawdle(record):
        time.sleep(0.005)  # The thread logs each call, so here it falls behind the loop.

    faults, others = [], set(threading.enumerate())
    monkeypatch.setattr(threading, "excepthook", lambda hooked: faults.append(hooked.exc_value))
    monkeypatch.setattr(logging.getLogger("aiosqlite"), "filters", [dawdle])
    caplog.set_level(logging.DEBUG, "aiosqlite")

    asyncio.run(use(tmp_path / "store.db"))

    for thread in set(threading.enumerate()) - others:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    assert faults == []
