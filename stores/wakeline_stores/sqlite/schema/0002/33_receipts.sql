-- A row for each commit of an operator's request, and a last one for its answer. `step` counts them
-- from 1, and `sending` tells apart the copies of a request that was sent again.
CREATE TABLE IF NOT EXISTS wl.receipts (
    time    REAL NOT NULL,
    count   INTEGER NOT NULL,
    step    INTEGER NOT NULL,
    request TEXT NOT NULL,
    sending TEXT NOT NULL,
    action  TEXT NOT NULL,
    target  TEXT NOT NULL,
    job_ids TEXT,
    answer  BLOB,
    PRIMARY KEY (request, step)
);
CREATE INDEX IF NOT EXISTS wl.receipts_age ON wl.receipts (time);

