import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from harness import eventually
from wakeline import App, LostRange, Refused, State
from wakeline.client.subscriptions import TailSource
from wakeline.v1 import observer_pb2


def test_a_tail_starts_now_and_fetches_payloads_on_request(app, add):
    add.enqueue(1)
    with app.tail() as feed:
        handle = add.enqueue(2)
        transition = next(feed)
    assert (transition.job_id, transition.state) == (handle.id, State.SCHEDULED)
    assert transition.payload() == {"a": 2}


def test_a_tail_can_start_in_the_past_and_filter(app, add):
    handles = [add.enqueue(1), app.enqueue("other"), add.enqueue(2)]
    handles[1].cancel()
    handles[2].cancel()
    with app.tail(from_start=True, states=[State.CANCELLED], name="add") as feed:
        assert next(feed).job_id == handles[2].id
    with app.tail(from_start=True) as feed:
        first = next(feed).position
    with app.tail(after=first) as feed:
        assert next(feed).job_id == handles[1].id


def test_a_tail_resumes_without_a_gap_or_a_repeat(app, add, start_proxy):
    proxy = start_proxy(app.url)
    with App(proxy.address).tail() as feed:
        for _ in range(3):
            proxy.cut()
            handles = app.enqueue_many([add.call(1)] * 2)
            assert [step.job_id for step in islice(feed, 2)] == [each.id for each in handles]


async def test_an_async_tail_resumes_after_a_cut_and_after_a_cancelled_read(app, add, start_proxy):
    proxy = start_proxy(app.url)
    async with App(proxy.address).atail() as feed:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await anext(feed)
        add.enqueue(1)
        assert await (await anext(feed)).apayload() == {"a": 1}
        proxy.cut()
        second = add.enqueue(2)
        assert (await anext(feed)).job_id == second.id


def test_closing_ends_an_iteration_in_another_thread(app, add):
    seen = []
    with ThreadPoolExecutor(1) as thread:
        with app.tail() as feed:
            reading = thread.submit(seen.extend, feed)
            add.enqueue(1)
            eventually(lambda: seen)
        reading.result()


def test_a_lost_range_is_told(caplog):
    response = observer_pb2.TailResponse(position=9, lost=observer_pb2.LostRange(first=2, last=9))
    told = []
    TailSource(App(), on_lost=told.append).unpack(response)
    TailSource(App()).unpack(response)
    assert told == [LostRange(2, 9)]
    assert "2 to 9: the feed's retention dropped them" in caplog.text


def test_a_tail_fails_at_once_when_history_is_off(start_quick_broker):
    with pytest.raises(Refused) as refusal:
        next(App(start_quick_broker(history="off").address).tail())
    assert refusal.value.reason == "HISTORY_OFF"


async def test_hints_name_the_queue_that_has_work(app, add):
    with app.hints() as hints:
        async with app.ahints(["sums"]) as async_hints:
            add.enqueue(1)
            assert next(hints) == await anext(async_hints) == "sums"


def test_a_transition_describes_its_job_and_outlasts_its_payload(app, add):
    handle = add.using(key="acme").enqueue(1)
    ended = handle.cancel()
    assert ended.state is State.CANCELLED
    with app.tail(from_start=True, states=[State.CANCELLED]) as feed:
        seen = next(feed)
    with app.tail(from_start=True) as feed:
        unread = next(feed)

    assert (seen.job_id, seen.name, seen.queue, seen.key) == (handle.id, "add", "sums", "acme")
    assert (seen.position > 0, seen.attempt, seen.time) == (True, 0, ended.ended_at)
    assert seen.payload() == {"a": 1}
    app.admin.delete([handle.id])
    assert unread.payload() is None


async def test_a_transitions_payload_is_fetched_once(app, add):
    handle = add.enqueue(1)
    handle.cancel()
    with app.tail(from_start=True) as feed:
        first, second = next(feed), next(feed)
    assert first.payload() == await second.apayload() == {"a": 1}
    app.admin.delete([handle.id])
    assert second.payload() == await first.apayload() == {"a": 1}
