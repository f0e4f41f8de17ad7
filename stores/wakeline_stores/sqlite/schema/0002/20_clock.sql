-- One row. `reached` is a time that the brokers have reached. After the date has jumped back their
-- time is ahead of it, until `level_at`.
CREATE TABLE IF NOT EXISTS wl.clock (
    id       INTEGER PRIMARY KEY,
    reached  REAL NOT NULL,
    level_at REAL NOT NULL
);
INSERT INTO wl.clock VALUES (1, 0, 0) ON CONFLICT DO NOTHING;
