-- What happened in the `step` seconds from `start`. An empty queue or name counts all of them.
CREATE TABLE IF NOT EXISTS wl.trends (
    start        INTEGER NOT NULL,
    succeeded    INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    waits        INTEGER NOT NULL,
    waited       REAL NOT NULL,
    longest_wait REAL NOT NULL,
    runs         INTEGER NOT NULL,
    ran          REAL NOT NULL,
    longest_run  REAL NOT NULL,
    step         INTEGER NOT NULL,
    queue        TEXT NOT NULL,
    name         TEXT NOT NULL,
    PRIMARY KEY (step, queue, name, start)
);
CREATE INDEX IF NOT EXISTS wl.trends_age ON wl.trends (step, start);

-- The last addition of each run of a broker, so that one which is sent again counts once.
CREATE TABLE IF NOT EXISTS wl.trend_writers (
    time   REAL NOT NULL,
    number INTEGER NOT NULL,
    writer TEXT NOT NULL,
    PRIMARY KEY (writer)
);
