-- Like wl.take_locks, but it never waits, so it may come after locks on rows without a deadlock.
CREATE OR REPLACE FUNCTION wl.try_locks(_names text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY _names LOOP
        IF NOT pg_try_advisory_xact_lock(hashtext('wakeline locks {schema}'), hashtext(name) & 255)
        THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Makes a claim in the transaction of a write, whose call is the first argument, and commits both
-- before it answers. `done` is not true if the claim was left out: its queue is locked, or the
-- write made work in one of the queues _ahead.
CREATE OR REPLACE PROCEDURE wl.claim_after(
    INOUT written json, _ahead text[],
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean,
    INOUT done boolean = NULL,
    INOUT seqs bigint[] = NULL, INOUT attempts int[] = NULL, INOUT ids text[] = NULL,
    INOUT names text[] = NULL, INOUT keys text[] = NULL, INOUT payloads bytea[] = NULL,
    INOUT content_types text[] = NULL, INOUT encodings text[] = NULL,
    INOUT timeouts float8[] = NULL, INOUT checkpoints bytea[] = NULL, INOUT origins text[] = NULL,
    INOUT due_ats float8[] = NULL, INOUT enqueued_ats float8[] = NULL,
    INOUT tag_lists text[] = NULL, INOUT attempts_left int[] = NULL,
    INOUT journaled bigint[] = NULL, INOUT next_due float8 = NULL
) LANGUAGE plpgsql AS $$
BEGIN
    IF (_ahead = '{}' OR ((written -> 'freed')::jsonb ?| _ahead) IS NOT TRUE)
       AND wl.try_locks(ARRAY['queue ' || _queue]) THEN
        done := true;
        SELECT * INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                      timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists,
                      attempts_left, journaled, next_due
        FROM wl.claim_within(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes,
                             _lease, _stamp, _now, _history);
    END IF;
    COMMIT;
END $$;

