-- What reviews have folded out of tallies. A count is the sum over both tables.
CREATE TABLE IF NOT EXISTS wl.totals (
    jobs  bigint NOT NULL,
    queue text NOT NULL,
    name  text NOT NULL,
    state text NOT NULL,
    PRIMARY KEY (queue, name, state)
) WITH (vacuum_truncate = off);

-- When a claim could first find a job of this name in this queue. It holds for a queue that has no
-- row in tallies. Every queue with jobs has one so far, so the first review fills this table.
CREATE TABLE IF NOT EXISTS wl.agenda (
    start_at float8 NOT NULL,
    queue    text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, name)
) WITH (vacuum_truncate = off);
CREATE INDEX IF NOT EXISTS agenda_time ON wl.agenda (name, start_at);
