"""What enqueues and results cost from the SDK to PostgreSQL, in round trips and commits."""

import uuid

import pytest

from wakeline import App, EnqueueIncomplete
from wakeline.client.enqueueing.ids import idempotent_id
from wakeline.v1.job_pb2 import NewJob
from wakeline_broker.operations import enqueueing
from wakeline_broker.rpc import job_messages
from wakeline_stores.postgres import PostgresStore
from wakeline_stores.postgres.session import PostgresSession

OPTIONS = {
    "plain": (lambda n: {}, 1),
    "idempotent": (lambda n: {"idempotency_key": n}, 1),
    "tagged": (lambda n: {"key": n, "tags": ["a", "b"]}, 1),
    # Begin, lock, find the holders, store the jobs, take the keys, and commit.
    "unique": (lambda n: {"unique_key": n}, 6),
}


@pytest.fixture
def writes(monkeypatch):
    """For each enqueue that reaches the store, the statements that it sends."""
    sent = []

    class Recording:
        def __init__(self, connection, statements):
            self._connection, self._statements = connection, statements

        def __getattr__(self, name):
            self._statements.append(name)
            return getattr(self._connection, name)

    async def enqueue(store, jobs, now, real=PostgresStore.enqueue):
        sent.append(statements := [])
        # A copy, so that what the broker does meanwhile is not counted.
        recorded = object.__new__(PostgresStore)
        vars(recorded).update(vars(store))
        recorded._session = lambda connection: PostgresSession(
            Recording(connection, statements), store.schema, store.history_policy
        )
        return await real(recorded, jobs, now)

    monkeypatch.setattr(PostgresStore, "enqueue", enqueue)
    return sent


def test_a_batch_costs_what_one_job_does_whatever_its_options(
    postgres_url, start_quick_broker, make_app, writes, monkeypatch
):
    app, checked = make_app(start_quick_broker(postgres_url).address), []

    def read_job(message, *arguments, real=job_messages.read_job, **options):
        checked.append(message)
        return real(message, *arguments, **options)

    monkeypatch.setattr(job_messages, "read_job", read_job)
    for name, (options, round_trips) in OPTIONS.items():
        writes.clear()
        checked.clear()
        app.enqueue(name, **options(-1))
        app.enqueue_many(app.call(name, **options(n)) for n in range(enqueueing.PART))
        assert list(map(len, writes)) == [round_trips] * 2, name
        assert len(checked) == 2, name


def test_jobs_that_are_otherwise_alike_keep_their_own_keys(start_quick_broker, make_app):
    app = make_app(start_quick_broker().address)
    keys = [{"key": "a", "unique_key": "u"}, {}, {"key": "b"}, {"key": "a", "unique_key": "u"}, {}]
    calls = [app.call("job", **each) for each in [*keys, {"key": "c"}, {"unique_key": "d"}]]
    calls[5].template.fields["key"] = calls[6].template.fields["unique_key"] = "\n"

    with pytest.raises(EnqueueIncomplete) as caught:
        app.enqueue_many(calls)

    handles, refused = caught.value.committed.values(), caught.value.refused.values()
    assert [each.status().key or "" for each in handles] == ["a", "", "b", "a", ""]
    assert [each.duplicate for each in handles] == [False, False, False, True, False]
    assert [each.field for each in refused] == ["key", "unique_key"]


def test_an_idempotent_id_is_a_uuid5_and_a_keys_bytes_are_counted():
    namespace = uuid.UUID("6f1d3c1e-8a54-4c0b-9d57-77616b656c69")
    plain = App().call("jöb").template
    for key in ("é" * n for n in range(1, 100)):
        assert idempotent_id("jöb", key) == str(uuid.uuid5(namespace, f"jöb\n{key}"))
        keyed = plain.using({"unique_key": key})
        added = NewJob(**keyed.fields).ByteSize() - NewJob(**plain.fields).ByteSize()
        assert keyed.size - plain.size >= added
