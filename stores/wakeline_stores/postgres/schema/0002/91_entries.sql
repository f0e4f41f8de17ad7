-- Takes records, sleeps and receives in order, and gives a row for each. sqlite/statements/
-- entries.py does the same. _locked are the calls' seqs, sorted.
--
-- A row has `declined`; or `added_at`, the position of an entry that was stored just as it came; or
-- else the entry (e_), with any offer (s_).
CREATE OR REPLACE FUNCTION wl.write_entries(
    _seqs bigint[], _attempts int[], _workers text[], _stamps bigint[], _names text[],
    _numbers int[], _kinds text[], _states text[], _started_ats float8[], _ended_ats float8[],
    _untils float8[], _after_failures int[], _sizes int[], _failures text[], _content_types text[],
    _encodings text[], _values bytea[], _only_if_lasts boolean[], _offers int[], _set_asides text[],
    _locked bigint[], _most int, _most_bytes bigint, _now float8, _version int
) RETURNS TABLE (
    declined text, is_last boolean, added_at int,
    e_position int, e_name text, e_number int, e_kind text, e_state text, e_attempt int,
    e_started_at float8, e_ended_at float8, e_until float8, e_after_failure int,
    e_subjob_count int, e_subjobs_left int, e_failure text, e_content_type text, e_encoding text,
    e_value bytea,
    s_position int, s_name text, s_sent_at float8, s_received_at float8, s_set_aside text,
    s_content_type text, s_encoding text, s_value bytea
) LANGUAGE plpgsql AS $$
DECLARE
    call record;
    held record;
    e wl.entries;
    s wl.signals;
    refills boolean;
BEGIN
    PERFORM wl.set_up(_version);
    PERFORM FROM wl.leases WHERE seq = ANY(_locked) ORDER BY seq FOR UPDATE;
    FOR call IN
        SELECT *, concat_ws(' ', seq, number, name) AS label
        FROM unnest(_seqs, _attempts, _workers, _stamps, _names, _numbers, _kinds, _states,
                    _started_ats, _ended_ats, _untils, _after_failures, _sizes, _failures,
                    _content_types, _encodings, _values, _only_if_lasts, _offers, _set_asides)
             AS c (seq, attempt, worker_id, stamp, name, number, kind, state, started_at, ended_at,
                   until, after_failure, size, failure, content_type, encoding, value,
                   only_if_last, offer, set_aside)
    LOOP
        declined := NULL;
        added_at := NULL;
        e := NULL;
        s := NULL;
        refills := false;
        -- A retry policy is the text [attempts,backoff,max_backoff].
        SELECT split_part(ltrim(l.retry, '['), ',', 1)::int AS attempts,
               coalesce(d.failures, 0) AS failures, d.failures + d.expiries > 0 AS has_spent,
               (SELECT true FROM wl.entries WHERE label = call.label) AS has_entry
        INTO held FROM wl.leases l
        LEFT JOIN LATERAL (SELECT failures, expiries FROM wl.details WHERE seq = l.seq OFFSET 0) d
            ON true
        WHERE l.seq = call.seq AND l.attempt = call.attempt AND l.worker_id = call.worker_id
          AND l.stamp = call.stamp;
        is_last := held.attempts - held.failures <= 1;

        IF NOT FOUND THEN
            declined := 'LOST';
        ELSIF held.has_entry THEN
            NULL;
        ELSIF call.only_if_last AND NOT is_last THEN
            declined := 'RETRY';
        ELSE
            WITH counted AS (
                INSERT INTO wl.journals AS jn (seq, entries, entry_bytes)
                SELECT call.seq, 1, call.size WHERE call.size <= _most_bytes
                ON CONFLICT (seq) DO UPDATE
                SET entries = jn.entries + 1, entry_bytes = jn.entry_bytes + call.size
                WHERE jn.entries < _most AND jn.entry_bytes + call.size <= _most_bytes
                RETURNING entries
            )
            INSERT INTO wl.entries (seq, position, label, name, number, kind, state, attempt,
                                    started_at, ended_at, until, after_failure, size, failure,
                                    content_type, encoding, value)
            SELECT call.seq, entries, call.label, call.name, call.number, call.kind, call.state,
                   call.attempt, call.started_at, call.ended_at, call.until, call.after_failure,
                   call.size, call.failure, call.content_type, call.encoding, call.value
            FROM counted RETURNING position INTO added_at;
            IF FOUND THEN
                refills := call.state = 'done' OR call.kind = 'sleep';
            ELSE
                declined := CASE WHEN (SELECT entries FROM wl.journals WHERE seq = call.seq) >= _most
                                 THEN 'TOO_MANY' ELSE 'TOO_MANY_BYTES' END;
            END IF;
        END IF;

        IF declined IS NULL AND (held.has_entry OR call.kind = 'receive') THEN
            added_at := NULL;
            SELECT * INTO e FROM wl.entries WHERE label = call.label;
        END IF;
        IF e.state = 'waiting' AND e.kind = 'receive' AND call.kind = 'receive' THEN
            LOOP
                SELECT * INTO s FROM wl.signals WHERE pending = call.seq || ' ' || call.name
                ORDER BY position LIMIT 1;
                EXIT WHEN NOT FOUND OR s.sent_at > e.until OR s.position <> call.offer;
                refills := call.set_aside IS NULL;
                UPDATE wl.signals
                SET pending = NULL, received_at = CASE WHEN refills THEN _now END,
                    set_aside = call.set_aside,
                    size = size + coalesce(octet_length(call.set_aside), 0)
                WHERE seq = call.seq AND position = s.position;
                EXIT WHEN refills;
            END LOOP;
            IF refills THEN
                UPDATE wl.entries
                SET state = 'done', ended_at = _now, size = s.size, content_type = s.content_type,
                    encoding = s.encoding, value = s.value
                WHERE label = call.label RETURNING * INTO e;
                s := NULL;
            -- A signal that came too late shows that the time is up, whatever this broker's clock.
            ELSIF s.sent_at > e.until OR (s.position IS NULL AND e.until <= _now) THEN
                UPDATE wl.entries SET state = 'failed', ended_at = _now
                WHERE label = call.label RETURNING * INTO e;
                s := NULL;
            END IF;
        END IF;
        IF refills AND held.has_spent THEN
            UPDATE wl.details SET failures = 0, expiries = 0, revision = revision + 1
            WHERE seq = call.seq;
            DELETE FROM wl.suspects WHERE seq = call.seq;
            is_last := held.attempts <= 1;
        END IF;

        IF e.position IS NOT NULL OR e_position IS NOT NULL THEN
            SELECT e.position, e.name, e.number, e.kind, e.state, e.attempt, e.started_at,
                   e.ended_at, e.until, e.after_failure, e.subjob_count, e.subjobs_left, e.failure,
                   e.content_type, e.encoding, e.value,
                   s.position, s.name, s.sent_at, s.received_at, s.set_aside, s.content_type,
                   s.encoding, s.value
            INTO e_position, e_name, e_number, e_kind, e_state, e_attempt, e_started_at, e_ended_at,
                 e_until, e_after_failure, e_subjob_count, e_subjobs_left, e_failure,
                 e_content_type, e_encoding, e_value, s_position, s_name, s_sent_at, s_received_at,
                 s_set_aside, s_content_type, s_encoding, s_value;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

