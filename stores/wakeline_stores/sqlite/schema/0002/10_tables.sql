-- For each version of the schema, the oldest version that a broker may need and still use it.
CREATE TABLE IF NOT EXISTS wl.schema_compatibility (
    version INTEGER PRIMARY KEY,
    oldest  INTEGER NOT NULL
);

-- `stamp` tells a lease from one with the same seq and attempt that the store lost by going back in
-- time. It has no default, so a broker of version 1 can lease nothing.
CREATE TABLE wl.new_leases (
    seq              INTEGER PRIMARY KEY,
    due_at           REAL NOT NULL,
    started_at       REAL NOT NULL,
    expires_at       REAL NOT NULL,
    timeout_at       REAL,
    id               TEXT NOT NULL,
    attempt          INTEGER NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT false,
    limited          INTEGER NOT NULL,
    has_children     INTEGER NOT NULL,
    name             TEXT NOT NULL,
    queue            TEXT NOT NULL,
    key              TEXT NOT NULL,
    worker_id        TEXT NOT NULL,
    retry            TEXT NOT NULL,
    stamp            INTEGER NOT NULL,
    extended_to      REAL NOT NULL DEFAULT 0
);
-- The subquery reads the table's own `stamp` if it has one already, and otherwise the 0 outside.
INSERT INTO wl.new_leases
SELECT seq, due_at, started_at, expires_at, timeout_at, id, attempt, cancel_requested, limited,
       has_children, name, queue, key, worker_id, retry,
       (SELECT stamp FROM wl.leases WHERE seq = old.seq), 0
FROM (SELECT 0 AS stamp), wl.leases AS old;
DROP TABLE wl.leases;
ALTER TABLE wl.new_leases RENAME TO wl.leases;
CREATE INDEX wl.leases_limited ON wl.leases (queue, key) WHERE limited;

