-- Numbers the runs that are visible and have no ordinal yet, with positions above _floor. Gives the
-- newest position before and after that.
CREATE OR REPLACE FUNCTION wl.number_feed(
    _floor bigint, _version int, OUT before bigint, OUT head bigint
) LANGUAGE plpgsql AS $$
DECLARE
    counted bigint;
    total bigint;
BEGIN
    PERFORM wl.set_up(_version);
    IF EXISTS (SELECT FROM wl.feed WHERE position IS NULL) THEN
        SELECT position INTO counted FROM wl.feed_head FOR UPDATE;
        WITH numbered AS (
            UPDATE wl.feed f SET position = run.position
            FROM (SELECT ctid, counted + sum(size) OVER (ORDER BY id) AS position
                  FROM wl.feed WHERE position IS NULL) AS run
            WHERE f.ctid = run.ctid RETURNING f.position
        )
        SELECT max(position) INTO total FROM numbered;
    END IF;
    SELECT position + coalesce((SELECT position - ordinal FROM wl.feed_jumps
                                ORDER BY ordinal DESC LIMIT 1), 0)
    INTO before FROM wl.feed_head;
    head := before;
    IF total IS NOT NULL THEN
        UPDATE wl.feed_head SET position = total;
        INSERT INTO wl.feed_jumps SELECT counted, _floor WHERE _floor > before;
        head := greatest(before, _floor) + total - counted;
    END IF;
END $$;

