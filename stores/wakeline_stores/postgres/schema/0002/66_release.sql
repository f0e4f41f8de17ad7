-- Resolves the edges of jobs that this transaction has recorded as succeeded, and gives the queues
-- of the children that it released. It changes nothing and gives NULL if they have more than _most
-- edges, or if it would have to wait for a lock.
--
-- It writes what the core's `resolve` decides for parents that succeeded. The conformance tests
-- hold the two together.
CREATE OR REPLACE FUNCTION wl.release_children(
    _parents bigint[], _most int, _now float8, _history boolean, OUT queues text[]
) LANGUAGE plpgsql AS $$
DECLARE
    addresses tid[];
    locks text[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('wakeline locks {schema}'), -1) THEN
        RETURN;
    END IF;
    SELECT coalesce(array_agg(address), '{}'), coalesce(array_agg('queue ' || queue), '{}')
    INTO addresses, locks
    FROM (SELECT edge.address, (SELECT queue FROM wl.jobs WHERE seq = edge.child)
          FROM unnest(_parents) AS ended,
               LATERAL (SELECT ctid AS address, child FROM wl.edges
                        WHERE parent = ended AND NOT resolved OFFSET 0) AS edge
          LIMIT _most + 1) AS unresolved;
    IF cardinality(addresses) > _most OR NOT wl.try_locks(locks) THEN
        RETURN;
    END IF;

    WITH forgotten AS (
        DELETE FROM wl.schedule_jobs WHERE seq = ANY(_parents)
    ), resolved AS (
        UPDATE wl.edges SET resolved = true WHERE ctid = ANY(addresses) RETURNING child
    ), child AS (
        SELECT w.*, j.id, j.name AS own_name, coalesce(d.revision, 0) + 1 AS revision,
               coalesce(d.parents_left, j.parents) - r.edges AS parents_left
        FROM (SELECT child, count(*) AS edges FROM resolved GROUP BY child) AS r
        CROSS JOIN LATERAL (SELECT seq, name, queue, key, priority, attempt,
                                   greatest(due_at, _now) AS due_at
                            FROM wl.waiting WHERE seq = r.child AND awaiting OFFSET 0) AS w
        CROSS JOIN LATERAL (SELECT id, name, parents FROM wl.jobs WHERE seq = r.child OFFSET 0) AS j
        LEFT JOIN LATERAL (SELECT revision, parents_left FROM wl.details
                           WHERE seq = r.child OFFSET 0) AS d ON true
    ), noted AS (
        INSERT INTO wl.details (seq, revision, parents_left)
        SELECT seq, revision, parents_left FROM child
        ON CONFLICT (seq) DO UPDATE
        SET revision = excluded.revision, parents_left = excluded.parents_left
    ), released AS (
        SELECT * FROM child WHERE parents_left = 0
    ), moved AS (
        UPDATE wl.waiting w SET awaiting = false, due_at = r.due_at
        FROM released r WHERE w.seq BETWEEN r.seq AND r.seq
    ), woken AS (
        INSERT INTO wl.wakeups (queue, key, name, priority, due_at, seq)
        SELECT queue, key, name, priority, due_at, seq FROM released WHERE key <> ''
        UNION ALL SELECT queue, key, NULL, NULL, NULL, NULL FROM released WHERE key <> ''
    ), fed AS (
        INSERT INTO wl.feed (size, state, reason, time, entries)
        SELECT count(*), 'scheduled', 'released', _now,
               string_agg(concat_ws(E'\t', id, own_name, queue, key, attempt), E'\n')
        FROM released WHERE _history OR EXISTS (SELECT FROM wl.observers) HAVING count(*) > 0
    ), told AS (
        INSERT INTO wl.timelines (seq, step, time, attempt, state, reason)
        SELECT seq, 2 * revision, _now, attempt, 'scheduled', 'released' FROM released
        WHERE _history
    ), counted AS (
        INSERT INTO wl.tallies (queue, name, state, jobs)
        SELECT queue, own_name, unnest(ARRAY['awaiting_parent', 'scheduled']),
               unnest(ARRAY[-count(*), count(*)])
        FROM released GROUP BY queue, own_name
    )
    SELECT ARRAY(SELECT DISTINCT queue FROM released) INTO queues;
END $$;

