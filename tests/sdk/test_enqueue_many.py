import pytest

from wakeline import App, ArgumentMismatch, BrokerUnavailable, EnqueueIncomplete
from wakeline.client.enqueueing.bulk import BATCH_ITEMS, FIRST_ITEMS

COUNT = 2 * BATCH_ITEMS + 5


def stored_ids(app):
    return [job.id for job in app.admin.jobs()][::-1]


def test_many_jobs_are_stored_in_order(app, add):
    handles = app.enqueue_many(add.call(n) for n in range(COUNT))
    assert stored_ids(app) == [handle.id for handle in handles]
    assert handles[-1].payload() == {"a": COUNT - 1}
    assert app.enqueue_many([]) == []


async def test_a_coroutine_stores_them_in_order_too(app, add):
    handles = await app.aenqueue_many([add.call(1)] * COUNT)
    assert len(handles) == COUNT
    assert stored_ids(app) == [handle.id for handle in handles]


def test_large_payloads_are_split_across_requests(app):
    app.enqueue_many([app.call("big", {"t": "x" * 1_500_000})] * 5)
    assert len(stored_ids(app)) == 5


def test_calls_are_read_no_more_than_two_batches_ahead(app, add, raw):
    def calls():
        yield from [add.call(1)] * (3 * BATCH_ITEMS)
        assert raw.queue("sums").scheduled >= BATCH_ITEMS

    assert len(app.enqueue_many(calls())) == 3 * BATCH_ITEMS


def test_everything_before_a_bad_call_is_committed_and_listed(app, add):
    with pytest.raises(EnqueueIncomplete, match="2 jobs were committed") as caught:
        app.enqueue_many(add.call(n) for n in [1, 2, "three", 4])
    assert isinstance(caught.value.__cause__, ArgumentMismatch)
    assert [handle.id for handle in caught.value.committed.values()] == stored_ids(app)


def test_a_job_that_the_broker_refuses_does_not_stop_the_rest(app, add):
    bad = add.using()
    bad._template.fields["priority"] = 5000  # Only the broker will notice.
    with pytest.raises(EnqueueIncomplete, match="1 refused") as caught:
        app.enqueue_many([*[add.call(1)] * BATCH_ITEMS, bad.call(2), add.call(3)])
    assert list(caught.value.refused) == [BATCH_ITEMS]
    assert [handle.id for handle in caught.value.committed.values()] == stored_ids(app)
    assert BATCH_ITEMS + 1 in caught.value.committed


def test_an_outage_part_way_says_what_is_committed_and_what_is_in_doubt(start_broker, sqlite_url):
    broker = start_broker(sqlite_url)
    app = App(broker.address, patience=0.2)

    def calls():
        yield from [app.call("job")] * (FIRST_ITEMS + 2 * BATCH_ITEMS + 1)
        broker.kill()
        yield from [app.call("job")] * (3 * BATCH_ITEMS)

    with pytest.raises(EnqueueIncomplete) as caught:
        app.enqueue_many(calls())
    assert isinstance(caught.value.__cause__, BrokerUnavailable)
    assert len(caught.value.committed) >= BATCH_ITEMS
    assert len(caught.value.unknown) == BATCH_ITEMS
    broker.start()
    committed = {handle.id for handle in caught.value.committed.values()}
    unknown = {handle.id for handle in caught.value.unknown.values()}
    assert committed <= set(stored_ids(App(broker.address))) <= committed | unknown


def test_an_oversized_payload_is_named_by_its_index(app):
    said = "1 job was committed; the call at index 1 failed, and no later one was sent"
    with pytest.raises(EnqueueIncomplete, match=said):
        app.enqueue_many(app.call("job", {"t": "x" * size}) for size in (1, 2**21, 1))
    assert len(stored_ids(app)) == 1
