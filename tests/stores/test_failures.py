"""What a failure costs: statements for a batch of them, and bytes for a long traceback."""

import secrets

import pytest

from wakeline_broker.contract import Failure, HistoryPolicy, Reason, Retry, State, TransitionFilter
from wakeline_broker.core import machine
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import AUDIT, NOW, new

FRAMES = "".join(f'\n  File "/app/m{n}.py", line {n}, in f\n    g{n}(x)' for n in range(200))
TWICE = Retry(2, 0, 0)


def deep(message):
    traceback = f"Traceback (most recent call last):{FRAMES}\nKeyError: {message}\n"
    return Failure("KeyError", message, traceback)


async def decide(store, failures, reason=Reason.FAILED):
    """Claims every job, and gives the changes that end their attempts with these failures."""
    leases = []
    while more := await drain(store):
        leases += sorted(more, key=lambda lease: lease.seq)
    jobs = {job.seq: job for job in await store.load(seqs=[lease.seq for lease in leases])}
    outcomes = [
        machine.Outcome(each.seq, each.attempt, each.worker_id, reason, failure, stamp=each.stamp)
        for each, failure in zip(leases, failures, strict=True)
    ]
    return [machine.report(jobs[outcome.seq], outcome, NOW, 0) for outcome in outcomes]


async def fail(store, failures, reason=Reason.FAILED):
    changes = await decide(store, failures, reason)
    assert all(await store.apply(changes, NOW))
    return [change.after for change in changes]


async def enqueue(store, count, retry=TWICE):
    await store.enqueue([new(f"{n}", retry=retry) for n in range(count)], NOW)


async def total(store, query):
    return (await store.read(lambda db: db.fetch(query)))[0][0] or 0


async def texts(store):
    return await total(store, "SELECT count(*) FROM wl.shared_texts")


async def stored_bytes(store):
    columns = [(table, "failure") for table in ("details", "timelines", "attempts", "feed")]
    queries = [f"SELECT sum(length({column})) FROM wl.{table}" for table, column in columns]
    queries.append("SELECT sum(length(data)) FROM wl.shared_texts")
    return sum([await total(store, query) for query in queries])


async def fed(store, after=0):
    page = await store.read_feed(after, TransitionFilter(), 10_000)
    return [each for each in page.transitions if each.failure]


@pytest.mark.parametrize("reason", [Reason.FAILED, Reason.ABORTED, Reason.SNOOZED])
async def test_a_batch_of_outcomes_is_one_commit_of_six_round_trips_on_postgresql(
    postgres_url, make_store, monkeypatch, reason
):
    store, sent = make_store(postgres_url), []
    await enqueue(store, 50)
    changes = await decide(store, [Failure("E", f"order {n}") for n in range(50)], reason)
    monkeypatch.setattr(
        "wakeline_stores.postgres.session.as_sent",
        lambda statement, schema: sent.append(statement) or schema.render(statement),
    )
    assert all(await store.apply(changes, NOW))
    assert (len(sent), sent.count("COMMIT")) == (6, 1)


async def test_jobs_that_fail_in_one_place_share_their_frames(store_url, make_store):
    store, failures = make_store(store_url), [deep(f"order {n}") for n in range(250)]
    await enqueue(store, 250)
    await fail(store, failures)
    jobs = await fail(store, failures)

    assert await texts(store) == 1
    assert await stored_bytes(store) < 250 * len(FRAMES) / 8
    assert await store.load(seqs=[job.seq for job in jobs]) == jobs
    transitions = await fed(store)
    assert [each.failure for each in transitions] == failures * 2
    assert await fed(store, transitions[130].position) == transitions[131:]
    timeline = await store.timeline(jobs[7].id, 10)
    assert [each.failure for each in timeline] == [None, None, failures[7], None, failures[7]]


async def test_a_failure_of_any_shape_reads_back_whole(store_url, make_store):
    store, noise = make_store(store_url), secrets.token_hex(2000)
    failures = [
        deep(noise),
        Failure("E", "short"),
        Failure("E", noise),
        Failure("E", "", noise),
        Failure('{"shared":"', '{"shared":"', '{"shared":"' + FRAMES),
        Failure("E", "two\n  lines\t\u2028ü", f"\n\n {FRAMES}\r\n\tat go\nCause{FRAMES}\n \n"),
        None,
        deep(""),
    ]
    await enqueue(store, len(failures))
    jobs = await fail(store, failures, Reason.ABORTED)

    assert [job.failure for job in await store.load(seqs=[job.seq for job in jobs])] == failures
    assert [(await store.timeline(job.id, 1))[0].failure for job in jobs] == failures
    assert [each.failure for each in await fed(store)] == [*filter(None, failures)]


async def test_a_long_failure_that_shares_nothing_is_stored_once(store_url, make_store):
    store = make_store(store_url)
    await enqueue(store, 1)
    await fail(store, [deep(noise := secrets.token_hex(2000))], Reason.ABORTED)
    assert await stored_bytes(store) < 1.5 * len(noise)


@pytest.mark.parametrize("first", ["jobs", "feed"])
async def test_shared_frames_go_with_the_last_thing_that_shows_them(store_url, make_store, first):
    store, failures = make_store(store_url), [deep("a"), deep("a"), deep("b")]
    await enqueue(store, 3)
    await fail(store, [deep("x" * 1000), *failures[1:]])
    jobs = await fail(store, failures)
    head = (await fed(store))[-1].position

    if first == "jobs":
        await store.delete([jobs[0].seq], AUDIT)
        await store.purge(State.DEAD_LETTERED, NOW + 1, 10)
        assert [each.failure for each in await fed(store)][3:] == failures
        await store.trim_feed(NOW + 1e6, head, 1000)
    else:
        await store.trim_feed(NOW + 1e6, head, 1000)
        await store.delete([job.seq for job in jobs[:2]], AUDIT)
        assert await store.load(seqs=[job.seq for job in jobs]) == jobs[2:]
        await store.delete([jobs[2].seq], AUDIT)
    assert await texts(store) == 0


async def test_without_history_only_the_latest_failure_is_kept(store_url, make_store):
    store = make_store(store_url, history_policy=HistoryPolicy.OFF)
    await enqueue(store, 1)
    await fail(store, [deep("x" * 1000)])
    [job] = await fail(store, [None], Reason.SNOOZED)
    assert (await store.load(seqs=[job.seq]))[0].failure == deep("x" * 1000)
    [job] = await fail(store, [deep("last")])
    assert await texts(store) == 1
    await store.apply([machine.requeue(job, NOW)], NOW)
    assert await texts(store) == 0
