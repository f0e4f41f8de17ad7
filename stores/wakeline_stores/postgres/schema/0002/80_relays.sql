-- The ids of outbox rows that made no job, because the job `seq` held their unique key.
CREATE TABLE IF NOT EXISTS wl.followers (
    seq  bigint NOT NULL,
    time float8 NOT NULL,
    id   uuid PRIMARY KEY
);
CREATE INDEX IF NOT EXISTS followers_holder ON wl.followers (seq);
CREATE INDEX IF NOT EXISTS followers_age ON wl.followers (time);

-- Jobs that were enqueued between these times are not purged, since a relay may send them again.
-- A hold has a row for each queue that it covers, or one with an empty name for every queue.
CREATE TABLE IF NOT EXISTS wl.relay_holds (
    held_from  float8 NOT NULL,
    held_until float8 NOT NULL,
    id         text COLLATE "C" NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    PRIMARY KEY (id, queue)
);

