-- What reviews have folded out of tallies. A count is the sum over both tables.
CREATE TABLE IF NOT EXISTS wl.totals (
    jobs  INTEGER NOT NULL,
    queue TEXT NOT NULL,
    name  TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (queue, name, state)
);

-- When a claim could first find a job of this name in this queue. It holds for a queue that has no
-- row in tallies. Every queue with jobs has one so far, so the first review fills this table.
CREATE TABLE IF NOT EXISTS wl.agenda (
    start_at REAL NOT NULL,
    queue    TEXT NOT NULL,
    name     TEXT NOT NULL,
    PRIMARY KEY (queue, name)
);
CREATE INDEX IF NOT EXISTS wl.agenda_time ON wl.agenda (name, start_at);
