-- The line: a queue's jobs without keys, in the order in which they start, whatever their names.
--
-- `place IS NULL` says the same as `key = ''`. Only the queries meant for these two indexes
-- spell it so, which keeps a planner with stale statistics from using them for any other.
CREATE INDEX IF NOT EXISTS wl.waiting_line
    ON wl.waiting (queue, priority DESC, due_at) WHERE place IS NULL AND NOT awaiting;
-- Finds what is due without a probe for each priority. Most jobs have none, and are not in it.
CREATE INDEX IF NOT EXISTS wl.waiting_ranked
    ON wl.waiting (name, queue, due_at) WHERE priority <> 0 AND place IS NULL AND NOT awaiting;

-- With the queue first, a claim visits the names that have lanes, and not all that it declares.
DROP INDEX IF EXISTS wl.lanes_turn;
CREATE INDEX IF NOT EXISTS wl.lanes_next
    ON wl.lanes (queue, name, priority, turn_at, turn, first_seq) WHERE NOT blocked;

