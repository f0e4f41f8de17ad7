SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA wakeline;
CREATE FUNCTION wakeline.capacity(_speed double precision, _burst double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(nullif(_burst, 0), greatest(1, _speed * 0.05))
$$;
CREATE PROCEDURE wakeline.claim(IN _queue text, IN _names text[], IN _retries text[], IN _timeouts double precision[], IN _workers text[], IN _slots integer[], IN _max_bytes bigint, IN _lease double precision, IN _stamp bigint, IN _now double precision, IN _history boolean, IN _version integer, INOUT seqs bigint[] DEFAULT NULL::bigint[], INOUT attempts integer[] DEFAULT NULL::integer[], INOUT ids text[] DEFAULT NULL::text[], INOUT names text[] DEFAULT NULL::text[], INOUT keys text[] DEFAULT NULL::text[], INOUT payloads bytea[] DEFAULT NULL::bytea[], INOUT content_types text[] DEFAULT NULL::text[], INOUT encodings text[] DEFAULT NULL::text[], INOUT timeouts double precision[] DEFAULT NULL::double precision[], INOUT checkpoints bytea[] DEFAULT NULL::bytea[], INOUT origins text[] DEFAULT NULL::text[], INOUT due_ats double precision[] DEFAULT NULL::double precision[], INOUT enqueued_ats double precision[] DEFAULT NULL::double precision[], INOUT tag_lists text[] DEFAULT NULL::text[], INOUT attempts_left integer[] DEFAULT NULL::integer[], INOUT journaled bigint[] DEFAULT NULL::bigint[], INOUT next_due double precision DEFAULT NULL::double precision)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "wakeline".set_up(_version);
    SELECT * INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                  timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists, attempts_left,
                  journaled, next_due
    FROM "wakeline".claim_within(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes, _lease,
                         _stamp, _now, _history);
    COMMIT;
END $$;
CREATE PROCEDURE wakeline.claim_after(INOUT written json, IN _ahead text[], IN _queue text, IN _names text[], IN _retries text[], IN _timeouts double precision[], IN _workers text[], IN _slots integer[], IN _max_bytes bigint, IN _lease double precision, IN _stamp bigint, IN _now double precision, IN _history boolean, INOUT done boolean DEFAULT NULL::boolean, INOUT seqs bigint[] DEFAULT NULL::bigint[], INOUT attempts integer[] DEFAULT NULL::integer[], INOUT ids text[] DEFAULT NULL::text[], INOUT names text[] DEFAULT NULL::text[], INOUT keys text[] DEFAULT NULL::text[], INOUT payloads bytea[] DEFAULT NULL::bytea[], INOUT content_types text[] DEFAULT NULL::text[], INOUT encodings text[] DEFAULT NULL::text[], INOUT timeouts double precision[] DEFAULT NULL::double precision[], INOUT checkpoints bytea[] DEFAULT NULL::bytea[], INOUT origins text[] DEFAULT NULL::text[], INOUT due_ats double precision[] DEFAULT NULL::double precision[], INOUT enqueued_ats double precision[] DEFAULT NULL::double precision[], INOUT tag_lists text[] DEFAULT NULL::text[], INOUT attempts_left integer[] DEFAULT NULL::integer[], INOUT journaled bigint[] DEFAULT NULL::bigint[], INOUT next_due double precision DEFAULT NULL::double precision)
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF (_ahead = '{}' OR ((written -> 'freed')::jsonb ?| _ahead) IS NOT TRUE)
       AND "wakeline".try_locks(ARRAY['queue ' || _queue]) THEN
        done := true;
        SELECT * INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                      timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists,
                      attempts_left, journaled, next_due
        FROM "wakeline".claim_within(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes,
                             _lease, _stamp, _now, _history);
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION wakeline.claim_within(_queue text, _names text[], _retries text[], _timeouts double precision[], _workers text[], _slots integer[], _max_bytes bigint, _lease double precision, _stamp bigint, _now double precision, _history boolean, OUT seqs bigint[], OUT attempts integer[], OUT ids text[], OUT names text[], OUT keys text[], OUT payloads bytea[], OUT content_types text[], OUT encodings text[], OUT timeouts double precision[], OUT checkpoints bytea[], OUT origins text[], OUT due_ats double precision[], OUT enqueued_ats double precision[], OUT tag_lists text[], OUT attempts_left integer[], OUT journaled bigint[], OUT next_due double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    most_wakeups CONSTANT int := 20000;
    out_of_order_seconds CONSTANT float8 := 10;
    wanted int := cardinality(_slots);
    started int := 0;
    -- The queue's limits. Each is NULL if it has none, as are `room` and `tokens`.
    settings "wakeline".queues;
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
    PERFORM "wakeline".take_locks(ARRAY['queue ' || _queue]);
    SELECT * INTO settings FROM "wakeline".queues WHERE name = _queue;
    IF settings.paused_until > _now THEN
        next_due := settings.paused_until;
        RETURN;
    END IF;
    SELECT (SELECT true FROM "wakeline".lanes WHERE queue = _queue AND NOT blocked ORDER BY name LIMIT 1),
           (SELECT true FROM "wakeline".wakeups WHERE queue = _queue LIMIT 1),
           (SELECT true FROM "wakeline".waiting
            WHERE queue = _queue AND start_by IS NOT NULL AND NOT awaiting
            ORDER BY name, start_by LIMIT 1)
    INTO has_lanes, has_wakeups, has_deadlines;
    IF settings.limited OR has_lanes OR has_wakeups THEN
        SELECT coalesce(m.tokens, 0) AS tokens, m.tokens_at, coalesce(m.turn, 0) AS turn,
               coalesce(m.unkeyed_turn_at, 0) AS unkeyed_turn_at,
               coalesce(m.unkeyed_turn, 0) AS unkeyed_turn, coalesce(m.dealt_at, 0) AS dealt_at
        INTO meter
        FROM json_to_record(
                 coalesce((SELECT record FROM "wakeline".meters WHERE queue = _queue), '{}')::json)
             AS m (tokens float8, tokens_at float8, turn bigint, unkeyed_turn_at float8,
                   unkeyed_turn bigint, dealt_at float8);
        -- Meter.turn_time, of contract/flow.py.
        turn_time := CASE WHEN meter.dealt_at BETWEEN _now AND _now + out_of_order_seconds
                          THEN meter.dealt_at ELSE _now END;
    END IF;
    IF settings.limited THEN
        limits := settings.record;
        ordered := "wakeline".limit_of(limits, 'ordered')::boolean IS TRUE;
        per_key := CASE WHEN ordered THEN 1
                        ELSE nullif("wakeline".limit_of(limits, 'per_key')::bigint, 0) END;
        room := nullif("wakeline".limit_of(limits, 'concurrency')::bigint, 0);
        IF room IS NOT NULL THEN
            room := room - (SELECT count(*) FROM "wakeline".leases WHERE limited AND queue = _queue);
        END IF;
        key_rate := "wakeline".limit_of(limits, 'rate_per_key');
        key_speed := nullif((key_rate -> 'count')::float8, 0) / (key_rate -> 'per')::float8;
        limits := "wakeline".limit_of(limits, 'rate');
        speed := nullif((limits -> 'count')::float8, 0) / (limits -> 'per')::float8;
        IF speed IS NOT NULL THEN
            tokens := "wakeline".tokens(speed, (limits -> 'burst')::float8, meter.tokens, meter.tokens_at,
                                _now);
        END IF;
        next_due := "wakeline".next_allowed(room, speed, tokens, greatest(_now, meter.tokens_at), _now);
        IF next_due IS DISTINCT FROM _now THEN
            RETURN;
        END IF;
        wanted := least(wanted, room, floor(tokens + 1e-6));
    END IF;
    IF has_deadlines THEN
        PERFORM FROM unnest(_names) AS declared, LATERAL (
            SELECT FROM "wakeline".waiting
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
        folded := "wakeline".fold_wakeups(_queue, most_wakeups, turn_time, _now);
        has_lanes := true;
    END IF;
    -- Each pass takes from one priority. With no lane's turn come, one pass takes all that is left.
    FOR _ IN 1..8 LOOP
        next_due := _now;
        -- The lanes must be up to date first.
        EXIT WHEN started = wanted OR _max_bytes <= 0 OR folded = most_wakeups;
        SELECT * INTO addresses, next_due
        FROM "wakeline".next_in_line(_queue, _names, wanted - started, _max_bytes, _now);
        top := NULL;
        IF has_lanes THEN
            lanes := "wakeline".next_lanes(_queue, _names, turn_time, _now);
            top := lanes.top;
            next_due := least(next_due, lanes.next_turn);
        END IF;
        IF top IS NOT NULL THEN
            IF addresses <> '{}' THEN
                SELECT greatest(top, priority),
                       CASE WHEN priority < top THEN '{}' ELSE addresses END
                INTO top, addresses FROM "wakeline".waiting WHERE ctid = addresses[1];
            END IF;
            SELECT * INTO addresses, unkeyed_last
            FROM "wakeline".deal(_queue, _names, top, CASE WHEN top = lanes.top THEN lanes.names END,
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
            taken := "wakeline".take(_queue, _names, _retries, _timeouts, _workers, _slots[started + 1:],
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
            INSERT INTO "wakeline".tallies (queue, name, state, jobs) VALUES (_queue, '', 'scheduled', 0);
        END IF;
        RETURN;
    END IF;
    IF speed IS NOT NULL THEN
        tokens := tokens - started;
        IF journaled IS NOT NULL THEN
            -- The end of a suspension spends no rate.
            tokens := tokens + (
                SELECT count(*) FROM unnest(journaled) AS job
                WHERE (SELECT suspended_in + 1 FROM "wakeline".journals WHERE seq = job)
                    = (SELECT attempt FROM "wakeline".leases WHERE seq = job));
        END IF;
        meter.tokens := tokens;
        -- Another broker's clock may be ahead, and no stretch of time may be credited twice.
        meter.tokens_at := greatest(_now, meter.tokens_at);
    END IF;
    IF dealt OR speed IS NOT NULL THEN
        PERFORM "wakeline".save_meter(_queue, meter.tokens, meter.tokens_at, meter.turn,
                              meter.unkeyed_turn_at, meter.unkeyed_turn, meter.dealt_at);
    END IF;
    IF settings.limited THEN
        next_allowed := "wakeline".next_allowed(room - started, speed, tokens, meter.tokens_at, _now);
        next_due := CASE WHEN next_allowed IS NOT NULL AND next_due IS NOT NULL
                         THEN greatest(next_due, next_allowed) END;
    END IF;
END $$;
CREATE FUNCTION wakeline.deal(_queue text, _names text[], _priority integer, _keyed text[], _unkeyed tid[], _per_key bigint, _ordered boolean, _speed double precision, _burst double precision, _turn bigint, _unkeyed_turn_at double precision, _unkeyed_turn bigint, _wanted integer, _max_bytes bigint, _turn_time double precision, _now double precision, OUT addresses tid[], OUT unkeyed_last integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    keys text[];
    depth int;
BEGIN
    keys := ARRAY(
        SELECT key FROM (
            (SELECT * FROM (
                 SELECT DISTINCT ON (key) lane.* FROM unnest(_keyed) AS declared, LATERAL (
                     SELECT key, turn_at, turn, first_seq FROM "wakeline".lanes
                     WHERE queue = _queue AND name = declared AND priority = _priority
                       AND turn_at <= _turn_time AND least(turn_at, woken_at) <= _now
                       AND NOT blocked
                     ORDER BY turn_at, turn, first_seq LIMIT _wanted
                 ) AS lane ORDER BY key, turn_at, turn, first_seq
             ) AS first ORDER BY turn_at, turn, first_seq LIMIT _wanted)
            UNION ALL
            SELECT key, greatest(_unkeyed_turn_at, due_at), _unkeyed_turn, seq FROM "wakeline".waiting
            WHERE ctid = _unkeyed[1]
        ) AS next ORDER BY turn_at, turn, first_seq);
    depth := ceil(_wanted::float8 / cardinality(keys));
    IF _unkeyed = '{}' THEN
        depth := least(depth, _per_key);
    END IF;
    WITH job AS (
        -- Each lane's first jobs, due or not: one more than a key may be dealt. An empty lane gives
        -- one row without a job. In an ordered key only the head, its oldest job, may start.
        SELECT k.place, standing.room, lane.ctid AS lane, lane.turn_at, lane.turn,
               _ordered AND NOT leads AS behind, w.*,
               w.due_at <= _now AND w.is_head = _ordered IS TRUE AS ready,
               bucket.*,
               CASE WHEN _speed IS NOT NULL AND w.attempt > 0
                    THEN (SELECT suspended_in FROM "wakeline".journals WHERE seq = w.seq) = w.attempt
               END AS resumes
        FROM unnest(keys) WITH ORDINALITY AS k (key, place)
        CROSS JOIN LATERAL (
            SELECT CASE WHEN _per_key IS NOT NULL THEN _per_key - (
                SELECT count(*) FROM "wakeline".leases WHERE limited AND queue = _queue AND key = k.key
            ) END AS room WHERE k.key <> '' OFFSET 0
        ) AS standing
        CROSS JOIN LATERAL (
            SELECT CASE WHEN _speed IS NOT NULL
                        THEN "wakeline".tokens(_speed, _burst, m.tokens, m.tokens_at, _now) END AS tokens,
                   greatest(_now, m.tokens_at) AS tokens_at, m.snoozed_until
            FROM (SELECT) AS one LEFT JOIN "wakeline".key_meters m ON m.queue = _queue AND m.key = k.key
            OFFSET 0
        ) AS bucket
        LEFT JOIN LATERAL (
            SELECT ctid, * FROM "wakeline".waiting
            WHERE _ordered AND queue = _queue AND key = k.key AND place IS NOT NULL
            ORDER BY place LIMIT 1
        ) AS head ON true
        CROSS JOIN LATERAL (
            SELECT ctid, *, (name = head.name AND priority = head.priority AND NOT head.awaiting)
                            IS TRUE AS leads
            FROM "wakeline".lanes WHERE queue = _queue AND key = k.key OFFSET 0
        ) AS lane
        LEFT JOIN LATERAL (
            SELECT head.ctid, head.due_at, head.seq, head.size, head.attempt, true WHERE leads
            UNION ALL
            (SELECT ctid, due_at, seq, size, attempt, false FROM "wakeline".waiting
             WHERE name = lane.name AND queue = _queue AND key = k.key AND priority = _priority
               AND NOT awaiting AND seq IS DISTINCT FROM head.seq
               AND due_at >= (SELECT "wakeline".front(_queue))
             ORDER BY due_at, seq LIMIT depth + 1)
        ) AS w (address, due_at, seq, size, attempt, is_head) ON true
        WHERE lane.priority = _priority AND NOT lane.blocked AND "wakeline".is_among(lane.name, _names)
        UNION ALL
        SELECT array_position(keys, ''), NULL, NULL, NULL, NULL, false, ctid, due_at, seq, size,
               attempt, false, true, NULL, NULL, NULL, NULL
        FROM "wakeline".waiting WHERE ctid = ANY(_unkeyed[:depth]) AND priority = _priority
    ), offered AS (
        -- In each round, every key with room offers its next job.
        SELECT *, CASE WHEN ready AND snoozed_until > _now IS NOT TRUE
                            AND row_number() OVER own <= least(depth, room, tokens + 1e-6)
                       THEN row_number() OVER own END AS round
        FROM job WINDOW own AS (PARTITION BY place ORDER BY ready DESC, due_at, seq)
    ), dealt AS (
        SELECT *, CASE WHEN round IS NOT NULL AND count(*) OVER so_far <= _wanted
                            AND sum(size) OVER so_far - size < _max_bytes
                       THEN count(*) OVER so_far END AS n
        FROM offered WINDOW so_far AS (ORDER BY round, place ROWS UNBOUNDED PRECEDING)
    ), rest AS (
        -- For each lane, when its next job is due, and what its key was dealt from all its lanes.
        SELECT place, lane, turn_at, turn, tokens, tokens_at, snoozed_until,
               coalesce(min(due_at) FILTER (WHERE n IS NULL AND is_head),
                        min(due_at) FILTER (WHERE n IS NULL)) AS due_at,
               behind OR room <= sum(count(n)) OVER own IS TRUE AS blocked,
               max(max(n)) OVER own AS last, row_number() OVER own = 1 AS stands_for_key,
               sum(count(n) FILTER (WHERE resumes IS NOT TRUE)::int) OVER own AS spent
        FROM dealt WHERE lane IS NOT NULL
        GROUP BY place, lane, turn_at, turn, behind, room, tokens, tokens_at, snoozed_until
        WINDOW own AS (PARTITION BY place)
    ), metered AS NOT MATERIALIZED (
        SELECT *, nullif("wakeline".next_allowed(NULL, _speed, tokens - spent, tokens_at, _now), _now)
                  AS limited_until
        FROM rest
    ), spending AS (
        INSERT INTO "wakeline".key_meters AS m (queue, key, tokens, tokens_at, limited_until, kept_until)
        SELECT _queue, keys[place], tokens - spent, tokens_at, coalesce(limited_until, 0),
               tokens_at + ("wakeline".capacity(_speed, _burst) - (tokens - spent)) / _speed
        FROM metered WHERE _speed IS NOT NULL AND stands_for_key AND spent > 0
        ON CONFLICT (queue, key) DO UPDATE
        SET tokens = excluded.tokens, tokens_at = excluded.tokens_at,
            limited_until = excluded.limited_until,
            kept_until = greatest(excluded.kept_until, m.snoozed_until)
    ), emptied AS (
        DELETE FROM "wakeline".lanes WHERE ctid = ANY(ARRAY(SELECT lane FROM rest WHERE due_at IS NULL))
    ), parked AS (
        UPDATE "wakeline".lanes l
        SET turn_at = greatest(CASE WHEN last IS NULL THEN rest.turn_at ELSE _turn_time END,
                               due_at, limited_until, snoozed_until),
            woken_at = greatest(due_at, limited_until, snoozed_until),
            turn = coalesce(_turn + last, rest.turn), blocked = rest.blocked
        FROM metered AS rest WHERE l.ctid = rest.lane AND due_at IS NOT NULL
    )
    SELECT coalesce(array_agg(address), '{}'), max(n) FILTER (WHERE lane IS NULL)
    INTO addresses, unkeyed_last FROM dealt WHERE n IS NOT NULL;
END $$;
CREATE FUNCTION wakeline.due_priorities(_name text, _queue text, _now double precision) RETURNS TABLE(priority integer)
    LANGUAGE sql STABLE
    AS $$
    SELECT level.priority
    FROM (SELECT ARRAY(SELECT w.priority FROM "wakeline".waiting w
                       WHERE w.name = _name AND w.queue = _queue AND w.due_at <= _now
                         AND w.due_at >= (SELECT "wakeline".front(_queue))
                         AND w.priority <> 0 AND w.place IS NULL AND NOT w.awaiting
                       ORDER BY w.due_at LIMIT 50) AS seen OFFSET 0) AS due,
    LATERAL ((SELECT DISTINCT unnest(seen || 0) WHERE cardinality(seen) < 50 ORDER BY 1 DESC)
             UNION ALL
             SELECT * FROM "wakeline".priorities(_name, _queue) WHERE cardinality(seen) = 50
    ) AS level (priority)
$$;
CREATE FUNCTION wakeline.enqueue(_ids uuid[], _names text[], _queues text[], _due_ats double precision[], _payloads bytea[], _keys text[], _priorities integer[], _timeouts double precision[], _retries text[], _tags text[], _origins text[], _parents integer[], _content_types text[], _encodings text[], _start_bys jsonb, _locks text[], _now double precision, _history boolean, _version integer, OUT created text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- The rows of the jobs with a key, tags or a deadline. Even a part of a statement that writes
    -- nothing takes time to set up, so what only they need has statements of its own.
    special tid[];
BEGIN
    PERFORM "wakeline".set_up(_version);
    IF _locks <> '{}' THEN
        PERFORM "wakeline".take_locks(_locks);
    END IF;
    WITH job AS (
        INSERT INTO "wakeline".jobs (id, name, queue, due_at, payload, key, priority, timeout, retry, tags,
                             origin, parents, content_type, encoding, enqueued_at)
        SELECT id, coalesce(name, _names[1]), coalesce(queue, _queues[1]),
               coalesce(due_at, _due_ats[1]),
               payload, coalesce(key, ''), coalesce(priority, 0), timeout,
               retry, tags, origin, coalesce(parents, 0), coalesce(content_type, ''),
               coalesce(encoding, ''), _now
        FROM (SELECT unnest(_ids), unnest(_names), unnest(_queues), unnest(_due_ats),
                     unnest(_payloads), unnest(_keys), unnest(_priorities), unnest(_timeouts),
                     unnest(_retries), unnest(_tags), unnest(_origins), unnest(_parents),
                     unnest(_content_types), unnest(_encodings))
             AS new (id, name, queue, due_at, payload, key, priority, timeout, retry, tags, origin,
                     parents, content_type, encoding)
        ON CONFLICT (id) DO NOTHING
        RETURNING ctid, seq, id::text, name, queue, key, priority, due_at, length(payload) AS size,
                  parents > 0 AS awaiting, tags IS NOT NULL AS tagged
    ), waits AS (
        INSERT INTO "wakeline".waiting
            (seq, name, queue, key, priority, due_at, attempt, size, awaiting, place, start_by)
        SELECT seq, name, queue, key, priority, due_at, 0, size, awaiting,
               CASE WHEN key <> '' THEN seq END, (_start_bys ->> id)::float8
        FROM job
    ), fed AS (
        INSERT INTO "wakeline".feed (size, state, reason, time, entries)
        SELECT count(*), CASE WHEN awaiting THEN 'awaiting_parent' ELSE 'scheduled' END,
               'enqueued', _now, string_agg(concat_ws(E'\t', id, name, queue, key, '0'), E'\n')
        FROM job WHERE _history OR EXISTS (SELECT FROM "wakeline".observers) GROUP BY awaiting
    ), counted AS (
        INSERT INTO "wakeline".tallies (queue, name, state, jobs)
        SELECT queue, name, CASE WHEN awaiting THEN 'awaiting_parent' ELSE 'scheduled' END, count(*)
        FROM job GROUP BY queue, name, awaiting
    )
    SELECT CASE WHEN count(*) < cardinality(_ids) THEN ARRAY(SELECT id FROM job) END,
           array_agg(ctid) FILTER (WHERE key <> '' OR tagged OR _start_bys IS NOT NULL)
    INTO created, special FROM job;
    -- OFFSET 0 keeps a planner with stale statistics from reading a whole index of jobs instead.
    IF _keys <> '{}' THEN
        INSERT INTO "wakeline".wakeups (queue, key, name, priority, due_at, seq)
        SELECT queue, key, name, priority, min(due_at), min(seq)
        FROM (SELECT * FROM "wakeline".jobs WHERE ctid = ANY(special) OFFSET 0) AS job
        WHERE key <> '' AND parents = 0 GROUP BY 1, 2, 3, 4;
    END IF;
    IF _tags <> '{}' THEN
        INSERT INTO "wakeline".tags (tag, seq)
        SELECT DISTINCT json_array_elements_text(tags::json), seq
        FROM (SELECT * FROM "wakeline".jobs WHERE ctid = ANY(special) OFFSET 0) AS job;
    END IF;
    IF _start_bys IS NOT NULL THEN
        INSERT INTO "wakeline".deadlines (seq, start_by)
        SELECT seq, (_start_bys ->> id::text)::float8
        FROM (SELECT * FROM "wakeline".jobs WHERE ctid = ANY(special) OFFSET 0) AS job
        WHERE _start_bys ->> id::text IS NOT NULL;
    END IF;
END $$;
CREATE FUNCTION wakeline.first_due(_name text, _queue text, _after double precision) RETURNS TABLE(due_at double precision)
    LANGUAGE sql STABLE
    AS $$
    SELECT least(
        (SELECT w.due_at FROM "wakeline".waiting w
         WHERE w.name = _name AND w.queue = _queue AND w.due_at > _after
           AND w.due_at >= (SELECT "wakeline".front(_queue))
           AND w.priority = 0 AND w.key = '' AND NOT w.awaiting ORDER BY w.due_at LIMIT 1),
        (SELECT w.due_at FROM "wakeline".waiting w
         WHERE w.name = _name AND w.queue = _queue AND w.due_at > _after
           AND w.due_at >= (SELECT "wakeline".front(_queue))
           AND w.priority <> 0 AND w.place IS NULL AND NOT w.awaiting ORDER BY w.due_at LIMIT 1))
    OFFSET 0
$$;
CREATE FUNCTION wakeline.fold_wakeups(_queue text, _most integer, _turn_time double precision, _now double precision, OUT folded integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    freed text[];
BEGIN
    WITH woken AS (
        DELETE FROM "wakeline".wakeups
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM "wakeline".wakeups WHERE queue = _queue LIMIT _most))
        RETURNING key, name, priority, due_at, seq
    ), joined AS (
        -- A lane that is already in line keeps its place. One parked for later joins the end.
        INSERT INTO "wakeline".lanes AS lane (queue, key, name, priority, turn_at, first_seq, woken_at)
        SELECT _queue, key, name, priority, ready.at, seq, ready.at
        FROM (SELECT DISTINCT ON (key, name, priority) * FROM woken WHERE name IS NOT NULL
              ORDER BY key, name, priority, due_at, seq OFFSET 0) AS new,
             LATERAL (SELECT greatest(due_at, (SELECT * FROM "wakeline".held_until(_queue, new.key)))
                      OFFSET 0) AS ready (at)
        WHERE (SELECT true FROM "wakeline".waiting
               WHERE name = new.name AND queue = _queue AND key = new.key
                 AND priority = new.priority AND NOT awaiting
                 AND due_at >= (SELECT "wakeline".front(_queue))
               -- From the back, since the jobs that have left are at the front.
               ORDER BY due_at DESC LIMIT 1)
        ON CONFLICT (queue, key, name, priority) DO UPDATE
        SET turn_at = least(lane.turn_at, greatest(excluded.turn_at, _turn_time)),
            woken_at = least(lane.woken_at, excluded.turn_at)
        WHERE lane.turn_at > greatest(excluded.turn_at, _turn_time)
           OR lane.woken_at > excluded.turn_at
    )
    SELECT count(*), array_agg(key) FILTER (WHERE name IS NULL) INTO folded, freed FROM woken;
    IF freed IS NOT NULL THEN
        -- A lane may have been parked until the due time of an ordered key's first job, now gone.
        UPDATE "wakeline".lanes l
        SET (blocked, turn_at, woken_at) = (
            SELECT false, greatest(least(l.turn_at, _turn_time), held), coalesce(held, 0)
            FROM (SELECT (SELECT * FROM "wakeline".held_until(_queue, l.key)) OFFSET 0) AS meter (held))
        WHERE ctid = ANY(ARRAY(
            SELECT lane.ctid FROM (SELECT DISTINCT unnest(freed)) AS woken (key), LATERAL (
                SELECT ctid FROM "wakeline".lanes
                WHERE queue = _queue AND key = woken.key AND (blocked OR turn_at > _now) OFFSET 0
            ) AS lane));
    END IF;
END $$;
CREATE FUNCTION wakeline.forget_fronts() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_try_advisory_xact_lock(hashtextextended('wakeline fronts wakeline', 0)) THEN
        DELETE FROM "wakeline".fronts;
        DELETE FROM "wakeline".stragglers;
    END IF;
END $$;
CREATE FUNCTION wakeline.front(_queue text) RETURNS double precision
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    front float8;
BEGIN
    SELECT due_at INTO front FROM "wakeline".fronts WHERE queue = _queue;
    IF NOT FOUND THEN
        RETURN '-infinity';
    END IF;
    RETURN least(front, (SELECT due_at FROM "wakeline".stragglers WHERE queue = _queue
                         ORDER BY due_at LIMIT 1));
END $$;
CREATE FUNCTION wakeline.front_priority(_queue text, _front double precision) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF _front = '-infinity' THEN
        RETURN 32767;
    END IF;
    RETURN coalesce((SELECT priority FROM "wakeline".waiting
                     WHERE queue = _queue AND -priority < 0 AND due_at >= _front
                       AND place IS NULL AND NOT awaiting ORDER BY -priority LIMIT 1), 0);
END $$;
CREATE FUNCTION wakeline.held_until(_queue text, _key text) RETURNS TABLE(held_until double precision)
    LANGUAGE sql STABLE
    AS $$
    SELECT greatest(limited_until, snoozed_until) FROM "wakeline".key_meters
    WHERE queue = _queue AND key = _key
$$;
CREATE FUNCTION wakeline.is_among(_name text, _names text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (_names[width_bucket(_name COLLATE "C", _names)] = _name) IS TRUE
$$;
CREATE FUNCTION wakeline.limit_of(_settings jsonb, _name text) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(_settings -> 'override' -> _name, _settings -> 'declared' -> _name)
$$;
CREATE FUNCTION wakeline.mark_fronts(_queues text[], _now double precision) RETURNS void
    LANGUAGE plpgsql
    SET enable_indexscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    unaware text[];
    give_up_at timestamptz := clock_timestamp() + interval '0.5 s';
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended('wakeline fronts wakeline', 0)) THEN
        RETURN;
    END IF;
    unaware := "wakeline".writers();
    WHILE unaware && "wakeline".writers() LOOP
        IF clock_timestamp() > give_up_at THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.005);
    END LOOP;
    -- One statement, so that it sees the job of each straggler that it deletes.
    WITH seen AS (DELETE FROM "wakeline".stragglers WHERE queue = ANY(_queues))
    INSERT INTO "wakeline".fronts AS f (queue, due_at, next_due_at)
    SELECT queue, '-infinity', min(due_at)
    FROM (SELECT queue, due_at FROM "wakeline".waiting WHERE queue = ANY(_queues) AND NOT awaiting
          UNION ALL SELECT unnest(_queues), _now) AS scheduled
    GROUP BY queue
    ON CONFLICT (queue) DO UPDATE
    SET due_at = least(f.next_due_at, excluded.next_due_at), next_due_at = excluded.next_due_at;
END $$;
CREATE FUNCTION wakeline.next_allowed(_room bigint, _speed double precision, _tokens double precision, _tokens_at double precision, _now double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN _room <= 0 THEN NULL
        -- The wait can be shorter than an instant's precision, but it is never nothing.
        WHEN _tokens + 1e-6 < 1
            THEN greatest(_tokens_at + (1 - _tokens) / _speed, _now + abs(_now) * 1.2e-16)
        ELSE _now END
$$;
CREATE FUNCTION wakeline.next_by_name(_queue text, _names text[], _wanted integer, _max_bytes bigint, _now double precision, OUT addresses tid[], OUT next_due double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    due_names text[];
    candidates int;
BEGIN
    SELECT array_agg(declared) FILTER (WHERE due_at <= _now),
           min(due_at) FILTER (WHERE due_at > _now)
    INTO due_names, next_due
    FROM unnest(_names) AS declared, "wakeline".first_due(declared, _queue, '-infinity');
    SELECT coalesce(array_agg(ctid) FILTER (WHERE bytes_before < _max_bytes), '{}'), count(*)
    INTO addresses, candidates
    FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
          FROM (SELECT first.* FROM unnest(due_names) AS declared, LATERAL (
                    SELECT due.* FROM "wakeline".due_priorities(declared, _queue, _now) AS level, LATERAL (
                        SELECT ctid, priority, due_at, seq, size FROM "wakeline".waiting
                        WHERE name = declared AND queue = _queue AND key = ''
                          AND priority = level.priority AND due_at <= _now AND NOT awaiting
                          AND due_at >= (SELECT "wakeline".front(_queue))
                        ORDER BY due_at, seq LIMIT _wanted
                    ) AS due LIMIT _wanted
                ) AS first
                ORDER BY priority DESC, due_at, seq LIMIT _wanted) AS candidate
    ) AS sized;
    IF candidates = _wanted OR candidates > cardinality(addresses) THEN
        next_due := _now;
    ELSE
        SELECT least(next_due, min(due_at)) INTO next_due
        FROM unnest(due_names) AS declared, "wakeline".first_due(declared, _queue, _now);
    END IF;
END $$;
CREATE FUNCTION wakeline.next_in_line(_queue text, _names text[], _wanted integer, _max_bytes bigint, _now double precision, OUT addresses tid[], OUT next_due double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- Going by name costs about as much as passing this many jobs.
    patience int := 50 + 5 * cardinality(_names);
    room bigint := _max_bytes;
    below int := 32767;
    job record;
BEGIN
    addresses := '{}';
    <<levels>>
    FOR _ IN 1..6 LOOP
        FOR job IN
            WITH front (at) AS MATERIALIZED (SELECT "wakeline".front(_queue))
            SELECT ctid, priority, due_at, size, NOT "wakeline".is_among(name, _names) AS other
            FROM "wakeline".waiting
            WHERE queue = _queue AND place IS NULL AND NOT awaiting
              AND (-priority, due_at) >= (
                  (SELECT -least(below - 1, "wakeline".front_priority(_queue, at)) FROM front),
                  (SELECT at FROM front))
              AND due_at >= (SELECT at FROM front)
            ORDER BY -priority, due_at, seq
        LOOP
            -- Behind a suspended job with no due time, there are only more of those.
            IF job.other AND job.due_at < 1e300 THEN
                patience := patience - 1;
                EXIT levels WHEN patience = 0;
            ELSIF job.due_at > _now THEN
                next_due := least(next_due, job.due_at);
                below := job.priority;
                CONTINUE levels;
            ELSE
                addresses := addresses || job.ctid;
                room := room - job.size;
                IF cardinality(addresses) = _wanted OR room <= 0 THEN
                    next_due := _now;
                    RETURN;
                END IF;
            END IF;
        END LOOP;
        RETURN;
    END LOOP;
    SELECT * INTO addresses, next_due
    FROM "wakeline".next_by_name(_queue, _names, _wanted, _max_bytes, _now);
END $$;
CREATE FUNCTION wakeline.next_lanes(_queue text, _names text[], _turn_time double precision, _now double precision, OUT top integer, OUT names text[], OUT next_turn double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH RECURSIVE level (name, priority, turn_at, own) AS (
        SELECT '' COLLATE "C", 0, NULL::float8, false
        UNION ALL
        SELECT next.*, "wakeline".is_among(next.name, _names) FROM level, LATERAL (
            SELECT name, priority, turn_at FROM "wakeline".lanes
            WHERE queue = _queue AND NOT blocked
              AND (name, priority) > (level.name, CASE WHEN own THEN level.priority ELSE 32767 END)
            ORDER BY name, priority, turn_at LIMIT 1
        ) AS next
    ), due AS (
        SELECT name, priority FROM level
        WHERE own AND (turn_at <= _now OR turn_at <= _turn_time AND (
            SELECT true FROM "wakeline".lanes
            WHERE queue = _queue AND name = level.name AND priority = level.priority AND NOT blocked
              AND turn_at <= _turn_time AND woken_at <= _now
            ORDER BY turn_at LIMIT 1))
    )
    SELECT highest, ARRAY(SELECT name FROM due WHERE priority = highest),
           (SELECT min(turn_at) FROM level WHERE own)
    INTO top, names, next_turn FROM (SELECT max(priority) AS highest FROM due) AS found;
END $$;
CREATE FUNCTION wakeline.next_turn(_name text, _queue text, OUT next double precision) RETURNS double precision
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    level int := -32768;
    turn float8;
BEGIN
    LOOP
        SELECT priority, turn_at INTO level, turn FROM "wakeline".lanes
        WHERE name = _name AND queue = _queue AND priority > level AND NOT blocked
        ORDER BY priority, turn_at LIMIT 1;
        EXIT WHEN NOT FOUND;
        next := least(next, turn);
    END LOOP;
END $$;
CREATE FUNCTION wakeline.note_stragglers() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM "wakeline".fronts) THEN
        INSERT INTO "wakeline".stragglers (queue, due_at)
        SELECT queue, due_at
        FROM (SELECT queue, min(due_at) AS due_at FROM written WHERE NOT awaiting GROUP BY 1) AS w
        WHERE due_at < (SELECT next_due_at FROM "wakeline".fronts WHERE queue = w.queue);
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION wakeline.number_feed(_floor bigint, _unless_at bigint, _version integer, OUT before bigint, OUT head bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    counted bigint;
    total bigint;
    jumped_on text;
    this_server text;
BEGIN
    PERFORM "wakeline".set_up(_version);
    IF EXISTS (SELECT FROM "wakeline".feed WHERE position IS NULL) THEN
        SELECT position INTO counted FROM "wakeline".feed_head FOR UPDATE;
        WITH numbered AS (
            UPDATE "wakeline".feed f SET position = run.position
            FROM (SELECT ctid, counted + sum(size) OVER (ORDER BY id) AS position
                  FROM "wakeline".feed WHERE position IS NULL) AS run
            WHERE f.ctid = run.ctid RETURNING f.position
        )
        SELECT max(position) INTO total FROM numbered;
    END IF;
    SELECT h.position + coalesce(j.position - j.ordinal, 0), j.server INTO before, jumped_on
    FROM "wakeline".feed_head h
    LEFT JOIN (SELECT * FROM "wakeline".feed_jumps ORDER BY ordinal DESC LIMIT 1) AS j ON true;
    head := before;
    IF total IS NULL THEN
        RETURN;
    END IF;
    UPDATE "wakeline".feed_head SET position = total;
    -- A promotion or a physical restore changes the first part, and a logical restore the second.
    SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || xmin INTO this_server
    FROM "wakeline".schema_version WHERE version = 1;
    IF _floor > before AND (before >= _unless_at AND jumped_on = this_server) IS NOT TRUE THEN
        INSERT INTO "wakeline".feed_jumps VALUES (counted, _floor, this_server);
        head := _floor;
    END IF;
    head := head + total - counted;
END $$;
CREATE FUNCTION wakeline.priorities(_name text, _queue text) RETURNS TABLE(priority integer)
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE level (priority) AS (
        SELECT 32767
        UNION ALL
        SELECT (SELECT w.priority FROM "wakeline".waiting w
                WHERE w.name = _name AND w.queue = _queue AND w.key = '' AND NOT w.awaiting
                  AND w.priority < level.priority
                ORDER BY w.priority DESC LIMIT 1)
        FROM level WHERE priority IS NOT NULL
    )
    SELECT priority FROM level WHERE priority < 32767
$$;
CREATE FUNCTION wakeline.release_children(_parents bigint[], _most integer, _now double precision, _history boolean, OUT queues text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    addresses tid[];
    locks text[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('wakeline locks wakeline'), -1) THEN
        RETURN;
    END IF;
    SELECT coalesce(array_agg(address), '{}'), coalesce(array_agg('queue ' || queue), '{}')
    INTO addresses, locks
    FROM (SELECT edge.address, (SELECT queue FROM "wakeline".jobs WHERE seq = edge.child)
          FROM unnest(_parents) AS ended,
               LATERAL (SELECT ctid AS address, child FROM "wakeline".edges
                        WHERE parent = ended AND NOT resolved OFFSET 0) AS edge
          LIMIT _most + 1) AS unresolved;
    IF cardinality(addresses) > _most OR NOT "wakeline".try_locks(locks) THEN
        RETURN;
    END IF;
    WITH forgotten AS (
        DELETE FROM "wakeline".schedule_jobs WHERE seq = ANY(_parents)
    ), resolved AS (
        UPDATE "wakeline".edges SET resolved = true WHERE ctid = ANY(addresses) RETURNING child
    ), child AS (
        SELECT w.*, j.id, j.name AS own_name, coalesce(d.revision, 0) + 1 AS revision,
               coalesce(d.parents_left, j.parents) - r.edges AS parents_left
        FROM (SELECT child, count(*) AS edges FROM resolved GROUP BY child) AS r
        CROSS JOIN LATERAL (SELECT seq, name, queue, key, priority, attempt,
                                   greatest(due_at, _now) AS due_at
                            FROM "wakeline".waiting WHERE seq = r.child AND awaiting OFFSET 0) AS w
        CROSS JOIN LATERAL (SELECT id, name, parents FROM "wakeline".jobs WHERE seq = r.child OFFSET 0) AS j
        LEFT JOIN LATERAL (SELECT revision, parents_left FROM "wakeline".details
                           WHERE seq = r.child OFFSET 0) AS d ON true
    ), noted AS (
        INSERT INTO "wakeline".details (seq, revision, parents_left)
        SELECT seq, revision, parents_left FROM child
        ON CONFLICT (seq) DO UPDATE
        SET revision = excluded.revision, parents_left = excluded.parents_left
    ), released AS (
        SELECT * FROM child WHERE parents_left = 0
    ), moved AS (
        UPDATE "wakeline".waiting w SET awaiting = false, due_at = r.due_at
        FROM released r WHERE w.seq BETWEEN r.seq AND r.seq
    ), woken AS (
        INSERT INTO "wakeline".wakeups (queue, key, name, priority, due_at, seq)
        SELECT queue, key, name, priority, due_at, seq FROM released WHERE key <> ''
        UNION ALL SELECT queue, key, NULL, NULL, NULL, NULL FROM released WHERE key <> ''
    ), fed AS (
        INSERT INTO "wakeline".feed (size, state, reason, time, entries)
        SELECT count(*), 'scheduled', 'released', _now,
               string_agg(concat_ws(E'\t', id, own_name, queue, key, attempt), E'\n')
        FROM released WHERE _history OR EXISTS (SELECT FROM "wakeline".observers) HAVING count(*) > 0
    ), told AS (
        INSERT INTO "wakeline".timelines (seq, step, time, attempt, state, reason)
        SELECT seq, 2 * revision, _now, attempt, 'scheduled', 'released' FROM released
        WHERE _history
    ), counted AS (
        INSERT INTO "wakeline".tallies (queue, name, state, jobs)
        SELECT queue, own_name, unnest(ARRAY['awaiting_parent', 'scheduled']),
               unnest(ARRAY[-count(*), count(*)])
        FROM released GROUP BY queue, own_name
    )
    SELECT ARRAY(SELECT DISTINCT queue FROM released) INTO queues;
END $$;
CREATE FUNCTION wakeline.renew(_seqs bigint[], _attempts integer[], _workers text[], _stamps bigint[], _progresses text[], _checkpoints bytea[], _lease double precision, _now double precision, _version integer, OUT places integer[], OUT statuses text) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "wakeline".set_up(_version);
    WITH renewed AS (
        UPDATE "wakeline".leases l SET expires_at = least(_now, l.timeout_at) + _lease
        FROM unnest(_seqs, _attempts, _workers, _stamps, _progresses, _checkpoints) WITH ORDINALITY
             AS beat (seq, attempt, worker_id, stamp, progress, checkpoint, place)
        WHERE l.seq BETWEEN beat.seq AND beat.seq
          AND l.attempt = beat.attempt AND l.worker_id = beat.worker_id AND l.stamp = beat.stamp
        RETURNING l.seq, l.cancel_requested, l.timeout_at, progress, checkpoint, place
    ), saved AS (
        INSERT INTO "wakeline".details AS d (seq, progress, checkpoint)
        SELECT seq, progress, checkpoint FROM renewed
        WHERE progress IS NOT NULL OR checkpoint IS NOT NULL
        ON CONFLICT (seq) DO UPDATE SET
            progress = coalesce(excluded.progress, d.progress),
            checkpoint = coalesce(excluded.checkpoint, d.checkpoint)
    )
    SELECT array_agg(place),
           string_agg(CASE WHEN cancel_requested THEN 'C' WHEN timeout_at <= _now THEN 'T'
                           ELSE 'R' END, '')
    INTO places, statuses FROM renewed;
END $$;
CREATE FUNCTION wakeline.save_meter(_queue text, _tokens double precision, _tokens_at double precision, _turn bigint, _unkeyed_turn_at double precision, _unkeyed_turn bigint, _dealt_at double precision) RETURNS void
    LANGUAGE plpgsql
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    INSERT INTO "wakeline".meters (queue, record)
    VALUES (_queue, json_build_object(
        'tokens', _tokens, 'tokens_at', _tokens_at, 'turn', _turn,
        'unkeyed_turn_at', _unkeyed_turn_at, 'unkeyed_turn', _unkeyed_turn, 'dealt_at', _dealt_at))
    ON CONFLICT (queue) DO UPDATE SET record = excluded.record;
END $$;
CREATE FUNCTION wakeline.set_up(_version integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ text;
BEGIN
    IF EXISTS (SELECT FROM "wakeline".schema_compatibility WHERE oldest > _version) THEN
        RAISE 'the schema was migrated, and no longer serves version %; upgrade Wakeline', _version;
    END IF;
    _ := set_config('enable_seqscan', 'off', true);
    _ := set_config('enable_bitmapscan', 'off', true);
    _ := set_config('enable_hashjoin', 'off', true);
    _ := set_config('enable_mergejoin', 'off', true);
    _ := set_config('enable_sort', 'off', true);
    _ := set_config('enable_incremental_sort', 'off', true);
    _ := set_config('enable_material', 'off', true);
    _ := set_config('enable_memoize', 'off', true);
    _ := set_config('jit', 'off', true);
    _ := set_config('plan_cache_mode', 'force_generic_plan', true);
    _ := set_config('lock_timeout', '5s', true);
    _ := set_config('idle_in_transaction_session_timeout', '3s', true);
    -- Excludes no one. It marks the transaction as one that another broker may end if it stalls.
    _ := pg_advisory_xact_lock_shared(hashtext('wakeline'), hashtext('wakeline'));
    IF current_setting('synchronous_commit') = 'off' THEN
        _ := set_config('synchronous_commit', 'on', true);
    END IF;
END $$;
CREATE FUNCTION wakeline.signal_running_job(_job uuid, _id text, _name text, _content_type text, _encoding text, _value bytea, _most integer, _most_bytes bigint, _now double precision, _version integer, OUT job bigint, OUT job_queue text, OUT job_name text, OUT place integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "wakeline".set_up(_version);
    SELECT seq, queue, name INTO job, job_queue, job_name FROM "wakeline".leases
    WHERE seq = (SELECT seq FROM "wakeline".jobs WHERE id = _job) FOR UPDATE;
    IF NOT FOUND OR length(_value) > _most_bytes
       OR (SELECT true FROM "wakeline".signals WHERE label = job || ' ' || _id) THEN
        RETURN;
    END IF;
    WITH counted AS (
        INSERT INTO "wakeline".journals AS jn (seq, signals, signal_bytes) VALUES (job, 1, length(_value))
        ON CONFLICT (seq) DO UPDATE
        SET signals = jn.signals + 1, signal_bytes = jn.signal_bytes + length(_value)
        WHERE jn.signals < _most AND jn.signal_bytes + length(_value) <= _most_bytes
        RETURNING signals
    )
    INSERT INTO "wakeline".signals (seq, position, sent_at, size, label, name, pending, content_type,
                            encoding, value)
    SELECT job, signals, _now, length(_value), job || ' ' || _id, _name, job || ' ' || _name,
           _content_type, _encoding, _value
    FROM counted RETURNING position INTO place;
END $$;
CREATE FUNCTION wakeline.succeed(_seqs bigint[], _attempts integer[], _workers text[], _stamps bigint[], _outputs bytea[], _content_types text[], _encodings text[], _edges integer, _now double precision, _history boolean, _version integer, OUT places integer[], OUT freed text[], OUT parents boolean, OUT runs text) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    awaited bigint[];
    released text[];
    subjobs bigint[];
BEGIN
    PERFORM "wakeline".set_up(_version);
    WITH done AS (
        DELETE FROM "wakeline".leases l
        USING (SELECT unnest(_seqs), unnest(_attempts), unnest(_workers), unnest(_stamps),
                      unnest(_outputs), unnest(_content_types), unnest(_encodings),
                      generate_series(1, cardinality(_seqs)))
              AS success (seq, attempt, worker_id, stamp, output, content_type, encoding, place)
        WHERE l.seq BETWEEN success.seq AND success.seq
          AND l.attempt = success.attempt AND l.worker_id = success.worker_id
          AND l.stamp = success.stamp
        RETURNING l.seq, l.attempt, l.worker_id, l.id, l.name, l.queue, l.key, l.started_at,
                  l.limited, l.has_children, output, content_type, encoding, place
    ), ends AS (
        INSERT INTO "wakeline".ended (seq, attempt, worker_id, name, queue, started_at, ended_at, kept_from,
                              state, content_type, encoding, output)
        SELECT seq, attempt, worker_id, name, queue, started_at, _now, _now, 'succeeded',
               content_type, encoding, output
        FROM done
    ), woken AS (
        INSERT INTO "wakeline".wakeups (queue, key)
        SELECT DISTINCT queue, key FROM done WHERE limited AND key <> ''
    ), fed AS (
        INSERT INTO "wakeline".feed (size, state, reason, time, entries)
        SELECT count(*), 'succeeded', 'succeeded', _now,
               string_agg(concat_ws(E'\t', id, name, queue, key, attempt), E'\n')
        FROM done WHERE _history OR EXISTS (SELECT FROM "wakeline".observers) HAVING count(*) > 0
    ), counted AS (
        INSERT INTO "wakeline".tallies (queue, name, state, jobs)
        SELECT queue, string_agg(name, E'\t'), 'leased>succeeded', jobs
        FROM (SELECT queue, name, count(*) AS jobs FROM done GROUP BY 1, 2) AS named
        GROUP BY queue, jobs
    )
    SELECT CASE WHEN count(*) < cardinality(_seqs) THEN ARRAY(SELECT place FROM done) END,
           array_agg(DISTINCT queue) FILTER (WHERE limited), array_agg(seq) FILTER (WHERE has_children),
           (SELECT json_agg(json_build_array(queue, name, started_at, jobs))
            FROM (SELECT queue, name, started_at, count(*) AS jobs FROM done GROUP BY 1, 2, 3) AS r)
    INTO places, freed, awaited, runs FROM done;
    IF awaited IS NOT NULL THEN
        -- As sql/subjobs/ends.py does.
        WITH copied AS (
            UPDATE "wakeline".subjobs s SET (state, failure, content_type, encoding, output) = (
                SELECT e.state, NULL, e.content_type, e.encoding, e.output
                FROM "wakeline".ended e WHERE e.seq = s.seq)
            WHERE s.seq = ANY(awaited) AND s.state IS NULL RETURNING s.owner, s.entry, s.seq
        ), noted AS (
            INSERT INTO "wakeline".subjob_ends (owner, entry, jobs)
            SELECT owner, entry, count(*) FROM copied GROUP BY 1, 2
        )
        SELECT array_agg(seq) INTO subjobs FROM copied;
    END IF;
    IF subjobs IS NOT NULL THEN
        SELECT array_agg(seq) INTO awaited FROM (
            (SELECT unnest(awaited) EXCEPT SELECT unnest(subjobs))
            UNION ALL
            SELECT subjob FROM unnest(subjobs) AS subjob
            WHERE (SELECT true FROM "wakeline".edges WHERE parent = subjob LIMIT 1)
        ) AS others (seq);
    END IF;
    IF awaited IS NOT NULL AND _edges > 0 THEN
        released := "wakeline".release_children(awaited, _edges, _now, _history);
        freed := freed || released;
    END IF;
    parents := awaited IS NOT NULL AND released IS NULL;
    IF parents THEN
        INSERT INTO "wakeline".endings (seq) SELECT unnest(awaited);
    END IF;
    parents := parents OR subjobs IS NOT NULL;
END $$;
CREATE FUNCTION wakeline.take(_queue text, _names text[], _retries text[], _timeouts double precision[], _workers text[], _slots integer[], _lease double precision, _stamp bigint, _now double precision, _history boolean, _limited boolean, _addresses tid[], OUT seqs bigint[], OUT attempts integer[], OUT ids text[], OUT names text[], OUT keys text[], OUT payloads bytea[], OUT content_types text[], OUT encodings text[], OUT timeouts double precision[], OUT checkpoints bytea[], OUT origins text[], OUT due_ats double precision[], OUT enqueued_ats double precision[], OUT tag_lists text[], OUT attempts_left integer[], OUT journaled bigint[], OUT bytes bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH taken AS (
        DELETE FROM "wakeline".waiting w
        USING unnest(CASE
            WHEN (SELECT true FROM "wakeline".waiting
                  WHERE queue = _queue AND start_by IS NOT NULL AND NOT awaiting
                  ORDER BY name, start_by LIMIT 1)
            THEN ARRAY(SELECT chosen FROM unnest(_addresses) AS chosen WHERE (
                SELECT start_by <= _now FROM "wakeline".waiting WHERE ctid = chosen) IS NOT TRUE)
            ELSE _addresses
        END) WITH ORDINALITY AS c (address, n)
        WHERE w.ctid = c.address
        RETURNING w.seq, w.attempt + 1 AS attempt, w.due_at, w.has_children, w.size, n, w.name,
                  width_bucket(w.name, _names) AS declared
    ), lease AS (
        SELECT t.seq, t.attempt, t.due_at, t.has_children, t.size, j.id, j.id::text AS job_id,
               j.name, j.key, j.payload, j.content_type, j.encoding, j.origin, j.enqueued_at,
               j.tags, coalesce(j.retry, _retries[declared + 1], _retries[1]) AS retry,
               coalesce(j.timeout, _timeouts[declared]) AS timeout,
               _workers[_slots[n]] AS worker_id, t.name AS asked_for
        FROM taken t, LATERAL (SELECT * FROM "wakeline".jobs WHERE seq = t.seq OFFSET 0) AS j
    ), held AS (
        INSERT INTO "wakeline".leases (seq, attempt, worker_id, id, name, queue, key, retry, due_at,
                               started_at, expires_at, timeout_at, limited, has_children, stamp)
        SELECT seq, attempt, worker_id, id, name, _queue, key, retry, due_at,
               _now, _now + _lease, _now + timeout, _limited, has_children, _stamp
        FROM lease
    ), fed AS (
        INSERT INTO "wakeline".feed (size, state, reason, time, entries)
        SELECT count(*), 'leased', 'claimed', _now,
               string_agg(concat_ws(E'\t', job_id, name, _queue, key, attempt), E'\n')
        FROM lease WHERE _history OR EXISTS (SELECT FROM "wakeline".observers) HAVING count(*) > 0
    ), counted AS (
        INSERT INTO "wakeline".tallies (queue, name, state, jobs)
        SELECT _queue, string_agg(name, E'\t'), 'scheduled>leased', jobs
        FROM (SELECT name, count(*) AS jobs FROM lease GROUP BY name) AS named GROUP BY jobs
    )
    SELECT array_agg(seq), array_agg(attempt), array_agg(job_id), array_agg(name),
           array_agg(key), array_agg(payload), array_agg(content_type), array_agg(encoding),
           array_agg(timeout),
           array_agg(CASE WHEN attempt > 1
                          THEN (SELECT checkpoint FROM "wakeline".details WHERE seq = lease.seq) END),
           array_agg(origin), array_agg(due_at), array_agg(enqueued_at), array_agg(tags),
           -- A retry policy is the text [attempts,backoff,max_backoff].
           array_agg(split_part(ltrim(retry, '['), ',', 1)::int - coalesce(
               CASE WHEN attempt > 1
                    THEN (SELECT failures FROM "wakeline".details WHERE seq = lease.seq) END, 0)),
           -- See sql/journals/names.py.
           array_agg(seq) FILTER (WHERE attempt > 1 AND strpos(asked_for, E'\x1d') > 0),
           sum(size)
    INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings, timeouts,
         checkpoints, origins, due_ats, enqueued_ats, tag_lists, attempts_left, journaled, bytes
    FROM lease;
END $$;
CREATE FUNCTION wakeline.take_locks(_names text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ text;
BEGIN
    IF cardinality(_names) = 1 THEN
        _ := pg_advisory_xact_lock(hashtext('wakeline locks wakeline'), hashtext(_names[1]) & 255);
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('wakeline locks wakeline'), slot)
    FROM (SELECT DISTINCT hashtext(name) & 255 AS slot FROM unnest(_names) AS name ORDER BY 1) AS s;
END $$;
CREATE FUNCTION wakeline.tokens(_speed double precision, _burst double precision, _tokens double precision, _tokens_at double precision, _now double precision) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT least("wakeline".capacity(_speed, _burst),
                 CASE WHEN _tokens_at IS NOT NULL
                      THEN _tokens + greatest(0, _now - _tokens_at) * _speed END)
$$;
CREATE FUNCTION wakeline.try_locks(_names text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY _names LOOP
        IF NOT pg_try_advisory_xact_lock(hashtext('wakeline locks wakeline'), hashtext(name) & 255)
        THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
CREATE FUNCTION wakeline.write_entries(_seqs bigint[], _attempts integer[], _workers text[], _stamps bigint[], _names text[], _numbers integer[], _kinds text[], _states text[], _started_ats double precision[], _ended_ats double precision[], _untils double precision[], _after_failures integer[], _sizes integer[], _failures text[], _content_types text[], _encodings text[], _values bytea[], _only_if_lasts boolean[], _offers integer[], _set_asides text[], _locked bigint[], _most integer, _most_bytes bigint, _now double precision, _version integer) RETURNS TABLE(declined text, is_last boolean, added_at integer, e_position integer, e_name text, e_number integer, e_kind text, e_state text, e_attempt integer, e_started_at double precision, e_ended_at double precision, e_until double precision, e_after_failure integer, e_subjob_count integer, e_subjobs_left integer, e_failure text, e_content_type text, e_encoding text, e_value bytea, s_position integer, s_name text, s_sent_at double precision, s_received_at double precision, s_set_aside text, s_content_type text, s_encoding text, s_value bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    call record;
    held record;
    e "wakeline".entries;
    s "wakeline".signals;
    refills boolean;
BEGIN
    PERFORM "wakeline".set_up(_version);
    PERFORM FROM "wakeline".leases WHERE seq = ANY(_locked) ORDER BY seq FOR UPDATE;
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
               (SELECT true FROM "wakeline".entries WHERE label = call.label) AS has_entry
        INTO held FROM "wakeline".leases l
        LEFT JOIN LATERAL (SELECT failures, expiries FROM "wakeline".details WHERE seq = l.seq OFFSET 0) d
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
                INSERT INTO "wakeline".journals AS jn (seq, entries, entry_bytes)
                SELECT call.seq, 1, call.size WHERE call.size <= _most_bytes
                ON CONFLICT (seq) DO UPDATE
                SET entries = jn.entries + 1, entry_bytes = jn.entry_bytes + call.size
                WHERE jn.entries < _most AND jn.entry_bytes + call.size <= _most_bytes
                RETURNING entries
            )
            INSERT INTO "wakeline".entries (seq, position, label, name, number, kind, state, attempt,
                                    started_at, ended_at, until, after_failure, size, failure,
                                    content_type, encoding, value)
            SELECT call.seq, entries, call.label, call.name, call.number, call.kind, call.state,
                   call.attempt, call.started_at, call.ended_at, call.until, call.after_failure,
                   call.size, call.failure, call.content_type, call.encoding, call.value
            FROM counted RETURNING position INTO added_at;
            IF FOUND THEN
                refills := call.state = 'done' OR call.kind = 'sleep';
            ELSE
                declined := CASE WHEN (SELECT entries FROM "wakeline".journals WHERE seq = call.seq) >= _most
                                 THEN 'TOO_MANY' ELSE 'TOO_MANY_BYTES' END;
            END IF;
        END IF;
        IF declined IS NULL AND (held.has_entry OR call.kind = 'receive') THEN
            added_at := NULL;
            SELECT * INTO e FROM "wakeline".entries WHERE label = call.label;
        END IF;
        IF e.state = 'waiting' AND e.kind = 'receive' AND call.kind = 'receive' THEN
            LOOP
                SELECT * INTO s FROM "wakeline".signals WHERE pending = call.seq || ' ' || call.name
                ORDER BY position LIMIT 1;
                EXIT WHEN NOT FOUND OR s.sent_at > e.until OR s.position <> call.offer;
                refills := call.set_aside IS NULL;
                UPDATE "wakeline".signals
                SET pending = NULL, received_at = CASE WHEN refills THEN _now END,
                    set_aside = call.set_aside,
                    size = size + coalesce(octet_length(call.set_aside), 0)
                WHERE seq = call.seq AND position = s.position;
                EXIT WHEN refills;
            END LOOP;
            IF refills THEN
                UPDATE "wakeline".entries
                SET state = 'done', ended_at = _now, size = s.size, content_type = s.content_type,
                    encoding = s.encoding, value = s.value
                WHERE label = call.label RETURNING * INTO e;
                s := NULL;
            -- A signal that came too late shows that the time is up, whatever this broker's clock.
            ELSIF s.sent_at > e.until OR (s.position IS NULL AND e.until <= _now) THEN
                UPDATE "wakeline".entries SET state = 'failed', ended_at = _now
                WHERE label = call.label RETURNING * INTO e;
                s := NULL;
            END IF;
        END IF;
        IF refills AND held.has_spent THEN
            UPDATE "wakeline".details SET failures = 0, expiries = 0, revision = revision + 1
            WHERE seq = call.seq;
            DELETE FROM "wakeline".suspects WHERE seq = call.seq;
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
CREATE FUNCTION wakeline.writers() RETURNS text[]
    LANGUAGE sql
    AS $$
    SELECT ARRAY(SELECT virtualtransaction FROM pg_locks
                 WHERE relation = '"wakeline".waiting'::regclass AND mode = 'RowExclusiveLock'
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE wakeline.agenda (
    start_at double precision NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.attempts (
    seq bigint NOT NULL,
    next_due_at double precision,
    step bigint,
    started_at double precision,
    ended_at double precision,
    attempt integer NOT NULL,
    worker_id text NOT NULL,
    state text,
    reason text,
    failure text
);
CREATE TABLE wakeline.audit (
    seq bigint NOT NULL,
    "time" double precision NOT NULL,
    count bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    detail text NOT NULL
);
ALTER TABLE wakeline.audit ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.audit_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.audit_targets (
    "time" double precision NOT NULL,
    seq bigint NOT NULL,
    target text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.clock (
    id integer NOT NULL,
    reached double precision NOT NULL,
    level_at double precision NOT NULL
);
CREATE TABLE wakeline.dead_deliveries (
    observer_id text NOT NULL,
    "position" bigint NOT NULL,
    failed_at double precision NOT NULL,
    replaying boolean NOT NULL,
    transition text NOT NULL,
    failure text NOT NULL
);
CREATE TABLE wakeline.deadlines (
    seq bigint NOT NULL,
    start_by double precision NOT NULL,
    missed boolean DEFAULT false NOT NULL
);
CREATE TABLE wakeline.details (
    seq bigint NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    place bigint,
    failures integer DEFAULT 0 NOT NULL,
    expiries integer DEFAULT 0 NOT NULL,
    parents_left integer,
    receipt text DEFAULT ''::text NOT NULL,
    error text,
    failure text,
    progress text,
    checkpoint bytea
);
CREATE TABLE wakeline.edges (
    child bigint NOT NULL,
    parent bigint NOT NULL,
    parent_id uuid NOT NULL,
    place integer NOT NULL,
    must_succeed boolean NOT NULL,
    resolved boolean DEFAULT false NOT NULL
);
CREATE TABLE wakeline.ended (
    seq bigint NOT NULL,
    started_at double precision,
    ended_at double precision NOT NULL,
    kept_from double precision NOT NULL,
    attempt integer NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    queue text NOT NULL,
    worker_id text NOT NULL,
    error_group text COLLATE pg_catalog."C",
    content_type text,
    encoding text,
    output bytea
);
CREATE TABLE wakeline.endings (
    id bigint NOT NULL,
    seq bigint NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE wakeline.endings ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.endings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.entries (
    seq bigint NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision,
    until double precision,
    "position" integer NOT NULL,
    number integer NOT NULL,
    attempt integer NOT NULL,
    after_failure integer NOT NULL,
    size integer NOT NULL,
    subjob_count integer DEFAULT 0 NOT NULL,
    subjobs_left integer DEFAULT 0 NOT NULL,
    label text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    failure text,
    content_type text,
    encoding text,
    value bytea
);
CREATE TABLE wakeline.error_totals (
    jobs bigint NOT NULL,
    error_group text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    queue text NOT NULL
);
CREATE TABLE wakeline.feed (
    id bigint NOT NULL,
    "position" bigint,
    "time" double precision NOT NULL,
    size integer NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    failure text,
    entries text NOT NULL
);
ALTER TABLE ONLY wakeline.feed ALTER COLUMN entries SET STORAGE EXTERNAL;
ALTER TABLE ONLY wakeline.feed REPLICA IDENTITY FULL;
CREATE TABLE wakeline.feed_head (
    "position" bigint NOT NULL
);
ALTER TABLE ONLY wakeline.feed_head REPLICA IDENTITY FULL;
ALTER TABLE wakeline.feed ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.feed_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.feed_jumps (
    ordinal bigint NOT NULL,
    "position" bigint NOT NULL,
    server text NOT NULL
);
CREATE TABLE wakeline.followers (
    seq bigint NOT NULL,
    "time" double precision NOT NULL,
    id uuid NOT NULL
);
CREATE TABLE wakeline.fronts (
    due_at double precision NOT NULL,
    next_due_at double precision NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.history_policy (
    id integer NOT NULL,
    policy text NOT NULL
);
CREATE TABLE wakeline.job_queues (
    declared_at double precision NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL
);
CREATE TABLE wakeline.jobs (
    seq bigint NOT NULL,
    enqueued_at double precision NOT NULL,
    due_at double precision NOT NULL,
    timeout double precision,
    id uuid NOT NULL,
    priority integer NOT NULL,
    parents integer NOT NULL,
    name text NOT NULL,
    queue text NOT NULL,
    key text NOT NULL,
    retry text,
    tags text,
    origin text,
    content_type text NOT NULL,
    encoding text NOT NULL,
    payload bytea NOT NULL
);
ALTER TABLE wakeline.jobs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.jobs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.journals (
    seq bigint NOT NULL,
    entry_bytes bigint DEFAULT 0 NOT NULL,
    signal_bytes bigint DEFAULT 0 NOT NULL,
    entries integer DEFAULT 0 NOT NULL,
    signals integer DEFAULT 0 NOT NULL,
    suspended_in integer,
    failed_entry integer,
    deleted boolean DEFAULT false NOT NULL,
    suspension text
)
WITH (fillfactor='70');
CREATE TABLE wakeline.key_meters (
    tokens double precision DEFAULT 0 NOT NULL,
    tokens_at double precision,
    limited_until double precision DEFAULT 0 NOT NULL,
    snoozed_until double precision DEFAULT 0 NOT NULL,
    kept_until double precision NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.lanes (
    turn_at double precision NOT NULL,
    woken_at double precision NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    first_seq bigint NOT NULL,
    priority integer NOT NULL,
    blocked boolean DEFAULT false NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.leases (
    seq bigint NOT NULL,
    due_at double precision NOT NULL,
    started_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    timeout_at double precision,
    id uuid NOT NULL,
    attempt integer NOT NULL,
    cancel_requested boolean DEFAULT false NOT NULL,
    limited boolean NOT NULL,
    has_children boolean NOT NULL,
    name text NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    worker_id text NOT NULL,
    retry text NOT NULL,
    stamp bigint DEFAULT 0 NOT NULL,
    extended_to double precision DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.limit_changes (
    queue text NOT NULL COLLATE pg_catalog."C",
    after_key text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.meters (
    queue text NOT NULL,
    record text NOT NULL
);
CREATE TABLE wakeline.observer_failures (
    observer_id text NOT NULL,
    failure text
);
CREATE TABLE wakeline.observers (
    id text NOT NULL,
    revision bigint NOT NULL,
    filter text NOT NULL,
    "position" bigint NOT NULL,
    consumer_id text NOT NULL,
    expires_at double precision NOT NULL,
    failures integer NOT NULL,
    retry_at double precision NOT NULL,
    lost text,
    dead_deliveries bigint DEFAULT 0 NOT NULL
);
CREATE TABLE wakeline.output_chunks (
    seq bigint NOT NULL,
    last bigint NOT NULL,
    from_byte bigint NOT NULL,
    until_byte bigint NOT NULL,
    "time" double precision NOT NULL,
    channel integer NOT NULL,
    attempt integer NOT NULL,
    restarted boolean NOT NULL,
    items bytea NOT NULL
);
CREATE TABLE wakeline.output_heads (
    seq bigint NOT NULL,
    items bigint NOT NULL,
    bytes bigint NOT NULL,
    sent bigint NOT NULL,
    channel integer NOT NULL,
    attempt integer NOT NULL,
    suspended boolean DEFAULT false NOT NULL,
    deleted boolean DEFAULT false NOT NULL
);
CREATE TABLE wakeline.queues (
    name text NOT NULL,
    paused_until double precision NOT NULL,
    limited boolean NOT NULL,
    ceiling bigint,
    record text NOT NULL
);
CREATE TABLE wakeline.receipts (
    "time" double precision NOT NULL,
    count bigint NOT NULL,
    step bigint NOT NULL,
    request text NOT NULL COLLATE pg_catalog."C",
    sending text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    job_ids text,
    answer bytea
);
CREATE TABLE wakeline.relay_holds (
    held_from double precision NOT NULL,
    held_until double precision NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.revivals (
    seq bigint NOT NULL
);
CREATE TABLE wakeline.rewinds (
    ordinal bigint NOT NULL
);
CREATE TABLE wakeline.schedule_jobs (
    seq bigint NOT NULL,
    schedule_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.schedule_runs (
    seq bigint NOT NULL,
    schedule_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.schedules (
    id text NOT NULL,
    created_at double precision NOT NULL,
    revision bigint NOT NULL,
    due_at double precision,
    record text NOT NULL
);
CREATE TABLE wakeline.schema_compatibility (
    version integer NOT NULL,
    oldest integer NOT NULL
);
CREATE TABLE wakeline.schema_version (
    version integer NOT NULL
);
CREATE TABLE wakeline.shared_texts (
    uses bigint NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
CREATE TABLE wakeline.sign_ins (
    expires_at double precision NOT NULL,
    digest text NOT NULL,
    token_digest text NOT NULL,
    grants text NOT NULL
);
CREATE TABLE wakeline.signals (
    seq bigint NOT NULL,
    sent_at double precision NOT NULL,
    received_at double precision,
    "position" integer NOT NULL,
    size integer NOT NULL,
    label text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    pending text COLLATE pg_catalog."C",
    set_aside text,
    content_type text NOT NULL,
    encoding text NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE wakeline.steps (
    seq bigint NOT NULL,
    workflow_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.stragglers (
    due_at double precision NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
ALTER TABLE ONLY wakeline.stragglers REPLICA IDENTITY FULL;
CREATE TABLE wakeline.subjob_ends (
    id bigint NOT NULL,
    owner bigint NOT NULL,
    entry integer NOT NULL,
    jobs integer NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE wakeline.subjob_ends ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.subjob_ends_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.subjob_marks (
    id bigint NOT NULL,
    seq bigint NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE wakeline.subjob_marks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.subjob_marks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE wakeline.subjobs (
    owner bigint NOT NULL,
    seq bigint,
    entry integer NOT NULL,
    place integer NOT NULL,
    job_id uuid NOT NULL,
    swept boolean DEFAULT false NOT NULL,
    comes_back boolean DEFAULT false NOT NULL,
    name text NOT NULL,
    queue text NOT NULL,
    state text,
    too_late boolean DEFAULT false NOT NULL,
    failure text,
    content_type text,
    encoding text,
    output bytea
);
CREATE TABLE wakeline.succeeded_parents (
    seq bigint NOT NULL
);
CREATE TABLE wakeline.suspects (
    seq bigint NOT NULL,
    since double precision NOT NULL,
    alone_for double precision NOT NULL,
    group_size integer NOT NULL,
    strikes integer NOT NULL
);
CREATE TABLE wakeline.tags (
    seq bigint NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE wakeline.tallies (
    jobs bigint NOT NULL,
    queue text NOT NULL,
    name text NOT NULL,
    state text NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE ONLY wakeline.tallies REPLICA IDENTITY FULL;
CREATE TABLE wakeline.timelines (
    seq bigint NOT NULL,
    step bigint NOT NULL,
    "time" double precision NOT NULL,
    attempt integer NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    failure text
);
CREATE TABLE wakeline.totals (
    jobs bigint NOT NULL,
    queue text NOT NULL,
    name text NOT NULL,
    state text NOT NULL
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.trend_writers (
    "time" double precision NOT NULL,
    number bigint NOT NULL,
    writer text NOT NULL COLLATE pg_catalog."C"
)
WITH (vacuum_truncate=off);
CREATE TABLE wakeline.trends (
    start bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    waits bigint NOT NULL,
    waited double precision NOT NULL,
    longest_wait double precision NOT NULL,
    runs bigint NOT NULL,
    ran double precision NOT NULL,
    longest_run double precision NOT NULL,
    step integer NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='85', vacuum_truncate=off);
CREATE TABLE wakeline.uniques (
    label text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    to_end boolean NOT NULL
);
CREATE TABLE wakeline.waiting (
    seq bigint NOT NULL,
    due_at double precision NOT NULL,
    place bigint,
    attempt integer NOT NULL,
    size integer NOT NULL,
    priority integer NOT NULL,
    awaiting boolean NOT NULL,
    has_children boolean DEFAULT false NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    start_by double precision
)
WITH (autovacuum_vacuum_scale_factor='0.02', vacuum_truncate=off);
CREATE TABLE wakeline.wakeups (
    due_at double precision,
    seq bigint,
    priority integer,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL,
    name text
)
WITH (vacuum_truncate=off);
ALTER TABLE ONLY wakeline.wakeups REPLICA IDENTITY FULL;
CREATE TABLE wakeline.workers (
    id text NOT NULL,
    expires_at double precision NOT NULL,
    record text NOT NULL
);
CREATE TABLE wakeline.workflows (
    seq bigint NOT NULL,
    enqueued_at double precision NOT NULL,
    kept_from double precision NOT NULL,
    id text NOT NULL,
    name text NOT NULL
);
ALTER TABLE wakeline.workflows ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME wakeline.workflows_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO wakeline.attempts VALUES (3, 1700000000, 2, 1700000001, 1700000003, 1, 'worker', 'dead_lettered', 'aborted', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO wakeline.attempts VALUES (4, 1700000000, 2, 1700000001, 1700000003, 1, 'worker', 'quarantined', 'undecodable', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO wakeline.attempts VALUES (5, 1700000000, 2, 1700000001, 1700000003, 1, 'worker', 'cancelled', 'cancelled', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO wakeline.attempts VALUES (6, 1700000099, 2, 1700000001, 1700000003, 1, 'worker', 'scheduled', 'failed', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO wakeline.attempts VALUES (10, 1700000000, 2, 1700000001, 1700000031, 1, 'w', 'scheduled', 'expired', '{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}');
INSERT INTO wakeline.audit OVERRIDING SYSTEM VALUE VALUES (1, 1700000000, 1, 'zoë', 'queue.limit', 'default', '');
INSERT INTO wakeline.audit OVERRIDING SYSTEM VALUE VALUES (2, 1700000000, 1, 'wakeline', 'store.rewound', 'feed', 'positions 19 to 1000');
INSERT INTO wakeline.audit_targets VALUES (1700000000, 1, 'default');
INSERT INTO wakeline.audit_targets VALUES (1700000000, 2, 'feed');
INSERT INTO wakeline.clock VALUES (1, 0, 0);
INSERT INTO wakeline.dead_deliveries VALUES ('audit', 3, 1700000004, false, '{"position":3,"job_id":"00000000-0000-0000-0000-000000000003","name":"work","queue":"default","key":"naïve 日本","state":"scheduled","attempt":0,"time":1700000000.0,"reason":"enqueued","failure":null}', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO wakeline.details VALUES (2, 0, NULL, 0, 0, NULL, '', NULL, NULL, '{"fraction":0.5,"message":"half"}', '\x00636865636b706f696e74');
INSERT INTO wakeline.details VALUES (3, 1, NULL, 1, 0, 0, '', 'valueerror: it''s «bad»', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', NULL, NULL);
INSERT INTO wakeline.details VALUES (4, 1, NULL, 1, 0, 0, '', 'valueerror: it''s «bad»', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', NULL, NULL);
INSERT INTO wakeline.details VALUES (5, 1, NULL, 1, 0, 0, '', 'valueerror: it''s «bad»', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', NULL, NULL);
INSERT INTO wakeline.details VALUES (6, 1, NULL, 1, 0, 0, '', 'valueerror: it''s «bad»', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', NULL, NULL);
INSERT INTO wakeline.details VALUES (10, 1, NULL, 0, 2, 0, '', 'leaseexpired: worker w stopped renewing the lease (2 in a row)', '{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}', NULL, NULL);
INSERT INTO wakeline.edges VALUES (9, 1, '00000000-0000-0000-0000-000000000001', 0, true, false);
INSERT INTO wakeline.ended VALUES (1, 1700000001, 1700000002, 1700000002, 1, 'succeeded', 'work', 'default', 'worker', NULL, 'text/plain', '', '\x006f7574');
INSERT INTO wakeline.ended VALUES (3, 1700000001, 1700000003, 1700000003, 1, 'dead_lettered', 'work', 'default', 'worker', 'ValueError: it''s «bad»', NULL, NULL, NULL);
INSERT INTO wakeline.ended VALUES (4, 1700000001, 1700000003, 1700000003, 1, 'quarantined', 'work', 'default', 'worker', 'ValueError: it''s «bad»', NULL, NULL, NULL);
INSERT INTO wakeline.ended VALUES (5, 1700000001, 1700000003, 1700000003, 1, 'cancelled', 'work', 'default', 'worker', NULL, NULL, NULL, NULL);
INSERT INTO wakeline.endings OVERRIDING SYSTEM VALUE VALUES (1, 1);
INSERT INTO wakeline.error_totals VALUES (2, 'ValueError: it''s «bad»', 'work', 'default');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (1, 7, 1700000000, 7, 'scheduled', 'enqueued', NULL, '00000000-0000-0000-0000-000000000001	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000002	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000003	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000004	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000005	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000006	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000007	work	default	naïve 日本	0');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (2, 8, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000001	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (3, 9, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000002	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (4, 10, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000003	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (5, 11, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000004	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (6, 12, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000005	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (7, 13, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000006	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (8, 14, 1700000002, 1, 'succeeded', 'succeeded', NULL, '00000000-0000-0000-0000-000000000001	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (9, 15, 1700000003, 1, 'dead_lettered', 'aborted', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', '00000000-0000-0000-0000-000000000003	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (10, 16, 1700000003, 1, 'quarantined', 'undecodable', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', '00000000-0000-0000-0000-000000000004	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (11, 17, 1700000003, 1, 'cancelled', 'cancelled', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', '00000000-0000-0000-0000-000000000005	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (12, 18, 1700000003, 1, 'scheduled', 'failed', '{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}', '00000000-0000-0000-0000-000000000006	work	default	naïve 日本	1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (13, 19, 1700000000, 1, 'scheduled', 'enqueued', NULL, '00000000-0000-0000-0000-000000000014	work	other		0');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (14, 20, 1700000000, 1, 'awaiting_parent', 'enqueued', NULL, '00000000-0000-0000-0000-000000000015	work	other		0');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (15, 21, 1700000000, 1, 'scheduled', 'enqueued', NULL, '00000000-0000-0000-0000-000000000016	suspect	default		0');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (16, 22, 1700000001, 1, 'leased', 'claimed', NULL, '00000000-0000-0000-0000-000000000016	suspect	default		1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (17, 23, 1700000031, 1, 'scheduled', 'expired', '{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}', '00000000-0000-0000-0000-000000000016	suspect	default		1');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (18, 24, 1700000000, 1, '', 'rewound', '{"first":19,"last":1000,"rewound":true}', '');
INSERT INTO wakeline.feed OVERRIDING SYSTEM VALUE VALUES (19, NULL, 1700000005, 1, 'scheduled', 'enqueued', NULL, '00000000-0000-0000-0000-000000000008	work	default		0');
INSERT INTO wakeline.feed_head VALUES (24);
INSERT INTO wakeline.feed_jumps VALUES (18, 1000, '1799082841.225826 725');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (1, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000001', -1, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff01');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (2, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000002', -2, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff02');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (3, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000003', -3, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff03');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (4, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000004', -4, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff04');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (5, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000005', -5, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff05');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (6, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000006', -6, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff06');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (7, 1700000000, 1700000000, 60, '00000000-0000-0000-0000-000000000007', -7, 0, 'work', 'default', 'naïve 日本', NULL, '["a","b''c"]', NULL, 'application/octet-stream', '', '\x00ff07');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (8, 1700000000, 1700000000, NULL, '00000000-0000-0000-0000-000000000014', 0, 0, 'work', 'other', '', NULL, NULL, NULL, '', '', '\x');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (9, 1700000000, 1700000000, NULL, '00000000-0000-0000-0000-000000000015', 0, 1, 'work', 'other', '', NULL, NULL, '{"workflow_id":"flow","step":"last","parents":1}', '', '', '\x');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (10, 1700000000, 1700000000, NULL, '00000000-0000-0000-0000-000000000016', 0, 0, 'suspect', 'default', '', NULL, NULL, NULL, '', '', '\x');
INSERT INTO wakeline.jobs OVERRIDING SYSTEM VALUE VALUES (11, 1700000005, 1700000099, NULL, '00000000-0000-0000-0000-000000000008', 0, 0, 'work', 'default', '', NULL, NULL, NULL, '', '', '\x');
INSERT INTO wakeline.lanes VALUES (0, 1700000000, 0, 7, -7, false, 'default', 'naïve 日本', 'work');
INSERT INTO wakeline.lanes VALUES (1700000001, 0, 0, 6, -6, false, 'default', 'naïve 日本', 'work');
INSERT INTO wakeline.leases VALUES (2, 1700000000, 1700000001, 1700000032, 1700000061, '00000000-0000-0000-0000-000000000002', 1, false, true, false, 'work', 'default', 'naïve 日本', 'worker', '[3,1,60]', 0, 0);
INSERT INTO wakeline.meters VALUES ('default', '{"tokens" : 9, "tokens_at" : 1700000001, "turn" : 6, "unkeyed_turn_at" : 0, "unkeyed_turn" : 0, "dealt_at" : 1700000001}');
INSERT INTO wakeline.observers VALUES ('audit', 0, '{"states":[],"name":"work","queue":"","aliases":[]}', 9, '', 0, 0, 0, NULL, 1);
INSERT INTO wakeline.queues VALUES ('default', 0, true, 0, '{"name":"default","revision":1,"declared":{},"override":{"concurrency":5,"rate":{"count":100,"per":1.0,"burst":10},"per_key":3},"paused_until":0.0}');
INSERT INTO wakeline.rewinds VALUES (18);
INSERT INTO wakeline.schedules VALUES ('nightly', 1700000000, 0, 1700000000, '{"recurrence":{"id":"nightly","cron":"0 3 * * *","timezone":"UTC","every":0.0,"job":{"id":"","name":"work","queue":"default","due_at":1700000000.0,"payload":"/w==","content_type":"","encoding":"","priority":0,"key":"","retry":null,"timeout":null,"tags":[],"origin":null,"parents":[],"unique_key":"","unique_to_end":false,"aliases":[],"alias_ids":[],"follows_holder":false,"start_by":null},"skip_missed":false,"no_overlap":false},"created_at":1700000000.0,"revision":0,"next_tick":1700000000.0,"paused":false,"last_job_id":"","earlier_job_ids":[],"last_tick":0.0,"skipped":[]}');
INSERT INTO wakeline.schema_compatibility VALUES (2, 2);
INSERT INTO wakeline.schema_version VALUES (1);
INSERT INTO wakeline.schema_version VALUES (2);
INSERT INTO wakeline.sign_ins VALUES (1e+18, '', '', '');
INSERT INTO wakeline.steps VALUES (9, 'flow');
INSERT INTO wakeline.suspects VALUES (10, 1700000031, 60, 2, 0);
INSERT INTO wakeline.tags VALUES (6, 'a');
INSERT INTO wakeline.tags VALUES (2, 'b''c');
INSERT INTO wakeline.tags VALUES (1, 'b''c');
INSERT INTO wakeline.tags VALUES (7, 'a');
INSERT INTO wakeline.tags VALUES (6, 'b''c');
INSERT INTO wakeline.tags VALUES (4, 'b''c');
INSERT INTO wakeline.tags VALUES (3, 'a');
INSERT INTO wakeline.tags VALUES (2, 'a');
INSERT INTO wakeline.tags VALUES (1, 'a');
INSERT INTO wakeline.tags VALUES (5, 'a');
INSERT INTO wakeline.tags VALUES (4, 'a');
INSERT INTO wakeline.tags VALUES (5, 'b''c');
INSERT INTO wakeline.tags VALUES (3, 'b''c');
INSERT INTO wakeline.tags VALUES (7, 'b''c');
INSERT INTO wakeline.tallies VALUES (7, 'default', 'work', 'scheduled');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'leased>succeeded');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'dead_lettered');
INSERT INTO wakeline.tallies VALUES (-1, 'default', 'work', 'leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'quarantined');
INSERT INTO wakeline.tallies VALUES (-1, 'default', 'work', 'leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'cancelled');
INSERT INTO wakeline.tallies VALUES (-1, 'default', 'work', 'leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled');
INSERT INTO wakeline.tallies VALUES (-1, 'default', 'work', 'leased');
INSERT INTO wakeline.tallies VALUES (0, 'default', '', 'scheduled');
INSERT INTO wakeline.tallies VALUES (1, 'other', 'work', 'scheduled');
INSERT INTO wakeline.tallies VALUES (1, 'other', 'work', 'awaiting_parent');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'suspect', 'scheduled');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'suspect', 'scheduled>leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'suspect', 'scheduled');
INSERT INTO wakeline.tallies VALUES (-1, 'default', 'suspect', 'leased');
INSERT INTO wakeline.tallies VALUES (1, 'default', 'work', 'scheduled');
INSERT INTO wakeline.uniques VALUES ('work		once', 8, false);
INSERT INTO wakeline.waiting VALUES (7, 1700000000, 7, 0, 3, -7, false, false, 'work', 'default', 'naïve 日本', NULL);
INSERT INTO wakeline.waiting VALUES (6, 1700000099, 6, 1, 3, -6, false, false, 'work', 'default', 'naïve 日本', NULL);
INSERT INTO wakeline.waiting VALUES (8, 1700000000, NULL, 0, 0, 0, false, false, 'work', 'other', '', NULL);
INSERT INTO wakeline.waiting VALUES (9, 1700000000, NULL, 0, 0, 0, true, false, 'work', 'other', '', NULL);
INSERT INTO wakeline.waiting VALUES (10, 1700000000, NULL, 1, 0, 0, false, false, 'suspect2', 'default', '', NULL);
INSERT INTO wakeline.waiting VALUES (11, 1700000099, NULL, 0, 0, 0, false, false, 'work', 'default', '', NULL);
INSERT INTO wakeline.workers VALUES ('worker', 1700000030, '{"id":"worker","names":["work"],"queues":[],"concurrency":8,"connected_at":1700000000.0,"expires_at":1700000030.0,"leases":0,"schedules":[],"reads":[],"keeps_journals":false}');
INSERT INTO wakeline.workflows OVERRIDING SYSTEM VALUE VALUES (1, 1700000000, 1700000000, 'flow', 'report');
SELECT pg_catalog.setval('wakeline.audit_seq_seq', 2, true);
SELECT pg_catalog.setval('wakeline.endings_id_seq', 1, true);
SELECT pg_catalog.setval('wakeline.feed_id_seq', 19, true);
SELECT pg_catalog.setval('wakeline.jobs_seq_seq', 11, true);
SELECT pg_catalog.setval('wakeline.subjob_ends_id_seq', 1, false);
SELECT pg_catalog.setval('wakeline.subjob_marks_id_seq', 1, false);
SELECT pg_catalog.setval('wakeline.workflows_seq_seq', 1, true);
ALTER TABLE ONLY wakeline.agenda
    ADD CONSTRAINT agenda_pkey PRIMARY KEY (queue, name);
ALTER TABLE ONLY wakeline.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (seq, attempt);
ALTER TABLE ONLY wakeline.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.audit_targets
    ADD CONSTRAINT audit_targets_pkey PRIMARY KEY (target, "time", seq);
ALTER TABLE ONLY wakeline.clock
    ADD CONSTRAINT clock_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.dead_deliveries
    ADD CONSTRAINT dead_deliveries_pkey PRIMARY KEY (observer_id, "position");
ALTER TABLE ONLY wakeline.deadlines
    ADD CONSTRAINT deadlines_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.details
    ADD CONSTRAINT details_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.edges
    ADD CONSTRAINT edges_pkey PRIMARY KEY (child, place);
ALTER TABLE ONLY wakeline.ended
    ADD CONSTRAINT ended_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.endings
    ADD CONSTRAINT endings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (seq, "position");
ALTER TABLE ONLY wakeline.error_totals
    ADD CONSTRAINT error_totals_pkey PRIMARY KEY (error_group, name, queue);
ALTER TABLE ONLY wakeline.feed_jumps
    ADD CONSTRAINT feed_jumps_pkey PRIMARY KEY (ordinal);
ALTER TABLE ONLY wakeline.feed_jumps
    ADD CONSTRAINT feed_jumps_position_key UNIQUE ("position");
ALTER TABLE ONLY wakeline.followers
    ADD CONSTRAINT followers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.fronts
    ADD CONSTRAINT fronts_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY wakeline.history_policy
    ADD CONSTRAINT history_policy_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.job_queues
    ADD CONSTRAINT job_queues_pkey PRIMARY KEY (name);
ALTER TABLE ONLY wakeline.jobs
    ADD CONSTRAINT jobs_id_key UNIQUE (id);
ALTER TABLE ONLY wakeline.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.journals
    ADD CONSTRAINT journals_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.key_meters
    ADD CONSTRAINT key_meters_pkey PRIMARY KEY (queue, key);
ALTER TABLE ONLY wakeline.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (queue, key, name, priority);
ALTER TABLE ONLY wakeline.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.limit_changes
    ADD CONSTRAINT limit_changes_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY wakeline.meters
    ADD CONSTRAINT meters_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY wakeline.observer_failures
    ADD CONSTRAINT observer_failures_pkey PRIMARY KEY (observer_id);
ALTER TABLE ONLY wakeline.observers
    ADD CONSTRAINT observers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.output_chunks
    ADD CONSTRAINT output_chunks_pkey PRIMARY KEY (seq, channel, last);
ALTER TABLE ONLY wakeline.output_heads
    ADD CONSTRAINT output_heads_pkey PRIMARY KEY (seq, channel);
ALTER TABLE ONLY wakeline.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (name);
ALTER TABLE ONLY wakeline.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (request, step);
ALTER TABLE ONLY wakeline.relay_holds
    ADD CONSTRAINT relay_holds_pkey PRIMARY KEY (id, queue);
ALTER TABLE ONLY wakeline.revivals
    ADD CONSTRAINT revivals_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.rewinds
    ADD CONSTRAINT rewinds_pkey PRIMARY KEY (ordinal);
ALTER TABLE ONLY wakeline.schedule_jobs
    ADD CONSTRAINT schedule_jobs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.schedule_runs
    ADD CONSTRAINT schedule_runs_pkey PRIMARY KEY (schedule_id, seq);
ALTER TABLE ONLY wakeline.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.schema_compatibility
    ADD CONSTRAINT schema_compatibility_pkey PRIMARY KEY (version);
ALTER TABLE ONLY wakeline.schema_version
    ADD CONSTRAINT schema_version_pkey PRIMARY KEY (version);
ALTER TABLE ONLY wakeline.shared_texts
    ADD CONSTRAINT shared_texts_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY wakeline.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY wakeline.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (seq, "position");
ALTER TABLE ONLY wakeline.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (workflow_id, seq);
ALTER TABLE ONLY wakeline.subjob_ends
    ADD CONSTRAINT subjob_ends_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.subjob_marks
    ADD CONSTRAINT subjob_marks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.subjobs
    ADD CONSTRAINT subjobs_pkey PRIMARY KEY (owner, entry, place);
ALTER TABLE ONLY wakeline.succeeded_parents
    ADD CONSTRAINT succeeded_parents_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.suspects
    ADD CONSTRAINT suspects_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (tag, seq);
ALTER TABLE ONLY wakeline.timelines
    ADD CONSTRAINT timelines_pkey PRIMARY KEY (seq, step);
ALTER TABLE ONLY wakeline.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (queue, name, state);
ALTER TABLE ONLY wakeline.trend_writers
    ADD CONSTRAINT trend_writers_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY wakeline.trends
    ADD CONSTRAINT trends_pkey PRIMARY KEY (step, queue, name, start);
ALTER TABLE ONLY wakeline.uniques
    ADD CONSTRAINT uniques_pkey PRIMARY KEY (label);
ALTER TABLE ONLY wakeline.waiting
    ADD CONSTRAINT waiting_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY wakeline.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.workflows
    ADD CONSTRAINT workflows_id_key UNIQUE (id);
ALTER TABLE ONLY wakeline.workflows
    ADD CONSTRAINT workflows_pkey PRIMARY KEY (seq);
CREATE INDEX agenda_time ON wakeline.agenda USING btree (name, start_at);
CREATE INDEX audit_age ON wakeline.audit USING btree ("time");
CREATE INDEX audit_by_action ON wakeline.audit USING btree (action, "time", seq);
CREATE INDEX audit_by_actor ON wakeline.audit USING btree (actor, "time", seq);
CREATE INDEX audit_by_both ON wakeline.audit USING btree (actor, action, "time", seq);
CREATE INDEX audit_by_time ON wakeline.audit USING btree ("time", seq);
CREATE INDEX audit_targets_age ON wakeline.audit_targets USING btree ("time");
CREATE INDEX dead_deliveries_replaying ON wakeline.dead_deliveries USING btree (observer_id, "position") WHERE replaying;
CREATE INDEX edges_parent ON wakeline.edges USING btree (parent, resolved);
CREATE INDEX ended_age ON wakeline.ended USING btree (state, kept_from);
CREATE INDEX ended_badly ON wakeline.ended USING btree (state, seq) WHERE (state <> 'succeeded'::text);
CREATE INDEX ended_errors ON wakeline.ended USING btree (error_group, name, queue, seq) WHERE (error_group IS NOT NULL);
CREATE UNIQUE INDEX entries_label ON wakeline.entries USING btree (label);
CREATE UNIQUE INDEX feed_order ON wakeline.feed USING btree ("position") WHERE ("position" IS NOT NULL);
CREATE INDEX feed_unnumbered ON wakeline.feed USING btree (id) WHERE ("position" IS NULL);
CREATE INDEX followers_age ON wakeline.followers USING btree ("time");
CREATE INDEX followers_holder ON wakeline.followers USING btree (seq);
CREATE INDEX jobs_key ON wakeline.jobs USING btree (key, seq) WHERE (key <> ''::text);
CREATE INDEX journals_deleted ON wakeline.journals USING btree (seq) WHERE deleted;
CREATE INDEX key_meters_age ON wakeline.key_meters USING btree (kept_until);
CREATE INDEX lanes_next ON wakeline.lanes USING btree (queue, name, priority, turn_at, turn, first_seq) WHERE (NOT blocked);
CREATE INDEX leases_limited ON wakeline.leases USING btree (queue, key) WHERE limited;
CREATE INDEX output_deleted ON wakeline.output_heads USING btree (seq) WHERE deleted;
CREATE INDEX receipts_age ON wakeline.receipts USING btree ("time");
CREATE INDEX schedule_jobs_schedule ON wakeline.schedule_jobs USING btree (schedule_id);
CREATE INDEX schedules_due ON wakeline.schedules USING btree (due_at);
CREATE UNIQUE INDEX signals_label ON wakeline.signals USING btree (label);
CREATE INDEX signals_pending ON wakeline.signals USING btree (pending, "position") WHERE (pending IS NOT NULL);
CREATE INDEX steps_seq ON wakeline.steps USING btree (seq);
CREATE INDEX stragglers_first ON wakeline.stragglers USING btree (queue, due_at);
CREATE INDEX subjobs_gathered ON wakeline.subjobs USING btree (seq) WHERE (seq IS NOT NULL);
CREATE INDEX trends_age ON wakeline.trends USING btree (step, start);
CREATE INDEX uniques_job ON wakeline.uniques USING btree (seq);
CREATE INDEX waiting_deadlines ON wakeline.waiting USING btree (queue, name, start_by, seq) WHERE ((start_by IS NOT NULL) AND (NOT awaiting));
CREATE INDEX waiting_for_parents ON wakeline.waiting USING btree (seq) WHERE awaiting;
CREATE INDEX waiting_late ON wakeline.waiting USING btree (((- start_by))) WHERE (start_by IS NOT NULL);
CREATE INDEX waiting_line ON wakeline.waiting USING btree (queue, ((- priority)), due_at, seq) WHERE ((place IS NULL) AND (NOT awaiting));
CREATE INDEX waiting_order ON wakeline.waiting USING btree (name, queue, key, priority, due_at, seq) WHERE (NOT awaiting);
CREATE INDEX waiting_place ON wakeline.waiting USING btree (queue, key, place) WHERE (place IS NOT NULL);
CREATE INDEX waiting_ranked ON wakeline.waiting USING btree (name, queue, due_at) WHERE ((priority <> 0) AND (place IS NULL) AND (NOT awaiting));
CREATE INDEX wakeups_queue ON wakeline.wakeups USING btree (queue);
CREATE INDEX workflows_age ON wakeline.workflows USING btree (kept_from);
CREATE INDEX workflows_name ON wakeline.workflows USING btree (name, seq);
CREATE TRIGGER inserted AFTER INSERT ON wakeline.waiting REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION wakeline.note_stragglers();
CREATE TRIGGER updated AFTER UPDATE ON wakeline.waiting REFERENCING NEW TABLE AS written FOR EACH STATEMENT EXECUTE FUNCTION wakeline.note_stragglers();
