-- Numbers the runs that are visible and have no ordinal yet. Their positions jump to above _floor,
-- unless the feed has reached _unless_at and this is the server on which it last jumped. Gives the
-- newest position before and after that.
CREATE OR REPLACE FUNCTION wl.number_feed(
    _floor bigint, _unless_at bigint, _version int, OUT before bigint, OUT head bigint
) LANGUAGE plpgsql AS $$
DECLARE
    counted bigint;
    total bigint;
    jumped_on text;
    this_server text;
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
    SELECT h.position + coalesce(j.position - j.ordinal, 0), j.server INTO before, jumped_on
    FROM wl.feed_head h
    LEFT JOIN (SELECT * FROM wl.feed_jumps ORDER BY ordinal DESC LIMIT 1) AS j ON true;
    head := before;
    IF total IS NULL THEN
        RETURN;
    END IF;
    UPDATE wl.feed_head SET position = total;
    -- A promotion or a physical restore changes the first part, and a logical restore the second.
    SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || xmin INTO this_server
    FROM wl.schema_version WHERE version = 1;
    IF _floor > before AND (before >= _unless_at AND jumped_on = this_server) IS NOT TRUE THEN
        INSERT INTO wl.feed_jumps VALUES (counted, _floor, this_server);
        head := _floor;
    END IF;
    head := head + total - counted;
END $$;

