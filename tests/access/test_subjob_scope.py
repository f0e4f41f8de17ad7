"""Creating a subjob takes the permission to enqueue in its queue, and tokens limit what is seen."""

import uuid

import pytest
from msgspec.structs import replace

from wakeline_broker.access import Permission, Principal
from wakeline_broker.contract import EntryKind, Failure, State, Subjob
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.operations import redaction, scope, subjobs
from wakeline_broker.operations.caller import Caller
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.flow_moves import after, finish
from wakeline_stores.conformance.moves import NOW, cancel, id_of, new
from wakeline_stores.conformance.subjob_moves import abort, call_of, gather, lease, start_owner

WORK, ENQUEUE, VIEW = Permission.WORK, Permission.ENQUEUE, Permission.VIEW


@pytest.fixture
async def broker():
    store = open_store("memory://", auto_migrate=True)
    await start_owner(store)
    broker = Broker(store)
    yield broker
    await broker.close()
    await store.close()


def caller(broker, *permissions):
    return Caller(broker, Principal("token", frozenset(permissions), frozenset({"main"})))


async def create(caller, job, kind):
    call = await call_of(caller.store, "o", [], str(uuid.uuid4()), kind)
    return await subjobs.create_subjobs(caller, call.fence, call.entry, [job])


@pytest.mark.parametrize("kind", [EntryKind.GATHER, EntryKind.SPAWN])
async def test_a_subjob_takes_the_permission_to_enqueue_in_its_queue(broker, kind):
    for permissions, queue in (([WORK], "main"), ([WORK, ENQUEUE], "other")):
        with pytest.raises(Refusal) as refused:
            await create(caller(broker, *permissions), new("a", queue=queue), kind)
        assert refused.value.cause is Cause.PERMISSION_DENIED
    assert await create(caller(broker, WORK, ENQUEUE), new("a"), kind)


async def test_a_spawn_learns_nothing_of_a_job_in_another_queue(broker):
    await broker.runtime.store.enqueue([new("h", queue="other", unique_key="u")], NOW)
    worker = caller(broker, WORK, ENQUEUE)
    met = await create(worker, new("a", unique_key="u"), EntryKind.SPAWN)
    assert [each.job_id for each in met.first] == [scope.TAKEN]
    with pytest.raises(Refusal, match="does not reach the parent"):
        await create(worker, after("b", "h"), EntryKind.SPAWN)


async def test_a_list_of_subjobs_withholds_outputs_failures_and_other_queues(broker):
    store = broker.runtime.store
    await gather(store, "o", "ab")
    await gather(store, "o", "c", "beyond", queue="other")
    await lease(store)
    await finish(store, "a", output=b"secret")
    await abort(store, "b")
    await cancel(store, "c")

    [a, b], _ = await subjobs.list_subjobs(caller(broker, VIEW), id_of("o"), "all")
    assert a.output == redaction.WITHHELD_CONTENT
    assert replace(b.failure, message="") == Failure("Withheld", "")
    trusted = caller(broker, VIEW, Permission.VIEW_SENSITIVE)
    [a, _], _ = await subjobs.list_subjobs(trusted, id_of("o"), "all")
    assert a.output.data == b"secret"
    beyond = await subjobs.list_subjobs(trusted, id_of("o"), "beyond")
    assert beyond == ([Subjob("", "", "", State.CANCELLED)], 1)
