"""Without LISTEN, everything works by polling."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import aeventually, eventually, specimen
from harness.pgbouncer import pgbouncer
from harness.postgres import query
from wakeline.v1 import types_pb2, worker_pb2
from wakeline_broker.contract import StoreError


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname != "INFO"]


def run_jobs(producer, consumer, name="work"):
    worker = consumer.worker(name)
    with worker.open_claim(1) as stream:
        for _ in range(5):
            job_id = producer.enqueue(name)
            [lease] = stream.receive(lambda response: response.leases).leases
            worker.heartbeat(lease)
            worker.finish(lease)
            producer.wait_for(types_pb2.STATE_SUCCEEDED, job_id)
            stream.send(worker_pb2.ClaimRequest(slots=1))


@pytest.mark.drill
def test_brokers_behind_pgbouncer_poll_with_one_warning_each(
    postgres_url, cleanup, start_quick_broker, connect, caplog
):
    url = cleanup.enter_context(pgbouncer(postgres_url))
    brokers = [start_quick_broker(url, lease=60, poll_interval=0.05) for _ in range(2)]
    producer, consumer = (connect(broker.address) for broker in brokers)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: run_jobs(producer, consumer, name), "abcd"))
    assert len(producer.feed()) == 4 * 5 * 3
    eventually(lambda: len(warnings(caplog)) >= 2)
    assert ["polling for work" in each for each in warnings(caplog)] == [True, True]


async def test_every_part_of_the_store_works_behind_pgbouncer(postgres_url, cleanup, make_store):
    store = make_store(cleanup.enter_context(pgbouncer(postgres_url)))
    await specimen.populate(store)
    await specimen.check_carries_on(store, await specimen.contents(store))


async def test_a_pooler_in_session_mode_still_carries_hints(postgres_url, cleanup, make_store):
    store = make_store(cleanup.enter_context(pgbouncer(postgres_url, "session")))
    heard = []
    sender, listener = await store.open_hints(lambda _: None), await store.open_hints(heard.append)
    await aeventually(lambda: sender.send(["q"]) or ["q"] in heard)
    await sender.close()
    await listener.close()


async def test_a_stricter_default_isolation_is_overridden_or_behind_a_pooler_refused(
    postgres_url, cleanup, make_store
):
    [(name,)] = query(postgres_url, "SELECT current_database()")
    query(postgres_url, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    store = make_store(postgres_url)
    [(level,)] = await store.write_at_once(lambda db: db.fetch("SHOW transaction_isolation"))
    assert level == "read committed"
    with pytest.raises(StoreError, match="ALTER ROLE"):
        await make_store(cleanup.enter_context(pgbouncer(postgres_url))).verify()


def test_ending_the_listening_connection_costs_one_warning_and_heals(
    postgres_url, start_quick_broker, connect, caplog
):
    listening = """FROM pg_stat_activity
                   WHERE datname = current_database() AND query LIKE 'SELECT pg_notify%'"""
    consumer = connect(start_quick_broker(postgres_url, lease=60, poll_interval=0.05).address)
    [(pid,)] = eventually(lambda: query(postgres_url, f"SELECT pid {listening}"))
    producer = connect(start_quick_broker(postgres_url, lease=60).address)
    query(postgres_url, "SELECT pg_terminate_backend($1)", pid)
    run_jobs(producer, consumer)
    eventually(lambda: len(query(postgres_url, f"SELECT {listening} AND pid <> $1", pid)) == 2)
    [warning] = warnings(caplog)
    assert "polling for work" in warning
