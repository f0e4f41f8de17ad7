-- Gives positions to the runs that are visible and have none, and returns the newest position.
CREATE OR REPLACE FUNCTION wl.number_feed(_version int, OUT head bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wl.set_up(_version);
    IF EXISTS (SELECT FROM wl.feed WHERE position IS NULL) THEN
        SELECT position INTO head FROM wl.feed_head FOR UPDATE;
        WITH numbered AS (
            UPDATE wl.feed f SET position = run.position
            FROM (SELECT ctid, head + sum(size) OVER (ORDER BY id) AS position
                  FROM wl.feed WHERE position IS NULL) AS run
            WHERE f.ctid = run.ctid RETURNING f.position
        )
        UPDATE wl.feed_head SET position = coalesce((SELECT max(position) FROM numbered), head);
    END IF;
    SELECT position INTO head FROM wl.feed_head;
END $$;

