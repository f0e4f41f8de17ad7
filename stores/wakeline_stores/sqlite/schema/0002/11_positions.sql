-- `feed.position` and `feed_head.position` count transitions: they are ordinals. The positions that
-- readers see jump ahead to the clock whenever the store may have gone back in time. After a jump,
-- the transition with `ordinal` + n has `position` + n. Before the first, the two are equal.
CREATE TABLE IF NOT EXISTS wl.feed_jumps (
    ordinal  INTEGER PRIMARY KEY,
    position INTEGER NOT NULL UNIQUE,
    server   TEXT NOT NULL DEFAULT ''
);

-- The last transition that survived, for each time that the store is known to have gone back.
CREATE TABLE IF NOT EXISTS wl.rewinds (ordinal INTEGER PRIMARY KEY);

