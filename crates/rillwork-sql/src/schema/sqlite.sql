-- Jobs on their way to Redis. A program inserts `queue` and `payload`, and any of the options.
CREATE TABLE IF NOT EXISTS rillwork_outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL CHECK (typeof(queue) = 'text'),
    kind TEXT,
    payload TEXT,
    job_id TEXT UNIQUE,
    priority TEXT,
    delay_ms BIGINT,
    run_at DATETIME,
    expires_in_ms BIGINT,
    job_key TEXT,
    tenant TEXT,
    unique_key TEXT,
    unique_for_ms BIGINT,
    debounce_ms BIGINT,
    max_retries BIGINT,
    timeout_ms BIGINT,
    track_for_ms BIGINT,
    tags TEXT,
    headers TEXT,
    -- A job from Rust, packed with its options.
    job BLOB,
    created_at DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    set_aside BOOLEAN NOT NULL DEFAULT FALSE,
    error TEXT
);
CREATE INDEX IF NOT EXISTS rillwork_outbox_unsent ON rillwork_outbox (queue, id) WHERE NOT set_aside;
CREATE INDEX IF NOT EXISTS rillwork_outbox_set_aside ON rillwork_outbox (id) WHERE set_aside;

-- Which relay is active.
CREATE TABLE IF NOT EXISTS rillwork_outbox_lease (
    id INTEGER PRIMARY KEY,
    holder TEXT NOT NULL,
    until_ms BIGINT NOT NULL,
    is_offered BOOLEAN NOT NULL DEFAULT FALSE
);

-- For each queue, the rows that a relay has last set out to send.
CREATE TABLE IF NOT EXISTS rillwork_outbox_stamps (
    queue TEXT NOT NULL PRIMARY KEY,
    token TEXT NOT NULL,
    batch TEXT NOT NULL
);

-- The jobs whose effects have been applied.
CREATE TABLE IF NOT EXISTS rillwork_inbox (
    job_id TEXT NOT NULL,
    effect TEXT NOT NULL,
    keep_until_ms BIGINT NOT NULL,
    PRIMARY KEY (job_id, effect)
);
CREATE INDEX IF NOT EXISTS rillwork_inbox_expiry ON rillwork_inbox (keep_until_ms);
