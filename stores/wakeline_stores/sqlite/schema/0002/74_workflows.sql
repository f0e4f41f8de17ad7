-- The children of requeued jobs. A step among them that its parent's failure cancelled comes back.
CREATE TABLE IF NOT EXISTS wl.revivals (seq INTEGER PRIMARY KEY);

-- Leads from the jobs in a state to their workflows.
CREATE INDEX IF NOT EXISTS wl.steps_seq ON wl.steps (seq, workflow_id);
