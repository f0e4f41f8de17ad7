-- The unfinished jobs of each schedule. Like a parent, such a job leaves a row in `endings` when it
-- ends, and the pass that reads those takes it out of here.
CREATE TABLE IF NOT EXISTS wl.schedule_jobs (
    seq         bigint PRIMARY KEY,
    schedule_id text COLLATE "C" NOT NULL
);
CREATE INDEX IF NOT EXISTS schedule_jobs_schedule ON wl.schedule_jobs (schedule_id);

INSERT INTO wl.schedule_jobs (seq, schedule_id)
SELECT j.seq, j.origin::json ->> 'schedule_id' FROM wl.jobs j
WHERE j.seq IN (SELECT seq FROM wl.waiting UNION ALL SELECT seq FROM wl.leases)
  AND j.origin LIKE '{"schedule_id":%'
ON CONFLICT (seq) DO NOTHING;
UPDATE wl.waiting SET has_children = true WHERE seq IN (SELECT seq FROM wl.schedule_jobs);
UPDATE wl.leases SET has_children = true WHERE seq IN (SELECT seq FROM wl.schedule_jobs);

