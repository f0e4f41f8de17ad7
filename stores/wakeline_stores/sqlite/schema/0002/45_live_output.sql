-- What jobs emit. A job has a head for each channel that it has written to: 0 is its live output.
-- `attempt` wrote last, has stored `sent` items, and has `suspended` if that is how it ended.
-- The job of a `deleted` head is gone, and its chunks are being freed.
CREATE TABLE IF NOT EXISTS wl.output_heads (
    seq       INTEGER NOT NULL,
    items     INTEGER NOT NULL,
    bytes     INTEGER NOT NULL,
    sent      INTEGER NOT NULL,
    channel   INTEGER NOT NULL,
    attempt   INTEGER NOT NULL,
    suspended INTEGER NOT NULL DEFAULT false,
    deleted   INTEGER NOT NULL DEFAULT false,
    PRIMARY KEY (seq, channel)
);
CREATE INDEX IF NOT EXISTS wl.output_deleted ON wl.output_heads (seq) WHERE deleted;

-- Items that were emitted together, up to the position `last`, packed as MessagePack. Their data
-- lies between these two offsets of the channel's bytes. `restarted` is about the first of them.
CREATE TABLE IF NOT EXISTS wl.output_chunks (
    seq        INTEGER NOT NULL,
    last       INTEGER NOT NULL,
    from_byte  INTEGER NOT NULL,
    until_byte INTEGER NOT NULL,
    time       REAL NOT NULL,
    channel    INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    restarted  INTEGER NOT NULL,
    items      BLOB NOT NULL,
    PRIMARY KEY (seq, channel, last)
);
