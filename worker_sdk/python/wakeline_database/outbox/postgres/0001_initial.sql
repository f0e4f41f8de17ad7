-- Wakeline's outbox for PostgreSQL, version 1. Times are seconds since the Unix epoch.

BEGIN;
SET LOCAL lock_timeout = '10s';
SET LOCAL client_min_messages = warning;
SELECT FROM pg_advisory_xact_lock(hashtextextended('wakeline migrate {schema}', 0));

-- CREATE SCHEMA IF NOT EXISTS would need a right that the owner of an existing schema may lack.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
        CREATE SCHEMA "{schema}";
    END IF;
END $$;

CREATE TABLE IF NOT EXISTS wl.outbox (
    seq          bigint GENERATED ALWAYS AS IDENTITY,
    id           text COLLATE "C" PRIMARY KEY DEFAULT gen_random_uuid()::text,
    topic        text COLLATE "C" NOT NULL DEFAULT 'wakeline.jobs',
    key          text COLLATE "C" NOT NULL DEFAULT '',
    type         text NOT NULL,
    payload      bytea NOT NULL DEFAULT '{}',
    content_type text NOT NULL DEFAULT 'application/json',
    encoding     text NOT NULL DEFAULT '',
    headers      text NOT NULL DEFAULT '{}',
    written_at   float8 NOT NULL DEFAULT extract(epoch FROM clock_timestamp())
                 CHECK (written_at BETWEEN 0 AND 1e11),
    state        text NOT NULL DEFAULT 'pending',
    reason       text NOT NULL DEFAULT '',
    owner        text,
    leased_until float8 NOT NULL DEFAULT 0,
    claimed_at   float8,  -- The first claim, from when the row may have been published.
    published_at float8
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);

CREATE INDEX IF NOT EXISTS outbox_pending ON wl.outbox (topic, seq) WHERE state = 'pending';
CREATE INDEX IF NOT EXISTS outbox_claimed ON wl.outbox (claimed_at)
    WHERE state = 'pending' AND claimed_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS outbox_published ON wl.outbox (published_at) WHERE state = 'published';
CREATE INDEX IF NOT EXISTS outbox_set_aside ON wl.outbox (seq) WHERE state = 'set_aside';

-- NOTIFY holds a cluster-wide lock through the application's commit, so a commit notifies only
-- while a relay is asleep. A sequence holds that time: it has no snapshots, row locks or dead rows.
CREATE SEQUENCE IF NOT EXISTS wl.outbox_asleep_until;

-- It runs as its owner, so that writers need no right but INSERT.
CREATE OR REPLACE FUNCTION wl.outbox_wake() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$ BEGIN
    -- A transaction that has notified cannot be prepared.
    IF (SELECT last_value FROM wl.outbox_asleep_until) > date_part('epoch', clock_timestamp())
       AND current_setting('max_prepared_transactions') = '0' THEN
        PERFORM pg_notify('wakeline_outbox', '{schema}');
    END IF;
    RETURN NULL;
END $$;

-- Deferred, since the relay may fall asleep or wake between the insert and the commit.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'wl.outbox'::regclass AND tgname = 'wake')
    THEN
        CREATE CONSTRAINT TRIGGER wake AFTER INSERT ON wl.outbox DEFERRABLE INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION wl.outbox_wake();
    END IF;
END $$;

CREATE TABLE IF NOT EXISTS wl.outbox_version (version int PRIMARY KEY);
INSERT INTO wl.outbox_version VALUES (1) ON CONFLICT DO NOTHING;
COMMIT;
