-- Gives the places of the beats that passed, and a letter for each: R renewed, C cancel, T timeout.
-- Beats come in seq order. BETWEEN leaves the planner no way to join but a probe for each.
CREATE OR REPLACE FUNCTION wl.renew(
    _seqs bigint[], _attempts int[], _workers text[], _stamps bigint[], _progresses text[],
    _checkpoints bytea[], _lease float8, _now float8, _version int,
    OUT places int[], OUT statuses text
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wl.set_up(_version);
    WITH renewed AS (
        UPDATE wl.leases l SET expires_at = least(_now, l.timeout_at) + _lease
        FROM unnest(_seqs, _attempts, _workers, _stamps, _progresses, _checkpoints) WITH ORDINALITY
             AS beat (seq, attempt, worker_id, stamp, progress, checkpoint, place)
        WHERE l.seq BETWEEN beat.seq AND beat.seq
          AND l.attempt = beat.attempt AND l.worker_id = beat.worker_id AND l.stamp = beat.stamp
        RETURNING l.seq, l.cancel_requested, l.timeout_at, progress, checkpoint, place
    ), saved AS (
        INSERT INTO wl.details AS d (seq, progress, checkpoint)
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

-- Gives the places of the successes recorded, or NULL if that was all. They come in seq order.
-- It resolves their edges too, if it can and they are no more than _edges.
CREATE OR REPLACE FUNCTION wl.succeed(
    _seqs bigint[], _attempts int[], _workers text[], _stamps bigint[], _outputs bytea[],
    _content_types text[], _encodings text[], _edges int, _now float8, _history boolean,
    _version int,
    OUT places int[], OUT freed text[], OUT parents boolean, OUT runs text
) LANGUAGE plpgsql AS $$
DECLARE
    awaited bigint[];
    released text[];
    subjobs bigint[];
BEGIN
    PERFORM wl.set_up(_version);
    WITH done AS (
        DELETE FROM wl.leases l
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
        INSERT INTO wl.ended (seq, attempt, worker_id, name, queue, started_at, ended_at, kept_from,
                              state, content_type, encoding, output)
        SELECT seq, attempt, worker_id, name, queue, started_at, _now, _now, 'succeeded',
               content_type, encoding, output
        FROM done
    ), woken AS (
        INSERT INTO wl.wakeups (queue, key)
        SELECT DISTINCT queue, key FROM done WHERE limited AND key <> ''
    ), fed AS (
        INSERT INTO wl.feed (size, state, reason, time, entries)
        SELECT count(*), 'succeeded', 'succeeded', _now,
               string_agg(concat_ws(E'\t', id, name, queue, key, attempt), E'\n')
        FROM done WHERE _history OR EXISTS (SELECT FROM wl.observers) HAVING count(*) > 0
    ), counted AS (
        INSERT INTO wl.tallies (queue, name, state, jobs)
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
            UPDATE wl.subjobs s SET (state, failure, content_type, encoding, output) = (
                SELECT e.state, NULL, e.content_type, e.encoding, e.output
                FROM wl.ended e WHERE e.seq = s.seq)
            WHERE s.seq = ANY(awaited) AND s.state IS NULL RETURNING s.owner, s.entry, s.seq
        ), noted AS (
            INSERT INTO wl.subjob_ends (owner, entry, jobs)
            SELECT owner, entry, count(*) FROM copied GROUP BY 1, 2
        )
        SELECT array_agg(seq) INTO subjobs FROM copied;
    END IF;
    IF subjobs IS NOT NULL THEN
        SELECT array_agg(seq) INTO awaited FROM (
            (SELECT unnest(awaited) EXCEPT SELECT unnest(subjobs))
            UNION ALL
            SELECT subjob FROM unnest(subjobs) AS subjob
            WHERE (SELECT true FROM wl.edges WHERE parent = subjob LIMIT 1)
        ) AS others (seq);
    END IF;
    IF awaited IS NOT NULL AND _edges > 0 THEN
        released := wl.release_children(awaited, _edges, _now, _history);
        freed := freed || released;
    END IF;
    parents := awaited IS NOT NULL AND released IS NULL;
    IF parents THEN
        INSERT INTO wl.endings (seq) SELECT unnest(awaited);
    END IF;
    parents := parents OR subjobs IS NOT NULL;
END $$;

