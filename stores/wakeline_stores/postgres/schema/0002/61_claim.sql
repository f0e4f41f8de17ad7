-- Leases the jobs in _chosen or, if that is NULL, the next ones without keys. The nth goes to
-- _workers[_slots[n]]. The caller holds the queue's lock.
CREATE OR REPLACE FUNCTION wl.take(
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean,
    _limited boolean, _chosen bigint[],
    OUT seqs bigint[], OUT attempts int[], OUT ids text[], OUT names text[], OUT keys text[],
    OUT payloads bytea[], OUT content_types text[], OUT encodings text[], OUT timeouts float8[],
    OUT checkpoints bytea[], OUT origins text[], OUT due_ats float8[],
    OUT enqueued_ats float8[], OUT tag_lists text[], OUT attempts_left int[], OUT next_due float8
) LANGUAGE plpgsql AS $$
DECLARE
    wanted int := cardinality(_slots);
    addresses tid[];
BEGIN
    IF _chosen IS NOT NULL THEN
        addresses := ARRAY(SELECT (SELECT ctid FROM wl.waiting WHERE seq = chosen)
                           FROM unnest(_chosen) AS chosen);
    ELSE
        addresses := ARRAY(
            SELECT ctid FROM (
                SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
                FROM (SELECT first.* FROM unnest(_names) AS declared, LATERAL (
                          SELECT due.* FROM wl.priorities(declared, _queue) AS level, LATERAL (
                              SELECT ctid, priority, due_at, seq, size FROM wl.waiting
                              WHERE name = declared AND queue = _queue AND key = ''
                                AND priority = level.priority AND due_at <= _now AND NOT awaiting
                              ORDER BY due_at, seq LIMIT wanted
                          ) AS due LIMIT wanted
                      ) AS first
                      ORDER BY priority DESC, due_at, seq LIMIT wanted) AS candidate
            ) AS sized WHERE bytes_before < _max_bytes
        );
    END IF;

    IF cardinality(addresses) > 0 THEN
        WITH taken AS (
            DELETE FROM wl.waiting w USING unnest(addresses) WITH ORDINALITY AS c (address, n)
            WHERE w.ctid = c.address
            RETURNING w.seq, w.attempt + 1 AS attempt, w.due_at, w.has_children, n,
                      array_position(_names, w.name) AS declared
        ), lease AS (
            SELECT t.seq, t.attempt, t.due_at, t.has_children, j.id, j.id::text AS job_id, j.name,
                   j.key, j.payload, j.content_type, j.encoding, j.origin, j.enqueued_at, j.tags,
                   coalesce(j.retry, _retries[declared]) AS retry,
                   coalesce(j.timeout, _timeouts[declared]) AS timeout,
                   _workers[_slots[n]] AS worker_id
            FROM taken t, LATERAL (SELECT * FROM wl.jobs WHERE seq = t.seq OFFSET 0) AS j
        ), held AS (
            INSERT INTO wl.leases (seq, attempt, worker_id, id, name, queue, key, retry, due_at,
                                   started_at, expires_at, timeout_at, limited, has_children, stamp)
            SELECT seq, attempt, worker_id, id, name, _queue, key, retry, due_at,
                   _now, _now + _lease, _now + timeout, _limited, has_children, _stamp
            FROM lease
        ), fed AS (
            INSERT INTO wl.feed (size, state, reason, time, entries)
            SELECT count(*), 'leased', 'claimed', _now,
                   string_agg(concat_ws(E'\t', job_id, name, _queue, key, attempt), E'\n')
            FROM lease WHERE _history OR EXISTS (SELECT FROM wl.observers) HAVING count(*) > 0
        ), counted AS (
            INSERT INTO wl.tallies (queue, name, state, jobs)
            SELECT _queue, name, unnest(ARRAY['scheduled', 'leased']),
                   unnest(ARRAY[-count(*), count(*)])
            FROM lease GROUP BY name
        )
        SELECT array_agg(seq), array_agg(attempt), array_agg(job_id), array_agg(name),
               array_agg(key), array_agg(payload), array_agg(content_type), array_agg(encoding),
               array_agg(timeout),
               array_agg(CASE WHEN attempt > 1
                              THEN (SELECT checkpoint FROM wl.details WHERE seq = lease.seq) END),
               array_agg(origin), array_agg(due_at), array_agg(enqueued_at), array_agg(tags),
               -- A retry policy is the text [attempts,backoff,max_backoff].
               array_agg(split_part(ltrim(retry, '['), ',', 1)::int - coalesce(
                   CASE WHEN attempt > 1
                        THEN (SELECT failures FROM wl.details WHERE seq = lease.seq) END, 0))
        INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings, timeouts,
             checkpoints, origins, due_ats, enqueued_ats, tag_lists, attempts_left
        FROM lease;
    END IF;

    IF _chosen IS NOT NULL OR cardinality(seqs) = wanted THEN
        next_due := _now;
    ELSE
        SELECT min((SELECT due_at FROM wl.waiting
                    WHERE name = declared AND queue = _queue AND key = ''
                      AND priority = level.priority AND NOT awaiting
                    ORDER BY due_at LIMIT 1))
        INTO next_due FROM unnest(_names) AS declared, wl.priorities(declared, _queue) AS level;
    END IF;
END $$;

-- A whole claim inside the caller's transaction, which has called wl.set_up(). It takes the queue's
-- lock, so a caller that locks rows first must take that lock before them. `done` is false, and
-- nothing is changed, if a pause, a limit or a due key needs the broker's rules.
CREATE OR REPLACE FUNCTION wl.claim_within(
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean,
    OUT done boolean,
    OUT seqs bigint[], OUT attempts int[], OUT ids text[], OUT names text[], OUT keys text[],
    OUT payloads bytea[], OUT content_types text[], OUT encodings text[], OUT timeouts float8[],
    OUT checkpoints bytea[], OUT origins text[], OUT due_ats float8[],
    OUT enqueued_ats float8[], OUT tag_lists text[], OUT attempts_left int[], OUT next_due float8
) LANGUAGE plpgsql AS $$
DECLARE
    settings wl.queues;
    next_turn float8;
BEGIN
    PERFORM wl.take_locks(ARRAY['queue ' || _queue]);
    SELECT * INTO settings FROM wl.queues WHERE name = _queue;
    done := coalesce(settings.paused_until <= _now, true);
    IF done AND settings.ceiling IS NOT NULL THEN
        SELECT count(*) + cardinality(_slots) <= settings.ceiling INTO done
        FROM wl.leases WHERE limited AND queue = _queue;
    END IF;
    IF done AND EXISTS (SELECT FROM unnest(_names) AS declared
                        WHERE (SELECT true FROM wl.waiting
                               WHERE name = declared AND queue = _queue AND key > ''
                                 AND NOT awaiting LIMIT 1)) THEN
        SELECT min(wl.next_turn(declared, _queue)) INTO next_turn FROM unnest(_names) AS declared;
        done := coalesce(next_turn > _now, true)
            AND NOT EXISTS (SELECT FROM wl.wakeups WHERE queue = _queue);
    END IF;
    IF done THEN
        SELECT * INTO seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                      timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists,
                      attempts_left, next_due
        FROM wl.take(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes, _lease,
                     _stamp, _now, _history, settings.limited IS TRUE, NULL);
        next_due := least(next_due, next_turn);
    END IF;
END $$;

-- A claim in one round trip. It is a procedure so that it can commit before it answers: a broker
-- that froze while it read a large answer would otherwise keep the queue's lock.
CREATE OR REPLACE PROCEDURE wl.claim(
    _queue text, _names text[], _retries text[], _timeouts float8[], _workers text[], _slots int[],
    _max_bytes bigint, _lease float8, _stamp bigint, _now float8, _history boolean, _version int,
    INOUT done boolean = NULL,
    INOUT seqs bigint[] = NULL, INOUT attempts int[] = NULL, INOUT ids text[] = NULL,
    INOUT names text[] = NULL, INOUT keys text[] = NULL, INOUT payloads bytea[] = NULL,
    INOUT content_types text[] = NULL, INOUT encodings text[] = NULL,
    INOUT timeouts float8[] = NULL, INOUT checkpoints bytea[] = NULL, INOUT origins text[] = NULL,
    INOUT due_ats float8[] = NULL, INOUT enqueued_ats float8[] = NULL,
    INOUT tag_lists text[] = NULL, INOUT attempts_left int[] = NULL, INOUT next_due float8 = NULL
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wl.set_up(_version);
    SELECT * INTO done, seqs, attempts, ids, names, keys, payloads, content_types, encodings,
                  timeouts, checkpoints, origins, due_ats, enqueued_ats, tag_lists, attempts_left,
                  next_due
    FROM wl.claim_within(_queue, _names, _retries, _timeouts, _workers, _slots, _max_bytes, _lease,
                         _stamp, _now, _history);
    COMMIT;
END $$;

