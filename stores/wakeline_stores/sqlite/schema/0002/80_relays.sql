-- The ids of outbox rows that made no job, because the job `seq` held their unique key.
CREATE TABLE IF NOT EXISTS wl.followers (
    seq  INTEGER NOT NULL,
    time REAL NOT NULL,
    id   TEXT PRIMARY KEY
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS wl.followers_holder ON wl.followers (seq);
CREATE INDEX IF NOT EXISTS wl.followers_age ON wl.followers (time);

-- Jobs that were enqueued between these times are not purged, since a relay may send them again.
-- A hold has a row for each queue that it covers, or one with an empty name for every queue.
CREATE TABLE IF NOT EXISTS wl.relay_holds (
    held_from  REAL NOT NULL,
    held_until REAL NOT NULL,
    id         TEXT NOT NULL,
    queue      TEXT NOT NULL,
    PRIMARY KEY (id, queue)
) WITHOUT ROWID;

