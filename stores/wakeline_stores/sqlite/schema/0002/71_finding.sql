-- Every job of each schedule, for as long as the job is kept.
CREATE TABLE IF NOT EXISTS wl.schedule_runs (
    seq         INTEGER NOT NULL,
    schedule_id TEXT NOT NULL,
    PRIMARY KEY (schedule_id, seq)
);
INSERT INTO wl.schedule_runs (seq, schedule_id)
SELECT seq, json_extract(origin, '$.schedule_id') FROM wl.jobs WHERE origin LIKE '{"schedule_id":%'
ON CONFLICT DO NOTHING;

-- Each attempt that did not succeed: its claim, its end, and when the next was due. The end is
-- `step` in the job's timeline, and the claim the step before. A row with no step has only the due
-- time. Like `timelines`, this has nothing for a job that just runs once and succeeds.
CREATE TABLE IF NOT EXISTS wl.attempts (
    seq         INTEGER NOT NULL,
    next_due_at REAL,
    step        INTEGER,
    started_at  REAL,
    ended_at    REAL,
    attempt     INTEGER NOT NULL,
    worker_id   TEXT NOT NULL,
    state       TEXT,
    reason      TEXT,
    failure     TEXT,
    PRIMARY KEY (seq, attempt)
) WITHOUT ROWID;

-- What long failures have in common, as a JSON list compressed with zlib. See sql/jobs/failures.py.
CREATE TABLE IF NOT EXISTS wl.shared_texts (
    uses   INTEGER NOT NULL,
    digest TEXT PRIMARY KEY,
    data   BLOB NOT NULL
);

-- How many rows of `ended` have each error group, name and queue.
CREATE TABLE IF NOT EXISTS wl.error_totals (
    jobs        INTEGER NOT NULL,
    error_group TEXT NOT NULL,
    name        TEXT NOT NULL,
    queue       TEXT NOT NULL,
    PRIMARY KEY (error_group, name, queue)
);
DELETE FROM wl.error_totals;
INSERT INTO wl.error_totals (jobs, error_group, name, queue)
SELECT count(*), error_group, name, queue FROM wl.ended WHERE error_group IS NOT NULL
GROUP BY error_group, name, queue;

