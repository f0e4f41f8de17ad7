-- For each job with entries or signals: the latest position and the bytes of each. Whoever changes
-- a job's rows in these tables has locked its lease or, if it has none, its queue.
CREATE TABLE IF NOT EXISTS wl.journals (
    seq          bigint PRIMARY KEY,
    entry_bytes  bigint NOT NULL DEFAULT 0,
    signal_bytes bigint NOT NULL DEFAULT 0,
    entries      int NOT NULL DEFAULT 0,
    signals      int NOT NULL DEFAULT 0,
    -- The attempt that last suspended. The job is suspended while it waits with that attempt.
    suspended_in int,
    -- The position of the entry whose failure ended the job.
    failed_entry int,
    -- The job is gone, and its entries, signals and subjobs are being freed.
    deleted      boolean NOT NULL DEFAULT false,
    suspension   text
) WITH (fillfactor = 70);
CREATE INDEX IF NOT EXISTS journals_deleted ON wl.journals (seq) WHERE deleted;

-- `size` is what the value and the failure take, so that a page is chosen without reading them.
CREATE TABLE IF NOT EXISTS wl.entries (
    seq           bigint NOT NULL,
    started_at    float8 NOT NULL,
    ended_at      float8,
    until         float8,
    position      int NOT NULL,
    number        int NOT NULL,
    attempt       int NOT NULL,
    after_failure int NOT NULL,
    size          int NOT NULL,
    subjob_count  int NOT NULL DEFAULT 0,
    subjobs_left  int NOT NULL DEFAULT 0,
    -- Its seq, number and name, joined by spaces. Only `entries_label` can find that, whatever the
    -- statistics say.
    label         text COLLATE "C" NOT NULL,
    name          text NOT NULL,
    kind          text NOT NULL,
    state         text NOT NULL,
    failure       text,
    content_type  text,
    encoding      text,
    value         bytea,
    PRIMARY KEY (seq, position)
);
CREATE UNIQUE INDEX IF NOT EXISTS entries_label ON wl.entries (label);

CREATE TABLE IF NOT EXISTS wl.signals (
    seq          bigint NOT NULL,
    sent_at      float8 NOT NULL,
    received_at  float8,
    position     int NOT NULL,
    size         int NOT NULL,
    -- Its seq and id, joined by a space.
    label        text COLLATE "C" NOT NULL,
    name         text NOT NULL,
    -- Its seq and name, likewise, until it is received or set aside.
    pending      text COLLATE "C",
    set_aside    text,
    content_type text NOT NULL,
    encoding     text NOT NULL,
    value        bytea NOT NULL,
    PRIMARY KEY (seq, position)
);
CREATE UNIQUE INDEX IF NOT EXISTS signals_label ON wl.signals (label);
CREATE INDEX IF NOT EXISTS signals_pending
    ON wl.signals (pending, position) WHERE pending IS NOT NULL;

