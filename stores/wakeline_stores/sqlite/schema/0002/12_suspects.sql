-- Jobs that are kept apart because their leases keep expiring. The row of one that has succeeded
-- stays until the broker next tidies the store.
CREATE TABLE IF NOT EXISTS wl.suspects (
    seq        INTEGER PRIMARY KEY,
    since      REAL NOT NULL,
    alone_for  REAL NOT NULL,
    group_size INTEGER NOT NULL,
    strikes    INTEGER NOT NULL
);

