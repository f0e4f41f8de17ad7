-- Wakeline's schema for PostgreSQL, from version 1 to version 2. The files of this folder are one
-- script, in the order of their names. It can be run again.

BEGIN;
SET LOCAL lock_timeout = '2s';
SET LOCAL client_min_messages = warning;
SELECT FROM pg_advisory_xact_lock(hashtextextended('wakeline migrate {schema}', 0));

-- Every statement of a version 1 broker goes through one of these, so one that was left running
-- stops at its next.
DROP FUNCTION IF EXISTS
    wl.set_up(),
    wl.enqueue(uuid[], text[], text[], float8[], bytea[], text[], int[], float8[], text[], text[],
               text[], int[], text[], text[], text[], float8, boolean),
    wl.take(text, text[], text[], float8[], text[], int[], bigint, float8, float8, boolean, boolean,
            bigint[]),
    wl.renew(bigint[], int[], text[], text[], bytea[], float8, float8),
    wl.succeed(bigint[], int[], text[], bytea[], text[], text[], float8, boolean),
    wl.number_feed();
DROP PROCEDURE IF EXISTS
    wl.claim(text, text[], text[], float8[], text[], int[], bigint, float8, float8, boolean,
             boolean, bigint[], int[], text[], text[], text[], bytea[], text[], text[], float8[],
             bytea[], text[], float8[], float8);

