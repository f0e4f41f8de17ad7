-- What jobs emit. A job has a head for each channel that it has written to: 0 is its live output.
-- `attempt` wrote last, has stored `sent` items, and has `suspended` if that is how it ended.
-- The job of a `deleted` head is gone, and its chunks are being freed.
CREATE TABLE IF NOT EXISTS wl.output_heads (
    seq       bigint NOT NULL,
    items     bigint NOT NULL,
    bytes     bigint NOT NULL,
    sent      bigint NOT NULL,
    channel   int NOT NULL,
    attempt   int NOT NULL,
    suspended boolean NOT NULL DEFAULT false,
    deleted   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (seq, channel)
);
CREATE INDEX IF NOT EXISTS output_deleted ON wl.output_heads (seq) WHERE deleted;

-- Items that were emitted together, up to the position `last`, packed as MessagePack. Their data
-- lies between these two offsets of the channel's bytes. `restarted` is about the first of them.
CREATE TABLE IF NOT EXISTS wl.output_chunks (
    seq        bigint NOT NULL,
    last       bigint NOT NULL,
    from_byte  bigint NOT NULL,
    until_byte bigint NOT NULL,
    time       float8 NOT NULL,
    channel    int NOT NULL,
    attempt    int NOT NULL,
    restarted  boolean NOT NULL,
    items      bytea NOT NULL,
    PRIMARY KEY (seq, channel, last)
);
