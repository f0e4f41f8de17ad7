-- What happened in the `step` seconds from `start`. An empty queue or name counts all of them.
CREATE TABLE IF NOT EXISTS wl.trends (
    start        bigint NOT NULL,
    succeeded    bigint NOT NULL,
    failed       bigint NOT NULL,
    waits        bigint NOT NULL,
    waited       float8 NOT NULL,
    longest_wait float8 NOT NULL,
    runs         bigint NOT NULL,
    ran          float8 NOT NULL,
    longest_run  float8 NOT NULL,
    step         integer NOT NULL,
    queue        text COLLATE "C" NOT NULL,
    name         text COLLATE "C" NOT NULL,
    PRIMARY KEY (step, queue, name, start)
) WITH (fillfactor = 85, vacuum_truncate = off);
CREATE INDEX IF NOT EXISTS trends_age ON wl.trends (step, start);

-- The last addition of each run of a broker, so that one which is sent again counts once.
CREATE TABLE IF NOT EXISTS wl.trend_writers (
    time   float8 NOT NULL,
    number bigint NOT NULL,
    writer text COLLATE "C" NOT NULL,
    PRIMARY KEY (writer)
) WITH (vacuum_truncate = off);
