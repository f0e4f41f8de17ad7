"""What a deleted job leaves of its journal is freed in steps of a bounded size."""

import pytest

from wakeline_broker.contract import State, SubjobRange
from wakeline_stores.conformance import journal_moves as journal
from wakeline_stores.conformance.flow_moves import finish
from wakeline_stores.conformance.moves import AUDIT, NOW, get, start
from wakeline_stores.conformance.subjob_moves import abort, gather, lease
from wakeline_stores.sql.journals import trimming


@pytest.mark.parametrize(("bound", "most"), [("_ROWS", 2), ("_BYTES", 150)])
async def test_a_deletion_frees_a_bounded_part_of_a_journal_and_trimming_the_rest(
    store_url, make_store, monkeypatch, bound, most
):
    monkeypatch.setattr(trimming, bound, most)
    store, value = make_store(store_url), b"x" * 100
    owner, other = await start(store, "o"), await start(store, "k")
    await gather(store, "o", "abcde")
    for number in range(5):
        await journal.write(store, journal.record(owner, str(number), value))
        await journal.send(store, journal.signal("s", value, to="o"))
    await journal.write(store, journal.record(other, "kept"))
    assert await lease(store) == "abcde"
    for label in "abcd":
        await finish(store, label, output=value)
    await abort(store, "e")
    await abort(store, "o")
    assert await store.purge(State.SUCCEEDED, NOW + 1, 10) == 4

    async def left():
        each = [SubjobRange(owner.seq, 1, place, place + 1) for place in range(5)]
        subjobs = sum(map(len, await store.subjobs(each, 2**30)))
        signals, _ = await store.signals(owner.seq, 0, 100, 2**30)
        return len(await journal.names(store, owner.seq)), len(signals), subjobs

    assert await store.delete([(await get(store, "o")).seq], AUDIT) == [True]
    assert min(await left()) == 3
    assert await store.purge(State.DEAD_LETTERED, NOW + 1, 10) == 0
    assert [await store.trim_journals() for _ in range(3)] == [True, True, False]
    assert await left() == (0, 0, 0)
    assert await journal.names(store, other.seq) == ["kept"]
    assert await store.purge(State.DEAD_LETTERED, NOW + 1, 10) == 1
