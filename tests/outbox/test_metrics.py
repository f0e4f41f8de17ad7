"""What an operator sees of a relay."""

import asyncio
import re
import urllib.request

from harness import aeventually, eventually
from wakeline.outbox import Envelope, MemoryOutbox, MemoryPublisher, Relay, SqlOutbox

ROWS = """INSERT INTO wl.outbox (topic, type, headers) VALUES ('orders', 'paid', '{}'),
          ('orders', 'paid', '{}'), ('orders', 'sent', '{}'),
          ('wakeline.jobs', 'a', '{}'), ('wakeline.jobs', 'a', '{"priority": 5000}')"""
EXPECTED = {
    'wakeline_outbox_pending_rows_by_type{topic="orders",type="paid"} 2.0',
    'wakeline_outbox_pending_rows_by_type{topic="orders",type="sent"} 1.0',
    "wakeline_outbox_pending_rows 3.0",
    "wakeline_outbox_set_aside_rows 1.0",
    'wakeline_relay_published_total{topic="wakeline.jobs"} 1.0',
    'wakeline_relay_set_aside_total{topic="wakeline.jobs"} 1.0',
    'wakeline_relay_failing_seconds{topic="wakeline.jobs"} 0.0',
}


def scrape(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return set(response.read().decode().splitlines())


async def fill(url, statement=ROWS):
    outbox = SqlOutbox(url)
    try:
        await outbox.migrate()
        await outbox.database.write(statement)
    finally:
        await outbox.close()


def test_a_broker_serves_its_relays_metrics(store_url, start_quick_broker):
    asyncio.run(fill(store_url))
    broker = start_quick_broker(store_url, dashboard="127.0.0.1:0")
    eventually(lambda: scrape(f"{broker.server.dashboard_url}/metrics") >= EXPECTED)


def test_the_relay_command_serves_the_same_metrics(store_url, quick_broker, processes):
    asyncio.run(fill(store_url))
    listen = ("--metrics-listen", "127.0.0.1:0")
    relay = processes.wakeline("relay", store_url, *listen, url=quick_broker.address)
    relay.wait_for_output("relaying to")
    url = re.search(r"http://\S+", relay.output)[0]
    eventually(lambda: scrape(url) >= EXPECTED)
    assert relay.terminate() == 0


async def test_a_long_backlog_is_counted_whole_but_read_only_in_part(store_url):
    await fill(
        store_url,
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20003)
           INSERT INTO wl.outbox (id, topic, type) SELECT CAST(i AS text), 't', 'a' FROM n""",
    )
    outbox = SqlOutbox(store_url)
    try:
        assert await outbox.pending_by_type() == {("t", "a"): 20_000, ("t", "(other)"): 3}
    finally:
        await outbox.close()


async def test_a_fault_that_lasts_is_logged_as_an_error_and_counted(caplog, monkeypatch):
    class Away(MemoryPublisher):
        async def publish(self, envelopes):
            raise ConnectionError("away")

    monkeypatch.setattr("wakeline.outbox.delivery._LASTING_SECONDS", 0.01, raising=False)
    outbox = MemoryOutbox()
    with outbox.transaction() as transaction:
        outbox.write(transaction, [Envelope(topic="t", type="t", payload=b"")])
    running = asyncio.create_task((relay := Relay(outbox, {"t": Away()})).run())
    await aeventually(lambda: any(each.levelname == "ERROR" for each in caplog.records))
    running.cancel()
    assert "relaying t has failed for" in caplog.text
    assert relay.stats["t"].faults >= 2
    assert relay.stats["t"].failing_seconds > 0
