-- One row. `reached` is a time that the brokers have reached. After the date has jumped back their
-- time is ahead of it, until `level_at`.
CREATE TABLE IF NOT EXISTS wl.clock (
    id       int PRIMARY KEY,
    reached  float8 NOT NULL,
    level_at float8 NOT NULL
);
INSERT INTO wl.clock VALUES (1, 0, 0) ON CONFLICT DO NOTHING;

-- Up to when `timeout_at` has been put off for jumps of the clock.
ALTER TABLE wl.leases ADD COLUMN IF NOT EXISTS extended_to float8 NOT NULL DEFAULT 0;
