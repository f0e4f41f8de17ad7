-- For each version of the schema, the oldest version that a broker may need and still use it.
CREATE TABLE IF NOT EXISTS wl.schema_compatibility (
    version int PRIMARY KEY,
    oldest  int NOT NULL
);

-- Tells a lease from one with the same seq and attempt that the store lost by going back in time.
ALTER TABLE wl.leases ADD COLUMN IF NOT EXISTS stamp bigint NOT NULL DEFAULT 0;

