-- Who is signed in to the dashboard. `digest` is that of the session's cookie.
CREATE TABLE IF NOT EXISTS wl.sign_ins (
    expires_at   float8 NOT NULL,
    digest       text PRIMARY KEY,
    token_digest text NOT NULL,
    grants       text NOT NULL
);
-- No cookie has this digest. It keeps a page allocated, in which sessions fit when the disk is full.
INSERT INTO wl.sign_ins VALUES (1e18, '', '', '') ON CONFLICT DO NOTHING;

-- One row, with the `--history` of the broker that started last.
CREATE TABLE IF NOT EXISTS wl.history_policy (
    id     int PRIMARY KEY,
    policy text NOT NULL
);

-- An observer's latest error. It counts only while the observer has `failures`.
CREATE TABLE IF NOT EXISTS wl.observer_failures (
    observer_id text PRIMARY KEY,
    failure     text
);

-- Each search of the audit log walks one of these, newest first.
CREATE INDEX IF NOT EXISTS audit_by_time ON wl.audit (time, seq);
CREATE INDEX IF NOT EXISTS audit_by_actor ON wl.audit (actor, time, seq);
CREATE INDEX IF NOT EXISTS audit_by_action ON wl.audit (action, time, seq);
CREATE INDEX IF NOT EXISTS audit_by_both ON wl.audit (actor, action, time, seq);

-- Each job, queue, schedule, workflow and observer that an audit record is about.
CREATE TABLE IF NOT EXISTS wl.audit_targets (
    time   float8 NOT NULL,
    seq    bigint NOT NULL,
    target text COLLATE "C" NOT NULL,
    PRIMARY KEY (target, time, seq)
);
CREATE INDEX IF NOT EXISTS audit_targets_age ON wl.audit_targets (time);
INSERT INTO wl.audit_targets (time, seq, target)
SELECT time, seq, target FROM wl.audit WHERE action NOT LIKE 'jobs.%'
ON CONFLICT DO NOTHING;
INSERT INTO wl.audit_targets (time, seq, target)
SELECT time, seq, value FROM (
    SELECT time, seq, CASE WHEN action LIKE 'jobs.%' AND target NOT LIKE '%=%' THEN target END AS ids
    FROM wl.audit
) AS named, unnest(string_to_array(ids, ' ')) AS value
WHERE ids <> 'every job'
ON CONFLICT DO NOTHING;
