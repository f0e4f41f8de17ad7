import time

import psycopg

from wakeline_broker.cli.commands import queues


def test_queues_shows_how_long_the_oldest_due_job_has_waited(raw, wakeline):
    raw.enqueue("job", due_at=time.time() - 3.5 * 86400)
    raw.enqueue("job", queue="later", delay_seconds=500)
    assert "3 days, " in wakeline("queues").out
    assert [bool(row["oldest_due_at"]) for row in wakeline("queues", "--json").json()] == [
        True,
        False,
    ]


def test_queues_warns_of_an_old_transaction(
    start_quick_broker, postgres_url, wakeline, monkeypatch
):
    monkeypatch.setenv("WAKELINE_URL", start_quick_broker(postgres_url).address)
    assert "has been open" not in wakeline("queues").err
    monkeypatch.setattr(queues, "_OLD_TRANSACTION_SECONDS", 1e-6)
    with psycopg.connect(postgres_url) as connection:
        connection.execute("SELECT txid_current()")
        assert "has been open" in wakeline("queues").err
