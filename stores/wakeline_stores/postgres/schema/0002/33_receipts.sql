-- A row for each commit of an operator's request, and a last one for its answer. `step` counts them
-- from 1, and `sending` tells apart the copies of a request that was sent again.
CREATE TABLE IF NOT EXISTS wl.receipts (
    time    float8 NOT NULL,
    count   bigint NOT NULL,
    step    bigint NOT NULL,
    request text COLLATE "C" NOT NULL,
    sending text NOT NULL,
    action  text NOT NULL,
    target  text NOT NULL,
    job_ids text,
    answer  bytea,
    PRIMARY KEY (request, step)
);
CREATE INDEX IF NOT EXISTS receipts_age ON wl.receipts (time);

