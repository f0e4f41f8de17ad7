-- `feed.position` and `feed_head.position` count transitions: they are ordinals. The positions that
-- readers see jump ahead to the clock whenever the store may have gone back in time. After a jump,
-- the transition with `ordinal` + n has `position` + n. Before the first, the two are equal.
CREATE TABLE IF NOT EXISTS wl.feed_jumps (
    ordinal  bigint PRIMARY KEY,
    position bigint NOT NULL UNIQUE,
    server   text NOT NULL
);

-- The last transition that survived, for each time that the store is known to have gone back.
CREATE TABLE IF NOT EXISTS wl.rewinds (ordinal bigint PRIMARY KEY);

