-- Turns between keys. sql/claiming/lanes.py explains lanes and wake-ups.

-- The time before which a key starts nothing, if there is one. See sql/claiming/key_meters.py.
CREATE OR REPLACE FUNCTION wl.held_until(_queue text, _key text) RETURNS TABLE (held_until float8)
LANGUAGE sql STABLE AS $$
    SELECT greatest(limited_until, snoozed_until) FROM wl.key_meters
    WHERE queue = _queue AND key = _key
$$;

-- Brings the queue's lanes up to date with up to _most wake-ups, and says how many there were.
CREATE OR REPLACE FUNCTION wl.fold_wakeups(
    _queue text, _most int, _turn_time float8, _now float8, OUT folded int
) LANGUAGE plpgsql AS $$
DECLARE
    freed text[];
BEGIN
    WITH woken AS (
        DELETE FROM wl.wakeups
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM wl.wakeups WHERE queue = _queue LIMIT _most))
        RETURNING key, name, priority, due_at, seq
    ), joined AS (
        -- A lane that is already in line keeps its place. One parked for later joins the end.
        INSERT INTO wl.lanes AS lane (queue, key, name, priority, turn_at, first_seq, woken_at)
        SELECT _queue, key, name, priority, ready.at, seq, ready.at
        FROM (SELECT DISTINCT ON (key, name, priority) * FROM woken WHERE name IS NOT NULL
              ORDER BY key, name, priority, due_at, seq OFFSET 0) AS new,
             LATERAL (SELECT greatest(due_at, (SELECT * FROM wl.held_until(_queue, new.key)))
                      OFFSET 0) AS ready (at)
        WHERE (SELECT true FROM wl.waiting
               WHERE name = new.name AND queue = _queue AND key = new.key
                 AND priority = new.priority AND NOT awaiting
                 AND due_at >= (SELECT wl.front(_queue))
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
        UPDATE wl.lanes l
        SET (blocked, turn_at, woken_at) = (
            SELECT false, greatest(least(l.turn_at, _turn_time), held), coalesce(held, 0)
            FROM (SELECT (SELECT * FROM wl.held_until(_queue, l.key)) OFFSET 0) AS meter (held))
        WHERE ctid = ANY(ARRAY(
            SELECT lane.ctid FROM (SELECT DISTINCT unnest(freed)) AS woken (key), LATERAL (
                SELECT ctid FROM wl.lanes
                WHERE queue = _queue AND key = woken.key AND (blocked OR turn_at > _now) OFFSET 0
            ) AS lane));
    END IF;
END $$;

-- The highest priority at which one of these names has a lane whose turn has come, the names that
-- have one there, and the earliest turn of all. It hops from one name and priority to the next.
CREATE OR REPLACE FUNCTION wl.next_lanes(
    _queue text, _names text[], _turn_time float8, _now float8,
    OUT top int, OUT names text[], OUT next_turn float8
) LANGUAGE plpgsql AS $$
BEGIN
    WITH RECURSIVE level (name, priority, turn_at, own) AS (
        SELECT '' COLLATE "C", 0, NULL::float8, false
        UNION ALL
        SELECT next.*, wl.is_among(next.name, _names) FROM level, LATERAL (
            SELECT name, priority, turn_at FROM wl.lanes
            WHERE queue = _queue AND NOT blocked
              AND (name, priority) > (level.name, CASE WHEN own THEN level.priority ELSE 32767 END)
            ORDER BY name, priority, turn_at LIMIT 1
        ) AS next
    ), due AS (
        SELECT name, priority FROM level
        WHERE own AND (turn_at <= _now OR turn_at <= _turn_time AND (
            SELECT true FROM wl.lanes
            WHERE queue = _queue AND name = level.name AND priority = level.priority AND NOT blocked
              AND turn_at <= _turn_time AND woken_at <= _now
            ORDER BY turn_at LIMIT 1))
    )
    SELECT highest, ARRAY(SELECT name FROM due WHERE priority = highest),
           (SELECT min(turn_at) FROM level WHERE own)
    INTO top, names, next_turn FROM (SELECT max(priority) AS highest FROM due) AS found;
END $$;

-- Chooses jobs from the keys whose turn it is at one priority, and parks their lanes. This is
-- `deal` of the broker's core/flow.py, and tests/stores/test_same_claims.py holds the two together.
--
-- _keyed are the names with a lane whose turn has come, and _unkeyed the rows of the next jobs
-- without a key, which share one turn. `unkeyed_last` is the last one's place in `addresses`.
-- _speed and _burst are those of the rate for each key, or NULL.
CREATE OR REPLACE FUNCTION wl.deal(
    _queue text, _names text[], _priority int, _keyed text[], _unkeyed tid[], _per_key bigint,
    _ordered boolean, _speed float8, _burst float8, _turn bigint, _unkeyed_turn_at float8,
    _unkeyed_turn bigint, _wanted int, _max_bytes bigint, _turn_time float8, _now float8,
    OUT addresses tid[], OUT unkeyed_last int
) LANGUAGE plpgsql AS $$
DECLARE
    keys text[];
    depth int;
BEGIN
    keys := ARRAY(
        SELECT key FROM (
            (SELECT * FROM (
                 SELECT DISTINCT ON (key) lane.* FROM unnest(_keyed) AS declared, LATERAL (
                     SELECT key, turn_at, turn, first_seq FROM wl.lanes
                     WHERE queue = _queue AND name = declared AND priority = _priority
                       AND turn_at <= _turn_time AND least(turn_at, woken_at) <= _now
                       AND NOT blocked
                     ORDER BY turn_at, turn, first_seq LIMIT _wanted
                 ) AS lane ORDER BY key, turn_at, turn, first_seq
             ) AS first ORDER BY turn_at, turn, first_seq LIMIT _wanted)
            UNION ALL
            SELECT key, greatest(_unkeyed_turn_at, due_at), _unkeyed_turn, seq FROM wl.waiting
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
                    THEN (SELECT suspended_in FROM wl.journals WHERE seq = w.seq) = w.attempt
               END AS resumes
        FROM unnest(keys) WITH ORDINALITY AS k (key, place)
        CROSS JOIN LATERAL (
            SELECT CASE WHEN _per_key IS NOT NULL THEN _per_key - (
                SELECT count(*) FROM wl.leases WHERE limited AND queue = _queue AND key = k.key
            ) END AS room WHERE k.key <> '' OFFSET 0
        ) AS standing
        CROSS JOIN LATERAL (
            SELECT CASE WHEN _speed IS NOT NULL
                        THEN wl.tokens(_speed, _burst, m.tokens, m.tokens_at, _now) END AS tokens,
                   greatest(_now, m.tokens_at) AS tokens_at, m.snoozed_until
            FROM (SELECT) AS one LEFT JOIN wl.key_meters m ON m.queue = _queue AND m.key = k.key
            OFFSET 0
        ) AS bucket
        LEFT JOIN LATERAL (
            SELECT ctid, * FROM wl.waiting
            WHERE _ordered AND queue = _queue AND key = k.key AND place IS NOT NULL
            ORDER BY place LIMIT 1
        ) AS head ON true
        CROSS JOIN LATERAL (
            SELECT ctid, *, (name = head.name AND priority = head.priority AND NOT head.awaiting)
                            IS TRUE AS leads
            FROM wl.lanes WHERE queue = _queue AND key = k.key OFFSET 0
        ) AS lane
        LEFT JOIN LATERAL (
            SELECT head.ctid, head.due_at, head.seq, head.size, head.attempt, true WHERE leads
            UNION ALL
            (SELECT ctid, due_at, seq, size, attempt, false FROM wl.waiting
             WHERE name = lane.name AND queue = _queue AND key = k.key AND priority = _priority
               AND NOT awaiting AND seq IS DISTINCT FROM head.seq
               AND due_at >= (SELECT wl.front(_queue))
             ORDER BY due_at, seq LIMIT depth + 1)
        ) AS w (address, due_at, seq, size, attempt, is_head) ON true
        WHERE lane.priority = _priority AND NOT lane.blocked AND wl.is_among(lane.name, _names)
        UNION ALL
        SELECT array_position(keys, ''), NULL, NULL, NULL, NULL, false, ctid, due_at, seq, size,
               attempt, false, true, NULL, NULL, NULL, NULL
        FROM wl.waiting WHERE ctid = ANY(_unkeyed[:depth]) AND priority = _priority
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
        SELECT *, nullif(wl.next_allowed(NULL, _speed, tokens - spent, tokens_at, _now), _now)
                  AS limited_until
        FROM rest
    ), spending AS (
        INSERT INTO wl.key_meters AS m (queue, key, tokens, tokens_at, limited_until, kept_until)
        SELECT _queue, keys[place], tokens - spent, tokens_at, coalesce(limited_until, 0),
               tokens_at + (wl.capacity(_speed, _burst) - (tokens - spent)) / _speed
        FROM metered WHERE _speed IS NOT NULL AND stands_for_key AND spent > 0
        ON CONFLICT (queue, key) DO UPDATE
        SET tokens = excluded.tokens, tokens_at = excluded.tokens_at,
            limited_until = excluded.limited_until,
            kept_until = greatest(excluded.kept_until, m.snoozed_until)
    ), emptied AS (
        DELETE FROM wl.lanes WHERE ctid = ANY(ARRAY(SELECT lane FROM rest WHERE due_at IS NULL))
    ), parked AS (
        UPDATE wl.lanes l
        SET turn_at = greatest(CASE WHEN last IS NULL THEN rest.turn_at ELSE _turn_time END,
                               due_at, limited_until, snoozed_until),
            woken_at = greatest(due_at, limited_until, snoozed_until),
            turn = coalesce(_turn + last, rest.turn), blocked = rest.blocked
        FROM metered AS rest WHERE l.ctid = rest.lane AND due_at IS NOT NULL
    )
    SELECT coalesce(array_agg(address), '{}'), max(n) FILTER (WHERE lane IS NULL)
    INTO addresses, unkeyed_last FROM dealt WHERE n IS NOT NULL;
END $$;

