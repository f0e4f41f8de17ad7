-- For each job with entries or signals: the latest position and the bytes of each. Whoever changes
-- a job's rows in these tables has locked its lease or, if it has none, its queue.
CREATE TABLE IF NOT EXISTS wl.journals (
    seq          INTEGER PRIMARY KEY,
    entry_bytes  INTEGER NOT NULL DEFAULT 0,
    signal_bytes INTEGER NOT NULL DEFAULT 0,
    entries      INTEGER NOT NULL DEFAULT 0,
    signals      INTEGER NOT NULL DEFAULT 0,
    -- The attempt that last suspended. The job is suspended while it waits with that attempt.
    suspended_in INTEGER,
    -- The position of the entry whose failure ended the job.
    failed_entry INTEGER,
    -- The job is gone, and its entries, signals and subjobs are being freed.
    deleted      INTEGER NOT NULL DEFAULT false,
    suspension   TEXT
);
CREATE INDEX IF NOT EXISTS wl.journals_deleted ON wl.journals (seq) WHERE deleted;

-- `size` is what the value and the failure take, so that a page is chosen without reading them.
CREATE TABLE IF NOT EXISTS wl.entries (
    seq           INTEGER NOT NULL,
    started_at    REAL NOT NULL,
    ended_at      REAL,
    until         REAL,
    position      INTEGER NOT NULL,
    number        INTEGER NOT NULL,
    attempt       INTEGER NOT NULL,
    after_failure INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    subjob_count  INTEGER NOT NULL DEFAULT 0,
    subjobs_left  INTEGER NOT NULL DEFAULT 0,
    -- Its seq, number and name, joined by spaces. Only `entries_label` can find that, whatever the
    -- statistics say.
    label         TEXT NOT NULL,
    name          TEXT NOT NULL,
    kind          TEXT NOT NULL,
    state         TEXT NOT NULL,
    failure       TEXT,
    content_type  TEXT,
    encoding      TEXT,
    value         BLOB,
    PRIMARY KEY (seq, position)
);
CREATE UNIQUE INDEX IF NOT EXISTS wl.entries_label ON wl.entries (label);

CREATE TABLE IF NOT EXISTS wl.signals (
    seq          INTEGER NOT NULL,
    sent_at      REAL NOT NULL,
    received_at  REAL,
    position     INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    -- Its seq and id, joined by a space.
    label        TEXT NOT NULL,
    name         TEXT NOT NULL,
    -- Its seq and name, likewise, until it is received or set aside.
    pending      TEXT,
    set_aside    TEXT,
    content_type TEXT NOT NULL,
    encoding     TEXT NOT NULL,
    value        BLOB NOT NULL,
    PRIMARY KEY (seq, position)
);
CREATE UNIQUE INDEX IF NOT EXISTS wl.signals_label ON wl.signals (label);
CREATE INDEX IF NOT EXISTS wl.signals_pending
    ON wl.signals (pending, position) WHERE pending IS NOT NULL;

