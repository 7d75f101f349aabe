-- Jobs on their way to Redis. A program inserts `queue` and `payload`, and any of the options.
CREATE TABLE IF NOT EXISTS rillwork_outbox (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue VARCHAR(255) COLLATE "C" NOT NULL,
    kind VARCHAR(255),
    payload TEXT,
    job_id VARCHAR(36) UNIQUE,
    priority VARCHAR(255),
    delay_ms BIGINT,
    run_at TIMESTAMPTZ,
    expires_in_ms BIGINT,
    job_key VARCHAR(512),
    tenant VARCHAR(512),
    unique_key VARCHAR(512),
    unique_for_ms BIGINT,
    debounce_ms BIGINT,
    max_retries BIGINT,
    timeout_ms BIGINT,
    track_for_ms BIGINT,
    tags TEXT,
    headers TEXT,
    -- A job from Rust, packed with its options.
    job BYTEA,
    created_at TIMESTAMPTZ(3) NOT NULL DEFAULT clock_timestamp(),
    set_aside BOOLEAN NOT NULL DEFAULT FALSE,
    error TEXT
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX IF NOT EXISTS rillwork_outbox_unsent ON rillwork_outbox (queue, id) WHERE NOT set_aside;
CREATE INDEX IF NOT EXISTS rillwork_outbox_set_aside ON rillwork_outbox (id) WHERE set_aside;

-- Which relay is active.
CREATE TABLE IF NOT EXISTS rillwork_outbox_lease (
    id INTEGER PRIMARY KEY,
    holder VARCHAR(255) NOT NULL,
    until_ms BIGINT NOT NULL,
    is_offered BOOLEAN NOT NULL DEFAULT FALSE
);

-- For each queue, the rows that a relay has last set out to send.
CREATE TABLE IF NOT EXISTS rillwork_outbox_stamps (
    queue VARCHAR(255) COLLATE "C" NOT NULL PRIMARY KEY,
    token VARCHAR(255) NOT NULL,
    batch TEXT NOT NULL
);

-- The jobs whose effects have been applied.
CREATE TABLE IF NOT EXISTS rillwork_inbox (
    job_id VARCHAR(36) NOT NULL,
    effect VARCHAR(300) NOT NULL,
    keep_until_ms BIGINT NOT NULL,
    PRIMARY KEY (job_id, effect)
);
CREATE INDEX IF NOT EXISTS rillwork_inbox_expiry ON rillwork_inbox (keep_until_ms);
