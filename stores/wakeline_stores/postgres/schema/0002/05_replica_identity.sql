-- Under a publication, PostgreSQL refuses to update or delete in a table with no replica identity.
-- A primary key would add an index to every commit, and FULL costs nothing unless wal_level is
-- logical. This comes before the parts that change rows, which a publication would stop too.
ALTER TABLE wl.feed REPLICA IDENTITY FULL;
ALTER TABLE wl.feed_head REPLICA IDENTITY FULL;
ALTER TABLE wl.tallies REPLICA IDENTITY FULL;
ALTER TABLE wl.wakeups REPLICA IDENTITY FULL;
