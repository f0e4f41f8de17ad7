-- Jobs that are kept apart because their leases keep expiring. The row of one that has succeeded
-- stays until the broker next tidies the store.
CREATE TABLE IF NOT EXISTS wl.suspects (
    seq        bigint PRIMARY KEY,
    since      float8 NOT NULL,
    alone_for  float8 NOT NULL,
    group_size int NOT NULL,
    strikes    int NOT NULL
);

