-- A whole claim inside the caller's transaction, which has called wl.set_up(). It takes the queue's
-- lock, so a caller that locks rows first must take that lock before them. Its parts are in the
-- other files with this number.
--
-- _names are sorted by code point. The nth has the retry policy _retries[n + 1] or, if that is NULL
-- or missing, _retries[1].
CREATE OR REPLACE FUNCTION wl.claim_within(
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean,
    OUT seqs bigint[], OUT attempts int[], OUT ids text[], OUT names text[], OUT keys text[],
    OUT payloads bytea[], OUT content_types text[], OUT encodings text[], OUT timeouts float8[],
    OUT checkpoints bytea[], OUT origins text[], OUT due_ats float8[],
    OUT enqueued_ats float8[], OUT tag_lists text[], OUT attempts_left int[],
    OUT journaled bigint[], OUT next_due float8
) LANGUAGE plpgsql AS $$
DECLARE
    most_wakeups CONSTANT int := 20000;
    out_of_order_seconds CONSTANT float8 := 10;
    wanted int := cardinality(_slots);
    started int := 0;
    -- The queue's limits. Each is NULL if it has none, as are `room` and `tokens`.
    settings wl.queues;
    limits jsonb;
    speed float8;
    per_key bigint;
    key_rate jsonb;
    key_speed float8;
    ordered boolean := false;
    room bigint;
    tokens float8;
    has_lanes boolean;
    has_wakeups boolean;
    has_deadlines boolean;
    folded int := 0;
    meter record;
    next_allowed float8;
    turn_time float8;
    lanes record;
    top int;
    addresses tid[];
    unkeyed_last int;
    dealt boolean := false;
    taken record;
BEGIN
    PERFORM wl.take_locks(ARRAY['queue ' || _queue]);
    SELECT * INTO settings FROM wl.queues WHERE name = _queue;
    IF settings.paused_until > _now THEN
        next_due := settings.paused_until;
        RETURN;
    END IF;
    SELECT (SELECT true FROM wl.lanes WHERE queue = _queue AND NOT blocked ORDER BY name LIMIT 1),
           (SELECT true FROM wl.wakeups WHERE queue = _queue LIMIT 1),
           (SELECT true FROM wl.waiting
            WHERE queue = _queue AND start_by IS NOT NULL AND NOT awaiting
            ORDER BY name, start_by LIMIT 1)
    INTO has_lanes, has_wakeups, has_deadlines;

    IF settings.limited OR has_lanes OR has_wakeups THEN
        SELECT coalesce(m.tokens, 0) AS tokens, m.tokens_at, coalesce(m.turn, 0) AS turn,
               coalesce(m.unkeyed_turn_at, 0) AS unkeyed_turn_at,
               coalesce(m.unkeyed_turn, 0) AS unkeyed_turn, coalesce(m.dealt_at, 0) AS dealt_at
        INTO meter
        FROM json_to_record(
                 coalesce((SELECT record FROM wl.meters WHERE queue = _queue), '{}')::json)
             AS m (tokens float8, tokens_at float8, turn bigint, unkeyed_turn_at float8,
                   unkeyed_turn bigint, dealt_at float8);
        -- Meter.turn_time, of contract/flow.py.
        turn_time := CASE WHEN meter.dealt_at BETWEEN _now AND _now + out_of_order_seconds
                          THEN meter.dealt_at ELSE _now END;
    END IF;
    IF settings.limited THEN
        limits := settings.record;
        ordered := wl.limit_of(limits, 'ordered')::boolean IS TRUE;
        per_key := CASE WHEN ordered THEN 1
                        ELSE nullif(wl.limit_of(limits, 'per_key')::bigint, 0) END;
        room := nullif(wl.limit_of(limits, 'concurrency')::bigint, 0);
        IF room IS NOT NULL THEN
            room := room - (SELECT count(*) FROM wl.leases WHERE limited AND queue = _queue);
        END IF;
        key_rate := wl.limit_of(limits, 'rate_per_key');
        key_speed := nullif((key_rate -> 'count')::float8, 0) / (key_rate -> 'per')::float8;
        limits := wl.limit_of(limits, 'rate');
        speed := nullif((limits -> 'count')::float8, 0) / (limits -> 'per')::float8;
        IF speed IS NOT NULL THEN
            tokens := wl.tokens(speed, (limits -> 'burst')::float8, meter.tokens, meter.tokens_at,
                                _now);
        END IF;
        next_due := wl.next_allowed(room, speed, tokens, greatest(_now, meter.tokens_at), _now);
        IF next_due IS DISTINCT FROM _now THEN
            RETURN;
        END IF;
        wanted := least(wanted, room, floor(tokens + 1e-6));
    END IF;

    IF has_deadlines THEN
        PERFORM FROM unnest(_names) AS declared, LATERAL (
            SELECT FROM wl.waiting
            WHERE queue = _queue AND name = declared AND start_by <= _now AND NOT awaiting
            ORDER BY start_by LIMIT 1
        ) AS late LIMIT 1;
        IF FOUND THEN
            -- LATE_JOBS_FIRST, of sql/deadlines/claiming.py.
            next_due := -1;
            RETURN;
        END IF;
    END IF;

    IF has_wakeups AND wanted > 0 THEN
        folded := wl.fold_wakeups(_queue, most_wakeups, turn_time, _now);
        has_lanes := true;
    END IF;

    -- Each pass takes from one priority. With no lane's turn come, one pass takes all that is left.
    FOR _ IN 1..8 LOOP
        next_due := _now;
        -- The lanes must be up to date first.
        EXIT WHEN started = wanted OR _max_bytes <= 0 OR folded = most_wakeups;
        SELECT * INTO addresses, next_due
        FROM wl.next_in_line(_queue, _names, wanted - started, _max_bytes, _now);
        top := NULL;
        IF has_lanes THEN
            lanes := wl.next_lanes(_queue, _names, turn_time, _now);
            top := lanes.top;
            next_due := least(next_due, lanes.next_turn);
        END IF;
        IF top IS NOT NULL THEN
            IF addresses <> '{}' THEN
                SELECT greatest(top, priority),
                       CASE WHEN priority < top THEN '{}' ELSE addresses END
                INTO top, addresses FROM wl.waiting WHERE ctid = addresses[1];
            END IF;
            SELECT * INTO addresses, unkeyed_last
            FROM wl.deal(_queue, _names, top, CASE WHEN top = lanes.top THEN lanes.names END,
                         addresses, per_key, ordered, key_speed, (key_rate -> 'burst')::float8,
                         meter.turn, meter.unkeyed_turn_at, meter.unkeyed_turn, wanted - started,
                         _max_bytes, turn_time, _now);
            IF addresses <> '{}' THEN
                meter.dealt_at := turn_time;
            END IF;
            IF unkeyed_last IS NOT NULL THEN
                meter.unkeyed_turn_at := turn_time;
                meter.unkeyed_turn := meter.turn + unkeyed_last;
            END IF;
            meter.turn := meter.turn + cardinality(addresses);
            dealt := true;
            next_due := _now;
        END IF;
        IF addresses <> '{}' THEN
            -- The end of a lease makes no room under a rate for each key.
            taken := wl.take(_queue, _names, _retries, _timeouts, _workers, _slots[started + 1:],
                             _lease, _stamp, _now, _history,
                             coalesce(room, per_key, speed) IS NOT NULL, addresses);
            seqs := seqs || taken.seqs;
            attempts := attempts || taken.attempts;
            ids := ids || taken.ids;
            names := names || taken.names;
            keys := keys || taken.keys;
            payloads := payloads || taken.payloads;
            content_types := content_types || taken.content_types;
            encodings := encodings || taken.encodings;
            timeouts := timeouts || taken.timeouts;
            checkpoints := checkpoints || taken.checkpoints;
            origins := origins || taken.origins;
            due_ats := due_ats || taken.due_ats;
            enqueued_ats := enqueued_ats || taken.enqueued_ats;
            tag_lists := tag_lists || taken.tag_lists;
            attempts_left := attempts_left || taken.attempts_left;
            journaled := journaled || taken.journaled;
            started := coalesce(cardinality(seqs), 0);
            _max_bytes := _max_bytes - coalesce(taken.bytes, 0);
        END IF;
        EXIT WHEN top IS NULL;
    END LOOP;

    IF started = 0 THEN
        IF dealt OR folded > 0 THEN
            -- No job moved, but the agenda must learn that lanes did.
            INSERT INTO wl.tallies (queue, name, state, jobs) VALUES (_queue, '', 'scheduled', 0);
        END IF;
        RETURN;
    END IF;
    IF speed IS NOT NULL THEN
        tokens := tokens - started;
        IF journaled IS NOT NULL THEN
            -- The end of a suspension spends no rate.
            tokens := tokens + (
                SELECT count(*) FROM unnest(journaled) AS job
                WHERE (SELECT suspended_in + 1 FROM wl.journals WHERE seq = job)
                    = (SELECT attempt FROM wl.leases WHERE seq = job));
        END IF;
        meter.tokens := tokens;
        -- Another broker's clock may be ahead, and no stretch of time may be credited twice.
        meter.tokens_at := greatest(_now, meter.tokens_at);
    END IF;
    IF dealt OR speed IS NOT NULL THEN
        PERFORM wl.save_meter(_queue, meter.tokens, meter.tokens_at, meter.turn,
                              meter.unkeyed_turn_at, meter.unkeyed_turn, meter.dealt_at);
    END IF;
    IF settings.limited THEN
        next_allowed := wl.next_allowed(room - started, speed, tokens, meter.tokens_at, _now);
        next_due := CASE WHEN next_allowed IS NOT NULL AND next_due IS NOT NULL
                         THEN greatest(next_due, next_allowed) END;
    END IF;
END $$;

-- A claim in one round trip. It is a procedure so that it can commit before it answers: a broker
-- that froze while it read a large answer would otherwise keep the queue's lock.
CREATE OR REPLACE PROCEDURE wl.claim(
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean, _version int,
    INOUT seqs bigint[] = NULL, INOUT attempts int[] = NULL, INOUT ids text[] = NULL,
    INOUT names text[] = NULL, INOUT keys text[] = NULL, INOUT payloads bytea[] = NULL,
    INOUT content_types text[] = NULL, INOUT encodings text[] = NULL,
    INOUT timeouts float8[] = NULL, INOUT checkpoints bytea[] = NULL, INOUT origins text[] = NULL,
    INOUT due_ats float8[] = NULL, INOUT enqueued_ats float8[] = NULL,
    INOUT tag_lists text[] = NULL, INOUT attempts_left int[] = NULL,
    INOUT journaled bigint[] = NULL, INOUT next_due float8 = NULL
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wl.set_up(_version);
    SELECT * INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                  timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists, attempts_left,
                  journaled, next_due
    FROM wl.claim_within(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes, _lease,
                         _stamp, _now, _history);
    COMMIT;
END $$;

