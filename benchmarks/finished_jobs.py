"""Fills a store with finished jobs by SQL, far faster than running them would.

They span 20 hours, with 5 queues, 20 names and 8 workers. One in ten is a dead letter, with one of
200 errors. One in a hundred has a key and a tag, and one in a thousand is of one of 50 schedules.
The oldest hundred have a name, a worker, an error and a duration that no other has.
"""

import sqlite3
import time
from contextlib import closing

from benchmarks.drivers.wakeline import WakelineSession
from harness import postgres

HOURS = 20
SCHEDULES = 50
OLDEST_ID = "00000001-0000-7000-8000-00009e3779b1"

_DIALECTS = {
    "postgres": {
        "numbers": "SELECT generate_series(1, CAST({jobs} AS bigint)) AS n",
        "id": """CAST(lpad(to_hex(n), 8, '0') || '000070008000'
                      || lpad(to_hex(n * 2654435761 % 4294967296), 12, '0') AS uuid)""",
        "bytes": "bytea",
        "own_seq": "OVERRIDING SYSTEM VALUE",
    },
    "sqlite": {
        "numbers": """WITH RECURSIVE up (n)
                      AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT {jobs})
                      SELECT n FROM up""",
        "id": "printf('%08x-0000-7000-8000-%012x', n, n * 2654435761 % 4294967296)",
        "bytes": "BLOB",
        "own_seq": "",
    },
}
_SCRIPT = """
    INSERT INTO wl.jobs (seq, id, enqueued_at, due_at, priority, parents, name, queue, key, tags,
                         origin, content_type, encoding, payload) {own_seq}
    SELECT n, {id}, {start} + n * {gap}, {start} + n * {gap}, 0, 0,
           CASE WHEN n <= 100 THEN 'old' ELSE 'job-' || (n / 10 % 20) END, 'queue-' || (n / 7 % 5),
           CASE WHEN n % 100 = 1 THEN 'customer-' || n ELSE '' END,
           CASE WHEN n % 100 = 1 THEN '["order-' || n || '"]' END,
           CASE WHEN n % 1000 = 2
                THEN '{{"schedule_id":"schedule-' || (n / 1000 % {schedules}) || '"}}' END,
           '', '',
           CAST('{{"to":"customer-' || n || '@example.com","order":' || n || '}}' AS {bytes})
    FROM ({numbers}) numbers;

    INSERT INTO wl.ended (seq, started_at, ended_at, kept_from, attempt, state, name, queue,
                          worker_id, error_group, content_type, encoding, output)
    SELECT seq, enqueued_at,
           enqueued_at + CASE WHEN seq <= 100 THEN 90 ELSE 0.001 * (seq % 900) END,
           enqueued_at, 1, CASE WHEN seq % 10 = 0 THEN 'dead_lettered' ELSE 'succeeded' END, name,
           queue, CASE WHEN seq <= 100 THEN 'old' ELSE 'worker-' || (seq % 8) END,
           CASE WHEN seq % 10 > 0 THEN NULL WHEN seq <= 100 THEN 'OSError: old'
                ELSE 'OSError: refused by '
                     || substr('klmnopqrst', CAST(seq / 200 % 10 AS int) + 1, 1)
           END, '', '', CAST('' AS {bytes})
    FROM wl.jobs;

    INSERT INTO wl.details (seq, revision, failures, error, failure)
    SELECT seq, 1, 1, lower(error_group),
           '{{"type":"OSError","message":"' || substr(error_group, 10) || '"}}'
    FROM wl.ended WHERE error_group IS NOT NULL;

    INSERT INTO wl.tags (tag, seq) SELECT 'order-' || seq, seq FROM wl.jobs WHERE key <> '';

    INSERT INTO wl.totals (queue, name, state, jobs)
    SELECT queue, name, state, count(*) FROM wl.ended GROUP BY 1, 2, 3;

    INSERT INTO wl.error_totals (error_group, name, queue, jobs)
    SELECT error_group, name, queue, count(*) FROM wl.ended WHERE error_group IS NOT NULL
    GROUP BY 1, 2, 3;

    INSERT INTO wl.schedule_runs (schedule_id, seq)
    SELECT 'schedule-' || (seq / 1000 % {schedules}), seq FROM wl.jobs WHERE origin IS NOT NULL
"""


def fill(session: WakelineSession, jobs: int) -> None:
    """The store must be empty, and its broker stopped."""
    words = _DIALECTS["sqlite" if session.settings.sqlite else "postgres"]
    script = _SCRIPT.format_map(
        words
        | {"numbers": words["numbers"].format(jobs=jobs), "schedules": SCHEDULES}
        | {"start": time.time() - HOURS * 3600 - 100, "gap": HOURS * 3600 / jobs}
    )
    if session.settings.sqlite:
        with closing(sqlite3.connect(session.site.folder / "wakeline.db")) as connection:
            connection.executescript(script.replace("wl.", "wakeline_"))
        return
    go_on = f"SELECT setval(pg_get_serial_sequence('wl.jobs', 'seq'), {jobs})"
    for statement in (*script.split(";"), go_on, "VACUUM ANALYZE", "CHECKPOINT"):
        postgres.query(session.site.url, statement.replace("wl.", "wakeline."))
