-- Stores a new signal for a running job in one round trip. In any other case it changes nothing and
-- gives no `place`, and sql/journals/signals.py decides.
CREATE OR REPLACE FUNCTION wl.signal_running_job(
    _job uuid, _id text, _name text, _content_type text, _encoding text, _value bytea, _most int,
    _most_bytes bigint, _now float8, _version int,
    OUT job bigint, OUT job_queue text, OUT job_name text, OUT place int
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wl.set_up(_version);
    SELECT seq, queue, name INTO job, job_queue, job_name FROM wl.leases
    WHERE seq = (SELECT seq FROM wl.jobs WHERE id = _job) FOR UPDATE;
    IF NOT FOUND OR length(_value) > _most_bytes
       OR (SELECT true FROM wl.signals WHERE label = job || ' ' || _id) THEN
        RETURN;
    END IF;
    WITH counted AS (
        INSERT INTO wl.journals AS jn (seq, signals, signal_bytes) VALUES (job, 1, length(_value))
        ON CONFLICT (seq) DO UPDATE
        SET signals = jn.signals + 1, signal_bytes = jn.signal_bytes + length(_value)
        WHERE jn.signals < _most AND jn.signal_bytes + length(_value) <= _most_bytes
        RETURNING signals
    )
    INSERT INTO wl.signals (seq, position, sent_at, size, label, name, pending, content_type,
                            encoding, value)
    SELECT job, signals, _now, length(_value), job || ' ' || _id, _name, job || ' ' || _name,
           _content_type, _encoding, _value
    FROM counted RETURNING position INTO place;
END $$;

