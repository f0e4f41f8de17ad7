BEGIN TRANSACTION;
CREATE TABLE wakeline_agenda (
    start_at REAL NOT NULL,
    queue    TEXT NOT NULL,
    name     TEXT NOT NULL,
    PRIMARY KEY (queue, name)
);
CREATE TABLE wakeline_attempts (
    seq         INTEGER NOT NULL,
    next_due_at REAL,
    step        INTEGER,
    started_at  REAL,
    ended_at    REAL,
    attempt     INTEGER NOT NULL,
    worker_id   TEXT NOT NULL,
    state       TEXT,
    reason      TEXT,
    failure     TEXT,
    PRIMARY KEY (seq, attempt)
) WITHOUT ROWID;
INSERT INTO "wakeline_attempts" VALUES(3,1700000000.0,2,1700000001.0,1700000003.0,1,'worker','dead_lettered','aborted','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO "wakeline_attempts" VALUES(4,1700000000.0,2,1700000001.0,1700000003.0,1,'worker','quarantined','undecodable','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO "wakeline_attempts" VALUES(5,1700000000.0,2,1700000001.0,1700000003.0,1,'worker','cancelled','cancelled','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO "wakeline_attempts" VALUES(6,1700000099.0,2,1700000001.0,1700000003.0,1,'worker','scheduled','failed','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
INSERT INTO "wakeline_attempts" VALUES(10,1700000000.0,2,1700000001.0,1700000031.0,1,'w','scheduled','expired','{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}');
CREATE TABLE wakeline_audit (
    seq    INTEGER PRIMARY KEY AUTOINCREMENT,
    time   REAL NOT NULL,
    count  INTEGER NOT NULL,
    actor  TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "wakeline_audit" VALUES(1,1700000000.0,1,'zoë','queue.limit','default','');
INSERT INTO "wakeline_audit" VALUES(2,1700000000.0,1,'wakeline','store.rewound','feed','positions 19 to 1000');
CREATE TABLE wakeline_audit_targets (
    time   REAL NOT NULL,
    seq    INTEGER NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (target, time, seq)
) WITHOUT ROWID;
INSERT INTO "wakeline_audit_targets" VALUES(1700000000.0,1,'default');
INSERT INTO "wakeline_audit_targets" VALUES(1700000000.0,2,'feed');
CREATE TABLE wakeline_clock (
    id       INTEGER PRIMARY KEY,
    reached  REAL NOT NULL,
    level_at REAL NOT NULL
);
INSERT INTO "wakeline_clock" VALUES(1,0.0,0.0);
CREATE TABLE wakeline_dead_deliveries (
    observer_id TEXT NOT NULL,
    position    INTEGER NOT NULL,
    failed_at   REAL NOT NULL,
    replaying   INTEGER NOT NULL,
    transition  TEXT NOT NULL,
    failure     TEXT NOT NULL,
    PRIMARY KEY (observer_id, position)
);
INSERT INTO "wakeline_dead_deliveries" VALUES('audit',3,1700000004.0,0,'{"position":3,"job_id":"00000000-0000-0000-0000-000000000003","name":"work","queue":"default","key":"naïve 日本","state":"scheduled","attempt":0,"time":1700000000.0,"reason":"enqueued","failure":null}','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}');
CREATE TABLE wakeline_deadlines (
    seq      INTEGER PRIMARY KEY,
    start_by REAL NOT NULL,
    missed   INTEGER NOT NULL DEFAULT false
);
CREATE TABLE wakeline_details (
    seq          INTEGER PRIMARY KEY,
    revision     INTEGER NOT NULL DEFAULT 0,
    place        INTEGER,
    failures     INTEGER NOT NULL DEFAULT 0,
    expiries     INTEGER NOT NULL DEFAULT 0,
    parents_left INTEGER,
    receipt      TEXT NOT NULL DEFAULT '',
    error        TEXT,
    failure      TEXT,
    progress     TEXT,
    checkpoint   BLOB
);
INSERT INTO "wakeline_details" VALUES(2,0,NULL,0,0,NULL,'',NULL,NULL,'{"fraction":0.5,"message":"half"}',X'00636865636B706F696E74');
INSERT INTO "wakeline_details" VALUES(3,1,NULL,1,0,0,'','valueerror: it''s «bad»','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}',NULL,NULL);
INSERT INTO "wakeline_details" VALUES(4,1,NULL,1,0,0,'','valueerror: it''s «bad»','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}',NULL,NULL);
INSERT INTO "wakeline_details" VALUES(5,1,NULL,1,0,0,'','valueerror: it''s «bad»','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}',NULL,NULL);
INSERT INTO "wakeline_details" VALUES(6,1,NULL,1,0,0,'','valueerror: it''s «bad»','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}',NULL,NULL);
INSERT INTO "wakeline_details" VALUES(10,1,NULL,0,2,0,'','leaseexpired: worker w stopped renewing the lease (2 in a row)','{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}',NULL,NULL);
CREATE TABLE wakeline_edges (
    child        INTEGER NOT NULL,
    parent       INTEGER NOT NULL,
    parent_id    TEXT NOT NULL,
    place        INTEGER NOT NULL,
    must_succeed INTEGER NOT NULL,
    resolved     INTEGER NOT NULL DEFAULT false,
    PRIMARY KEY (child, place)
);
INSERT INTO "wakeline_edges" VALUES(9,1,'00000000-0000-0000-0000-000000000001',0,1,0);
CREATE TABLE wakeline_ended (
    seq          INTEGER PRIMARY KEY,
    started_at   REAL,
    ended_at     REAL NOT NULL,
    kept_from    REAL NOT NULL,
    attempt      INTEGER NOT NULL,
    state        TEXT NOT NULL,
    name         TEXT NOT NULL,
    queue        TEXT NOT NULL,
    worker_id    TEXT NOT NULL,
    error_group  TEXT,
    content_type TEXT,
    encoding     TEXT,
    output       BLOB
);
INSERT INTO "wakeline_ended" VALUES(1,1700000001.0,1700000002.0,1700000002.0,1,'succeeded','work','default','worker',NULL,'text/plain','',X'006F7574');
INSERT INTO "wakeline_ended" VALUES(3,1700000001.0,1700000003.0,1700000003.0,1,'dead_lettered','work','default','worker','ValueError: it''s «bad»',NULL,NULL,NULL);
INSERT INTO "wakeline_ended" VALUES(4,1700000001.0,1700000003.0,1700000003.0,1,'quarantined','work','default','worker','ValueError: it''s «bad»',NULL,NULL,NULL);
INSERT INTO "wakeline_ended" VALUES(5,1700000001.0,1700000003.0,1700000003.0,1,'cancelled','work','default','worker',NULL,NULL,NULL,NULL);
CREATE TABLE wakeline_endings (
    id  INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER NOT NULL
);
INSERT INTO "wakeline_endings" VALUES(1,1);
CREATE TABLE wakeline_entries (
    seq           INTEGER NOT NULL,
    started_at    REAL NOT NULL,
    ended_at      REAL,
    until         REAL,
    position      INTEGER NOT NULL,
    number        INTEGER NOT NULL,
    attempt       INTEGER NOT NULL,
    after_failure INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    subjob_count  INTEGER NOT NULL DEFAULT 0,
    subjobs_left  INTEGER NOT NULL DEFAULT 0,
    -- Its seq, number and name, joined by spaces. Only `entries_label` can find that, whatever the
    -- statistics say.
    label         TEXT NOT NULL,
    name          TEXT NOT NULL,
    kind          TEXT NOT NULL,
    state         TEXT NOT NULL,
    failure       TEXT,
    content_type  TEXT,
    encoding      TEXT,
    value         BLOB,
    PRIMARY KEY (seq, position)
);
CREATE TABLE wakeline_error_totals (
    jobs        INTEGER NOT NULL,
    error_group TEXT NOT NULL,
    name        TEXT NOT NULL,
    queue       TEXT NOT NULL,
    PRIMARY KEY (error_group, name, queue)
);
INSERT INTO "wakeline_error_totals" VALUES(2,'ValueError: it''s «bad»','work','default');
CREATE TABLE wakeline_feed (
    id       INTEGER PRIMARY KEY,
    position INTEGER,
    time     REAL NOT NULL,
    size     INTEGER NOT NULL,
    state    TEXT NOT NULL,
    reason   TEXT NOT NULL,
    failure  TEXT,
    entries  TEXT NOT NULL
);
INSERT INTO "wakeline_feed" VALUES(1,7,1700000000.0,7,'scheduled','enqueued',NULL,'00000000-0000-0000-0000-000000000001	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000002	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000003	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000004	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000005	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000006	work	default	naïve 日本	0
00000000-0000-0000-0000-000000000007	work	default	naïve 日本	0');
INSERT INTO "wakeline_feed" VALUES(2,8,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000001	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(3,9,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000002	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(4,10,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000003	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(5,11,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000004	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(6,12,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000005	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(7,13,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000006	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(8,14,1700000002.0,1,'succeeded','succeeded',NULL,'00000000-0000-0000-0000-000000000001	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(9,15,1700000003.0,1,'dead_lettered','aborted','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}','00000000-0000-0000-0000-000000000003	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(10,16,1700000003.0,1,'quarantined','undecodable','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}','00000000-0000-0000-0000-000000000004	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(11,17,1700000003.0,1,'cancelled','cancelled','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}','00000000-0000-0000-0000-000000000005	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(12,18,1700000003.0,1,'scheduled','failed','{"type":"ValueError","message":"it''s «bad»","traceback":"Traceback:\n\tline 1"}','00000000-0000-0000-0000-000000000006	work	default	naïve 日本	1');
INSERT INTO "wakeline_feed" VALUES(13,19,1700000000.0,1,'scheduled','enqueued',NULL,'00000000-0000-0000-0000-000000000014	work	other		0');
INSERT INTO "wakeline_feed" VALUES(14,20,1700000000.0,1,'awaiting_parent','enqueued',NULL,'00000000-0000-0000-0000-000000000015	work	other		0');
INSERT INTO "wakeline_feed" VALUES(15,21,1700000000.0,1,'scheduled','enqueued',NULL,'00000000-0000-0000-0000-000000000016	suspect	default		0');
INSERT INTO "wakeline_feed" VALUES(16,22,1700000001.0,1,'leased','claimed',NULL,'00000000-0000-0000-0000-000000000016	suspect	default		1');
INSERT INTO "wakeline_feed" VALUES(17,23,1700000031.0,1,'scheduled','expired','{"type":"LeaseExpired","message":"worker w stopped renewing the lease (2 in a row)","traceback":""}','00000000-0000-0000-0000-000000000016	suspect	default		1');
INSERT INTO "wakeline_feed" VALUES(18,24,1700000000.0,1,'','rewound','{"first":19,"last":1000,"rewound":true}','');
INSERT INTO "wakeline_feed" VALUES(19,NULL,1700000005.0,1,'scheduled','enqueued',NULL,'00000000-0000-0000-0000-000000000008	work	default		0');
CREATE TABLE wakeline_feed_head (position INTEGER NOT NULL);
INSERT INTO "wakeline_feed_head" VALUES(24);
CREATE TABLE wakeline_feed_jumps (
    ordinal  INTEGER PRIMARY KEY,
    position INTEGER NOT NULL UNIQUE,
    server   TEXT NOT NULL DEFAULT ''
);
INSERT INTO "wakeline_feed_jumps" VALUES(18,1000,'');
CREATE TABLE wakeline_followers (
    seq  INTEGER NOT NULL,
    time REAL NOT NULL,
    id   TEXT PRIMARY KEY
) WITHOUT ROWID;
CREATE TABLE wakeline_fronts (
    due_at      REAL NOT NULL,
    next_due_at REAL NOT NULL,
    queue       TEXT NOT NULL PRIMARY KEY
);
CREATE TABLE wakeline_history_policy (
    id     INTEGER PRIMARY KEY,
    policy TEXT NOT NULL
);
CREATE TABLE wakeline_job_queues (
    declared_at REAL NOT NULL,
    name        TEXT NOT NULL PRIMARY KEY,
    queue       TEXT NOT NULL
);
CREATE TABLE wakeline_jobs (
    seq          INTEGER PRIMARY KEY AUTOINCREMENT,
    enqueued_at  REAL NOT NULL,
    due_at       REAL NOT NULL,
    timeout      REAL,
    id           TEXT NOT NULL UNIQUE,
    priority     INTEGER NOT NULL,
    parents      INTEGER NOT NULL,
    name         TEXT NOT NULL,
    queue        TEXT NOT NULL,
    key          TEXT NOT NULL,
    retry        TEXT,
    tags         TEXT,
    origin       TEXT,
    content_type TEXT NOT NULL,
    encoding     TEXT NOT NULL,
    payload      BLOB NOT NULL
);
INSERT INTO "wakeline_jobs" VALUES(1,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000001',-1,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF01');
INSERT INTO "wakeline_jobs" VALUES(2,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000002',-2,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF02');
INSERT INTO "wakeline_jobs" VALUES(3,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000003',-3,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF03');
INSERT INTO "wakeline_jobs" VALUES(4,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000004',-4,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF04');
INSERT INTO "wakeline_jobs" VALUES(5,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000005',-5,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF05');
INSERT INTO "wakeline_jobs" VALUES(6,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000006',-6,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF06');
INSERT INTO "wakeline_jobs" VALUES(7,1700000000.0,1700000000.0,60.0,'00000000-0000-0000-0000-000000000007',-7,0,'work','default','naïve 日本',NULL,'["a","b''c"]',NULL,'application/octet-stream','',X'00FF07');
INSERT INTO "wakeline_jobs" VALUES(8,1700000000.0,1700000000.0,NULL,'00000000-0000-0000-0000-000000000014',0,0,'work','other','',NULL,NULL,NULL,'','',X'');
INSERT INTO "wakeline_jobs" VALUES(9,1700000000.0,1700000000.0,NULL,'00000000-0000-0000-0000-000000000015',0,1,'work','other','',NULL,NULL,'{"workflow_id":"flow","step":"last","parents":1}','','',X'');
INSERT INTO "wakeline_jobs" VALUES(10,1700000000.0,1700000000.0,NULL,'00000000-0000-0000-0000-000000000016',0,0,'suspect','default','',NULL,NULL,NULL,'','',X'');
INSERT INTO "wakeline_jobs" VALUES(11,1700000005.0,1700000099.0,NULL,'00000000-0000-0000-0000-000000000008',0,0,'work','default','',NULL,NULL,NULL,'','',X'');
CREATE TABLE wakeline_journals (
    seq          INTEGER PRIMARY KEY,
    entry_bytes  INTEGER NOT NULL DEFAULT 0,
    signal_bytes INTEGER NOT NULL DEFAULT 0,
    entries      INTEGER NOT NULL DEFAULT 0,
    signals      INTEGER NOT NULL DEFAULT 0,
    -- The attempt that last suspended. The job is suspended while it waits with that attempt.
    suspended_in INTEGER,
    -- The position of the entry whose failure ended the job.
    failed_entry INTEGER,
    -- The job is gone, and its entries, signals and subjobs are being freed.
    deleted      INTEGER NOT NULL DEFAULT false,
    suspension   TEXT
);
CREATE TABLE wakeline_key_meters (
    tokens        REAL NOT NULL DEFAULT 0,
    tokens_at     REAL,
    limited_until REAL NOT NULL DEFAULT 0,
    snoozed_until REAL NOT NULL DEFAULT 0,
    kept_until    REAL NOT NULL,
    queue         TEXT NOT NULL,
    key           TEXT NOT NULL,
    PRIMARY KEY (queue, key)
);
CREATE TABLE wakeline_lanes (
    turn_at   REAL NOT NULL,
    woken_at  REAL NOT NULL,
    turn      INTEGER NOT NULL DEFAULT 0,
    first_seq INTEGER NOT NULL,
    priority  INTEGER NOT NULL,
    blocked   INTEGER NOT NULL DEFAULT false,
    queue     TEXT NOT NULL,
    key       TEXT NOT NULL,
    name      TEXT NOT NULL,
    PRIMARY KEY (queue, key, name, priority)
);
INSERT INTO "wakeline_lanes" VALUES(0.0,1700000001.0,0,7,-7,0,'default','naïve 日本','work');
INSERT INTO "wakeline_lanes" VALUES(1700000001.0,0.0,0,6,-6,0,'default','naïve 日本','work');
CREATE TABLE wakeline_leases (
    seq              INTEGER PRIMARY KEY,
    due_at           REAL NOT NULL,
    started_at       REAL NOT NULL,
    expires_at       REAL NOT NULL,
    timeout_at       REAL,
    id               TEXT NOT NULL,
    attempt          INTEGER NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT false,
    limited          INTEGER NOT NULL,
    has_children     INTEGER NOT NULL,
    name             TEXT NOT NULL,
    queue            TEXT NOT NULL,
    key              TEXT NOT NULL,
    worker_id        TEXT NOT NULL,
    retry            TEXT NOT NULL,
    stamp            INTEGER NOT NULL,
    extended_to      REAL NOT NULL DEFAULT 0
);
INSERT INTO "wakeline_leases" VALUES(2,1700000000.0,1700000001.0,1700000032.0,1700000061.0,'00000000-0000-0000-0000-000000000002',1,0,1,0,'work','default','naïve 日本','worker','[3,1,60]',0,0.0);
CREATE TABLE wakeline_limit_changes (
    queue     TEXT NOT NULL PRIMARY KEY,
    after_key TEXT NOT NULL
);
CREATE TABLE wakeline_meters (
    queue  TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
INSERT INTO "wakeline_meters" VALUES('default','{"tokens":9,"tokens_at":1700000001.0,"turn":6,"unkeyed_turn_at":0.0,"unkeyed_turn":0,"dealt_at":1700000001.0}');
CREATE TABLE wakeline_observer_failures (
    observer_id TEXT PRIMARY KEY,
    failure     TEXT
);
CREATE TABLE wakeline_observers (
    id              TEXT PRIMARY KEY,
    revision        INTEGER NOT NULL,
    filter          TEXT NOT NULL,
    position        INTEGER NOT NULL,
    consumer_id     TEXT NOT NULL,
    expires_at      REAL NOT NULL,
    failures        INTEGER NOT NULL,
    retry_at        REAL NOT NULL,
    lost            TEXT,
    dead_deliveries INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "wakeline_observers" VALUES('audit',0,'{"states":[],"name":"work","queue":"","aliases":[]}',9,'',0.0,0,0.0,NULL,1);
CREATE TABLE wakeline_output_chunks (
    seq        INTEGER NOT NULL,
    last       INTEGER NOT NULL,
    from_byte  INTEGER NOT NULL,
    until_byte INTEGER NOT NULL,
    time       REAL NOT NULL,
    channel    INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    restarted  INTEGER NOT NULL,
    items      BLOB NOT NULL,
    PRIMARY KEY (seq, channel, last)
);
CREATE TABLE wakeline_output_heads (
    seq       INTEGER NOT NULL,
    items     INTEGER NOT NULL,
    bytes     INTEGER NOT NULL,
    sent      INTEGER NOT NULL,
    channel   INTEGER NOT NULL,
    attempt   INTEGER NOT NULL,
    suspended INTEGER NOT NULL DEFAULT false,
    deleted   INTEGER NOT NULL DEFAULT false,
    PRIMARY KEY (seq, channel)
);
CREATE TABLE wakeline_queues (
    name         TEXT PRIMARY KEY,
    paused_until REAL NOT NULL,
    limited      INTEGER NOT NULL,
    ceiling      INTEGER,
    record       TEXT NOT NULL
);
INSERT INTO "wakeline_queues" VALUES('default',0.0,1,0,'{"name":"default","revision":1,"declared":{},"override":{"concurrency":5,"rate":{"count":100,"per":1.0,"burst":10},"per_key":3},"paused_until":0.0}');
CREATE TABLE wakeline_receipts (
    time    REAL NOT NULL,
    count   INTEGER NOT NULL,
    step    INTEGER NOT NULL,
    request TEXT NOT NULL,
    sending TEXT NOT NULL,
    action  TEXT NOT NULL,
    target  TEXT NOT NULL,
    job_ids TEXT,
    answer  BLOB,
    PRIMARY KEY (request, step)
);
CREATE TABLE wakeline_relay_holds (
    held_from  REAL NOT NULL,
    held_until REAL NOT NULL,
    id         TEXT NOT NULL,
    queue      TEXT NOT NULL,
    PRIMARY KEY (id, queue)
) WITHOUT ROWID;
CREATE TABLE wakeline_revivals (seq INTEGER PRIMARY KEY);
CREATE TABLE wakeline_rewinds (ordinal INTEGER PRIMARY KEY);
INSERT INTO "wakeline_rewinds" VALUES(18);
CREATE TABLE wakeline_schedule_jobs (
    seq         INTEGER PRIMARY KEY,
    schedule_id TEXT NOT NULL
);
CREATE TABLE wakeline_schedule_runs (
    seq         INTEGER NOT NULL,
    schedule_id TEXT NOT NULL,
    PRIMARY KEY (schedule_id, seq)
);
CREATE TABLE wakeline_schedules (
    id         TEXT PRIMARY KEY,
    created_at REAL NOT NULL,
    revision   INTEGER NOT NULL,
    due_at     REAL,
    record     TEXT NOT NULL
);
INSERT INTO "wakeline_schedules" VALUES('nightly',1700000000.0,0,1700000000.0,'{"recurrence":{"id":"nightly","cron":"0 3 * * *","timezone":"UTC","every":0.0,"job":{"id":"","name":"work","queue":"default","due_at":1700000000.0,"payload":"/w==","content_type":"","encoding":"","priority":0,"key":"","retry":null,"timeout":null,"tags":[],"origin":null,"parents":[],"unique_key":"","unique_to_end":false,"aliases":[],"alias_ids":[],"follows_holder":false,"start_by":null},"skip_missed":false,"no_overlap":false},"created_at":1700000000.0,"revision":0,"next_tick":1700000000.0,"paused":false,"last_job_id":"","earlier_job_ids":[],"last_tick":0.0,"skipped":[]}');
CREATE TABLE wakeline_schema_compatibility (
    version INTEGER PRIMARY KEY,
    oldest  INTEGER NOT NULL
);
INSERT INTO "wakeline_schema_compatibility" VALUES(2,2);
CREATE TABLE wakeline_schema_version (version INTEGER PRIMARY KEY);
INSERT INTO "wakeline_schema_version" VALUES(1);
INSERT INTO "wakeline_schema_version" VALUES(2);
CREATE TABLE wakeline_shared_texts (
    uses   INTEGER NOT NULL,
    digest TEXT PRIMARY KEY,
    data   BLOB NOT NULL
);
CREATE TABLE wakeline_sign_ins (
    expires_at   REAL NOT NULL,
    digest       TEXT PRIMARY KEY,
    token_digest TEXT NOT NULL,
    grants       TEXT NOT NULL
);
CREATE TABLE wakeline_signals (
    seq          INTEGER NOT NULL,
    sent_at      REAL NOT NULL,
    received_at  REAL,
    position     INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    -- Its seq and id, joined by a space.
    label        TEXT NOT NULL,
    name         TEXT NOT NULL,
    -- Its seq and name, likewise, until it is received or set aside.
    pending      TEXT,
    set_aside    TEXT,
    content_type TEXT NOT NULL,
    encoding     TEXT NOT NULL,
    value        BLOB NOT NULL,
    PRIMARY KEY (seq, position)
);
CREATE TABLE wakeline_steps (
    seq         INTEGER NOT NULL,
    workflow_id TEXT NOT NULL,
    PRIMARY KEY (workflow_id, seq)
);
INSERT INTO "wakeline_steps" VALUES(9,'flow');
CREATE TABLE wakeline_stragglers (
    due_at REAL NOT NULL,
    queue  TEXT NOT NULL
);
CREATE TABLE wakeline_subjob_ends (
    id    INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    jobs  INTEGER NOT NULL
);
CREATE TABLE wakeline_subjob_marks (
    id  INTEGER PRIMARY KEY,
    seq INTEGER NOT NULL
);
CREATE TABLE wakeline_subjobs (
    owner        INTEGER NOT NULL,
    seq          INTEGER,
    entry        INTEGER NOT NULL,
    place        INTEGER NOT NULL,
    job_id       TEXT NOT NULL,
    swept        INTEGER NOT NULL DEFAULT false,
    comes_back   INTEGER NOT NULL DEFAULT false,
    name         TEXT NOT NULL,
    queue        TEXT NOT NULL,
    state        TEXT,
    too_late     INTEGER NOT NULL DEFAULT false,
    failure      TEXT,
    content_type TEXT,
    encoding     TEXT,
    output       BLOB,
    PRIMARY KEY (owner, entry, place)
);
CREATE TABLE wakeline_succeeded_parents (seq INTEGER PRIMARY KEY);
CREATE TABLE wakeline_suspects (
    seq        INTEGER PRIMARY KEY,
    since      REAL NOT NULL,
    alone_for  REAL NOT NULL,
    group_size INTEGER NOT NULL,
    strikes    INTEGER NOT NULL
);
INSERT INTO "wakeline_suspects" VALUES(10,1700000031.0,60.0,2,0);
CREATE TABLE wakeline_tags (
    seq INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (tag, seq)
);
INSERT INTO "wakeline_tags" VALUES(1,'a');
INSERT INTO "wakeline_tags" VALUES(1,'b''c');
INSERT INTO "wakeline_tags" VALUES(2,'a');
INSERT INTO "wakeline_tags" VALUES(2,'b''c');
INSERT INTO "wakeline_tags" VALUES(3,'a');
INSERT INTO "wakeline_tags" VALUES(3,'b''c');
INSERT INTO "wakeline_tags" VALUES(4,'a');
INSERT INTO "wakeline_tags" VALUES(4,'b''c');
INSERT INTO "wakeline_tags" VALUES(5,'a');
INSERT INTO "wakeline_tags" VALUES(5,'b''c');
INSERT INTO "wakeline_tags" VALUES(6,'a');
INSERT INTO "wakeline_tags" VALUES(6,'b''c');
INSERT INTO "wakeline_tags" VALUES(7,'a');
INSERT INTO "wakeline_tags" VALUES(7,'b''c');
CREATE TABLE wakeline_tallies (
    jobs  INTEGER NOT NULL,
    queue TEXT NOT NULL,
    name  TEXT NOT NULL,
    state TEXT NOT NULL
);
INSERT INTO "wakeline_tallies" VALUES(7,'default','work','scheduled');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','leased>succeeded');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','dead_lettered');
INSERT INTO "wakeline_tallies" VALUES(-1,'default','work','leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','quarantined');
INSERT INTO "wakeline_tallies" VALUES(-1,'default','work','leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','cancelled');
INSERT INTO "wakeline_tallies" VALUES(-1,'default','work','leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled');
INSERT INTO "wakeline_tallies" VALUES(-1,'default','work','leased');
INSERT INTO "wakeline_tallies" VALUES(0,'default','','scheduled');
INSERT INTO "wakeline_tallies" VALUES(1,'other','work','scheduled');
INSERT INTO "wakeline_tallies" VALUES(1,'other','work','awaiting_parent');
INSERT INTO "wakeline_tallies" VALUES(1,'default','suspect','scheduled');
INSERT INTO "wakeline_tallies" VALUES(1,'default','suspect','scheduled>leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','suspect','scheduled');
INSERT INTO "wakeline_tallies" VALUES(-1,'default','suspect','leased');
INSERT INTO "wakeline_tallies" VALUES(1,'default','work','scheduled');
CREATE TABLE wakeline_timelines (
    seq     INTEGER NOT NULL,
    step    INTEGER NOT NULL,
    time    REAL NOT NULL,
    attempt INTEGER NOT NULL,
    state   TEXT NOT NULL,
    reason  TEXT NOT NULL,
    failure TEXT,
    PRIMARY KEY (seq, step)
);
CREATE TABLE wakeline_totals (
    jobs  INTEGER NOT NULL,
    queue TEXT NOT NULL,
    name  TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (queue, name, state)
);
CREATE TABLE wakeline_trend_writers (
    time   REAL NOT NULL,
    number INTEGER NOT NULL,
    writer TEXT NOT NULL,
    PRIMARY KEY (writer)
);
CREATE TABLE wakeline_trends (
    start        INTEGER NOT NULL,
    succeeded    INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    waits        INTEGER NOT NULL,
    waited       REAL NOT NULL,
    longest_wait REAL NOT NULL,
    runs         INTEGER NOT NULL,
    ran          REAL NOT NULL,
    longest_run  REAL NOT NULL,
    step         INTEGER NOT NULL,
    queue        TEXT NOT NULL,
    name         TEXT NOT NULL,
    PRIMARY KEY (step, queue, name, start)
);
CREATE TABLE wakeline_uniques (
    label  TEXT PRIMARY KEY,
    seq    INTEGER NOT NULL,
    to_end INTEGER NOT NULL
);
INSERT INTO "wakeline_uniques" VALUES('work		once',8,0);
CREATE TABLE wakeline_waiting (
    seq          INTEGER PRIMARY KEY,
    due_at       REAL NOT NULL,
    place        INTEGER,
    attempt      INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    priority     INTEGER NOT NULL,
    awaiting     INTEGER NOT NULL,
    has_children INTEGER NOT NULL DEFAULT false,
    name         TEXT NOT NULL,
    queue        TEXT NOT NULL,
    key          TEXT NOT NULL,
    start_by     REAL
);
INSERT INTO "wakeline_waiting" VALUES(6,1700000099.0,6,1,3,-6,0,0,'work','default','naïve 日本',NULL);
INSERT INTO "wakeline_waiting" VALUES(7,1700000000.0,7,0,3,-7,0,0,'work','default','naïve 日本',NULL);
INSERT INTO "wakeline_waiting" VALUES(8,1700000000.0,NULL,0,0,0,0,0,'work','other','',NULL);
INSERT INTO "wakeline_waiting" VALUES(9,1700000000.0,NULL,0,0,0,1,0,'work','other','',NULL);
INSERT INTO "wakeline_waiting" VALUES(10,1700000000.0,NULL,1,0,0,0,0,'suspect2','default','',NULL);
INSERT INTO "wakeline_waiting" VALUES(11,1700000099.0,NULL,0,0,0,0,0,'work','default','',NULL);
CREATE TABLE wakeline_wakeups (
    due_at   REAL,
    seq      INTEGER,
    priority INTEGER,
    queue    TEXT NOT NULL,
    key      TEXT NOT NULL,
    name     TEXT
);
CREATE TABLE wakeline_workers (
    id         TEXT PRIMARY KEY,
    expires_at REAL NOT NULL,
    record     TEXT NOT NULL
);
INSERT INTO "wakeline_workers" VALUES('worker',1700000030.0,'{"id":"worker","names":["work"],"queues":[],"concurrency":8,"connected_at":1700000000.0,"expires_at":1700000030.0,"leases":0,"schedules":[],"reads":[],"keeps_journals":false}');
CREATE TABLE wakeline_workflows (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    enqueued_at REAL NOT NULL,
    kept_from   REAL NOT NULL,
    id          TEXT NOT NULL UNIQUE,
    name        TEXT NOT NULL
);
INSERT INTO "wakeline_workflows" VALUES(1,1700000000.0,1700000000.0,'flow','report');
CREATE INDEX wakeline_jobs_key ON wakeline_jobs (key, seq) WHERE key <> '';
CREATE INDEX wakeline_ended_age ON wakeline_ended (state, kept_from);
CREATE INDEX wakeline_ended_badly ON wakeline_ended (state, seq) WHERE state <> 'succeeded';
CREATE INDEX wakeline_ended_errors
    ON wakeline_ended (error_group, name, queue, seq) WHERE error_group IS NOT NULL;
CREATE UNIQUE INDEX wakeline_feed_order ON wakeline_feed (position);
CREATE INDEX wakeline_dead_deliveries_replaying
    ON wakeline_dead_deliveries (observer_id, position) WHERE replaying;
CREATE INDEX wakeline_wakeups_queue ON wakeline_wakeups (queue);
CREATE INDEX wakeline_uniques_job ON wakeline_uniques (seq);
CREATE INDEX wakeline_edges_parent ON wakeline_edges (parent, resolved);
CREATE INDEX wakeline_workflows_name ON wakeline_workflows (name, seq);
CREATE INDEX wakeline_workflows_age ON wakeline_workflows (kept_from);
CREATE INDEX wakeline_schedules_due ON wakeline_schedules (due_at);
CREATE INDEX wakeline_audit_age ON wakeline_audit (time);
CREATE INDEX wakeline_leases_limited ON wakeline_leases (queue, key) WHERE limited;
CREATE INDEX wakeline_waiting_order ON wakeline_waiting (name, queue, key, priority, due_at) WHERE NOT awaiting;
CREATE INDEX wakeline_waiting_place ON wakeline_waiting (queue, key, place) WHERE place IS NOT NULL;
CREATE INDEX wakeline_waiting_for_parents ON wakeline_waiting (seq) WHERE awaiting;
CREATE INDEX wakeline_waiting_deadlines
    ON wakeline_waiting (queue, name, start_by) WHERE start_by IS NOT NULL AND NOT awaiting;
CREATE INDEX wakeline_waiting_late ON wakeline_waiting ((-start_by)) WHERE start_by IS NOT NULL;
CREATE INDEX wakeline_agenda_time ON wakeline_agenda (name, start_at);
CREATE INDEX wakeline_waiting_line
    ON wakeline_waiting (queue, priority DESC, due_at) WHERE place IS NULL AND NOT awaiting;
CREATE INDEX wakeline_waiting_ranked
    ON wakeline_waiting (name, queue, due_at) WHERE priority <> 0 AND place IS NULL AND NOT awaiting;
CREATE INDEX wakeline_lanes_next
    ON wakeline_lanes (queue, name, priority, turn_at, turn, first_seq) WHERE NOT blocked;
CREATE INDEX wakeline_key_meters_age ON wakeline_key_meters (kept_until);
CREATE INDEX wakeline_schedule_jobs_schedule ON wakeline_schedule_jobs (schedule_id);
CREATE INDEX wakeline_receipts_age ON wakeline_receipts (time);
CREATE INDEX wakeline_subjobs_gathered ON wakeline_subjobs (seq) WHERE seq IS NOT NULL;
CREATE INDEX wakeline_output_deleted ON wakeline_output_heads (seq) WHERE deleted;
CREATE INDEX wakeline_trends_age ON wakeline_trends (step, start);
CREATE INDEX wakeline_audit_by_time ON wakeline_audit (time, seq);
CREATE INDEX wakeline_audit_by_actor ON wakeline_audit (actor, time, seq);
CREATE INDEX wakeline_audit_by_action ON wakeline_audit (action, time, seq);
CREATE INDEX wakeline_audit_by_both ON wakeline_audit (actor, action, time, seq);
CREATE INDEX wakeline_audit_targets_age ON wakeline_audit_targets (time);
CREATE INDEX wakeline_steps_seq ON wakeline_steps (seq, workflow_id);
CREATE INDEX wakeline_followers_holder ON wakeline_followers (seq);
CREATE INDEX wakeline_followers_age ON wakeline_followers (time);
CREATE INDEX wakeline_journals_deleted ON wakeline_journals (seq) WHERE deleted;
CREATE UNIQUE INDEX wakeline_entries_label ON wakeline_entries (label);
CREATE UNIQUE INDEX wakeline_signals_label ON wakeline_signals (label);
CREATE INDEX wakeline_signals_pending
    ON wakeline_signals (pending, position) WHERE pending IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('wakeline_jobs',11);
INSERT INTO "sqlite_sequence" VALUES('wakeline_endings',1);
INSERT INTO "sqlite_sequence" VALUES('wakeline_audit',2);
INSERT INTO "sqlite_sequence" VALUES('wakeline_workflows',1);
COMMIT;
