-- For each version of the schema, the oldest version that a broker may need and still use it.
CREATE TABLE IF NOT EXISTS wl.schema_compatibility (
    version INTEGER PRIMARY KEY,
    oldest  INTEGER NOT NULL
);

-- `stamp` tells a lease from one with the same seq and attempt that the store lost by going back in
-- time. It has no default, so a broker of version 1 can lease nothing.
-- The table is copied twice, because a RENAME fails if any view in the file lacks its table.
CREATE TABLE wl.old_leases AS SELECT * FROM wl.leases;
DROP TABLE wl.leases;
CREATE TABLE wl.leases (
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
-- The join supplies the new columns, unless the table has them already.
INSERT INTO wl.leases
SELECT seq, due_at, started_at, expires_at, timeout_at, id, attempt, cancel_requested, limited,
       has_children, name, queue, key, worker_id, retry,
       stamp, extended_to
FROM wl.old_leases NATURAL LEFT JOIN (SELECT 0 AS stamp, 0 AS extended_to);
DROP TABLE wl.old_leases;
CREATE INDEX wl.leases_limited ON wl.leases (queue, key) WHERE limited;

