-- Parents that succeeded and were then deleted, for as long as an edge leads to them.
CREATE TABLE IF NOT EXISTS wl.succeeded_parents (seq bigint PRIMARY KEY);

-- Version 1 kept no such record. A parent is taken to have succeeded if a child that needed that
-- got past it.
INSERT INTO wl.succeeded_parents (seq)
SELECT DISTINCT edge.parent FROM wl.edges edge
LEFT JOIN wl.ended e ON e.seq = edge.child
LEFT JOIN wl.waiting w ON w.seq = edge.child
LEFT JOIN wl.details d ON d.seq = edge.child
WHERE edge.must_succeed AND NOT EXISTS (SELECT 1 FROM wl.jobs WHERE seq = edge.parent)
  AND (coalesce(e.attempt, w.attempt) > 0 OR d.parents_left = 0 OR (e.seq IS NULL AND edge.resolved))
ON CONFLICT (seq) DO NOTHING;

