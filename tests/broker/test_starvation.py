"""Neither polls nor hints can keep a broker from claiming what is due."""

import asyncio

import pytest


def test_a_store_that_is_slower_than_the_poll_interval_still_hands_out_jobs(
    start_quick_broker, connect, monkeypatch
):
    broker = start_quick_broker(lease=60, poll_interval=0.01)
    store = broker.server.broker.runtime.store
    start_times = store.start_times

    async def slow_start_times(*arguments):
        await asyncio.sleep(0.03)
        return await start_times(*arguments)

    monkeypatch.setattr(store, "start_times", slow_start_times)
    client = connect(broker.address)
    job_id = client.enqueue("work")

    assert client.worker("work").claim()[0].job_id == job_id


@pytest.mark.parametrize("queues", [["high"], ["high", "middle"], None])
def test_a_flood_of_fruitless_hints_does_not_starve_a_later_queue(
    start_quick_broker, connect, monkeypatch, queues
):
    """Another broker's hints name no job, so they may all be about other workers' jobs."""
    broker = start_quick_broker(lease=60)
    runtime = broker.server.broker.runtime

    def hinted_during(call):
        async def hinted(*arguments):
            runtime.hints._hear(queues)
            return await call(*arguments)

        return hinted

    for name in ("start_times", "claim"):
        monkeypatch.setattr(runtime.store, name, hinted_during(getattr(runtime.store, name)))
    client = connect(broker.address)
    job_id = client.enqueue("work", queue="low")

    assert client.worker("work", queues=["high", "middle", "low"]).claim()[0].job_id == job_id
