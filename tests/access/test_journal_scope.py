"""Tokens and redaction cover a job's entries and signals."""

import pytest

from wakeline_broker.access import Permission, Principal
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.operations import journals, redaction, signals
from wakeline_broker.operations.caller import Caller
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.journal_moves import failed, receive, record, send, signal, write
from wakeline_stores.conformance.moves import FAILURE, id_of, start


@pytest.fixture
async def broker():
    store = open_store("memory://", auto_migrate=True)
    lease = await start(store)
    await send(store, signal("s", b"secret"))
    await write(store, record(lease, "a", b"secret"))
    await write(store, failed(lease, "b"))
    await write(store, receive(lease, "s", offer=1, set_aside=FAILURE))
    broker = Broker(store)
    yield broker
    await broker.close()
    await store.close()


def caller(broker, *permissions, queue="main"):
    return Caller(broker, Principal("token", frozenset(permissions), frozenset({queue})))


async def test_values_and_failures_take_the_permission_to_view_sensitive_data(broker):
    async def seen_by(*permissions):
        [done, failure, _], _ = await journals.list_entries(
            caller(broker, *permissions), id_of("a")
        )
        [sent], _ = await signals.list_signals(caller(broker, *permissions), id_of("a"))
        return {done.value.data, sent.value.data}, {failure.failure.type, sent.set_aside.type}

    assert await seen_by(Permission.VIEW) == ({redaction.WITHHELD_CONTENT.data}, {"Withheld"})
    assert await seen_by(Permission.VIEW, Permission.VIEW_SENSITIVE) == (
        {b"secret"},
        {FAILURE.type},
    )


async def test_a_signal_takes_the_permission_to_enqueue_and_lists_keep_to_their_queues(broker):
    stranger = caller(broker, *Permission, queue="other")
    for act in (
        lambda: signals.send_signal(caller(broker, Permission.WORK, Permission.VIEW), signal("s")),
        lambda: signals.send_signal(stranger, signal("s")),
        lambda: signals.list_signals(stranger, id_of("a")),
        lambda: journals.list_entries(stranger, id_of("a")),
    ):
        with pytest.raises(Refusal) as refused:
            await act()
        assert refused.value.cause is Cause.PERMISSION_DENIED
    await signals.send_signal(caller(broker, Permission.ENQUEUE), signal("s"))
    assert len((await signals.list_signals(caller(broker, Permission.VIEW), id_of("a")))[0]) == 2
