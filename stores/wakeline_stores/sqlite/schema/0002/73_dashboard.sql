-- Who is signed in to the dashboard. `digest` is that of the session's cookie.
CREATE TABLE IF NOT EXISTS wl.sign_ins (
    expires_at   REAL NOT NULL,
    digest       TEXT PRIMARY KEY,
    token_digest TEXT NOT NULL,
    grants       TEXT NOT NULL
);

-- One row, with the `--history` of the broker that started last.
CREATE TABLE IF NOT EXISTS wl.history_policy (
    id     INTEGER PRIMARY KEY,
    policy TEXT NOT NULL
);

-- An observer's latest error. It counts only while the observer has `failures`.
CREATE TABLE IF NOT EXISTS wl.observer_failures (
    observer_id TEXT PRIMARY KEY,
    failure     TEXT
);

-- Each search of the audit log walks one of these, newest first.
CREATE INDEX IF NOT EXISTS wl.audit_by_time ON wl.audit (time, seq);
CREATE INDEX IF NOT EXISTS wl.audit_by_actor ON wl.audit (actor, time, seq);
CREATE INDEX IF NOT EXISTS wl.audit_by_action ON wl.audit (action, time, seq);
CREATE INDEX IF NOT EXISTS wl.audit_by_both ON wl.audit (actor, action, time, seq);

-- Each job, queue, schedule, workflow and observer that an audit record is about.
CREATE TABLE IF NOT EXISTS wl.audit_targets (
    time   REAL NOT NULL,
    seq    INTEGER NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (target, time, seq)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS wl.audit_targets_age ON wl.audit_targets (time);
INSERT INTO wl.audit_targets (time, seq, target)
SELECT time, seq, target FROM wl.audit WHERE action NOT LIKE 'jobs.%'
ON CONFLICT DO NOTHING;
INSERT INTO wl.audit_targets (time, seq, target)
SELECT time, seq, value FROM (
    SELECT time, seq, CASE WHEN action LIKE 'jobs.%' AND target NOT LIKE '%=%' THEN target END AS ids
    FROM wl.audit
) AS named, json_each('["' || replace(ids, ' ', '","') || '"]')
WHERE ids <> 'every job'
ON CONFLICT DO NOTHING;
