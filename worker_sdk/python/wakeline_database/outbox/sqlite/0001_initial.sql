-- Wakeline's outbox for SQLite, version 1. Times are seconds since the Unix epoch.

PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS wl.outbox (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE CHECK (typeof(id) = 'text' AND id NOT GLOB '*[^ -~]*')
                 DEFAULT (lower(printf('%s-%s-4%.3s-8%.3s-%s', hex(randomblob(4)), hex(randomblob(2)),
                          hex(randomblob(2)), hex(randomblob(2)), hex(randomblob(6))))),
    topic        TEXT NOT NULL DEFAULT 'wakeline.jobs',
    key          TEXT NOT NULL DEFAULT '',
    type         TEXT NOT NULL,
    payload      BLOB NOT NULL DEFAULT '{}',
    content_type TEXT NOT NULL DEFAULT 'application/json',
    encoding     TEXT NOT NULL DEFAULT '',
    headers      TEXT NOT NULL DEFAULT '{}',
    written_at   REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
                 CHECK (written_at BETWEEN 0 AND 1e11),
    state        TEXT NOT NULL DEFAULT 'pending',
    reason       TEXT NOT NULL DEFAULT '',
    owner        TEXT,
    leased_until REAL NOT NULL DEFAULT 0,
    claimed_at   REAL,  -- The first claim, from when the row may have been published.
    published_at REAL
);

CREATE INDEX IF NOT EXISTS wl.outbox_pending ON wl.outbox (topic, seq) WHERE state = 'pending';
CREATE INDEX IF NOT EXISTS wl.outbox_claimed ON wl.outbox (claimed_at)
    WHERE state = 'pending' AND claimed_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS wl.outbox_published ON wl.outbox (published_at) WHERE state = 'published';
CREATE INDEX IF NOT EXISTS wl.outbox_set_aside ON wl.outbox (seq) WHERE state = 'set_aside';

CREATE TABLE IF NOT EXISTS wl.outbox_version (version INTEGER PRIMARY KEY);
INSERT OR IGNORE INTO wl.outbox_version VALUES (1);
COMMIT;
