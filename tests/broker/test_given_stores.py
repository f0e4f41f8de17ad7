"""A broker on a store that is given in Python, or that does not classify its faults."""

import errno
from contextlib import closing

import pytest

from wakeline import App
from wakeline_broker.contract import StoreUnreachable
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.server import BrokerError, Settings, running
from wakeline_broker.shell.clock import Clock
from wakeline_broker.shell.health import Health
from wakeline_broker.stores import open_store


def wrapping(cause):
    error = RuntimeError("the driver's own")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("fault", "outage"),
    [
        (ConnectionResetError(), True),
        (TimeoutError(), True),
        (StoreUnreachable("away"), True),
        (wrapping(OSError(errno.EHOSTUNREACH, "no route")), True),
        (KeyError("a bug"), False),
        (wrapping(PermissionError()), False),
    ],
)
async def test_without_a_classifier_only_the_networks_faults_are_waited_out(fault, outage):
    async def call():
        raise fault

    health = Health(object(), Clock(), 1)
    with pytest.raises(Refusal):
        await health.guard(call())
    health.recover()
    assert (health.ready, health.fatal) == ((True, None) if outage else (False, fault))


@pytest.mark.parametrize("as_factory", [False, True])
async def test_a_broker_takes_a_store_or_a_factory_and_closes_only_what_it_made(
    store_url, as_factory, monkeypatch
):
    store, closed = open_store(store_url, schema="billing"), []
    close = store.close

    async def note():
        closed.append(True)

    monkeypatch.setattr(store, "close", note)
    given = (lambda: store) if as_factory else store
    try:
        async with running(Settings(given, auto_migrate=True, listen="127.0.0.1:0")) as server:
            with closing(App(server.address)) as app:
                handle = await app.aenqueue("a")
            assert server.broker.outbox_backlog.outbox.schema == "billing"
        assert bool(closed) == as_factory
        assert await store.load(ids=[handle.id])
    finally:
        await close()


async def test_what_is_no_store_is_refused_in_words():
    with pytest.raises(BrokerError, match="give a URL, a store, or a function"):
        async with running(Settings(7, listen="127.0.0.1:0")):
            pass
