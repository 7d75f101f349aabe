-- Jobs on their way to Redis. A program inserts `queue` and `payload`, and any of the options.
CREATE TABLE IF NOT EXISTS rillwork_outbox (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    queue VARCHAR(255) NOT NULL,
    kind VARCHAR(255),
    payload LONGTEXT,
    job_id VARCHAR(36) UNIQUE,
    priority VARCHAR(255),
    delay_ms BIGINT,
    run_at TIMESTAMP(3) NULL DEFAULT NULL,
    expires_in_ms BIGINT,
    job_key VARCHAR(512),
    tenant VARCHAR(512),
    unique_key VARCHAR(512),
    unique_for_ms BIGINT,
    debounce_ms BIGINT,
    max_retries BIGINT,
    timeout_ms BIGINT,
    track_for_ms BIGINT,
    tags LONGTEXT,
    headers LONGTEXT,
    -- A job from Rust, packed with its options.
    job LONGBLOB,
    created_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)),
    set_aside BOOLEAN NOT NULL DEFAULT FALSE,
    error TEXT,
    INDEX rillwork_outbox_unsent (set_aside, queue, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- Which relay is active.
CREATE TABLE IF NOT EXISTS rillwork_outbox_lease (
    id INTEGER PRIMARY KEY,
    holder VARCHAR(255) NOT NULL,
    until_ms BIGINT NOT NULL,
    is_offered BOOLEAN NOT NULL DEFAULT FALSE
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- For each queue, the rows that a relay has last set out to send.
CREATE TABLE IF NOT EXISTS rillwork_outbox_stamps (
    queue VARCHAR(255) NOT NULL PRIMARY KEY,
    token VARCHAR(255) NOT NULL,
    batch LONGTEXT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- The jobs whose effects have been applied.
CREATE TABLE IF NOT EXISTS rillwork_inbox (
    job_id VARCHAR(36) NOT NULL,
    effect VARCHAR(300) NOT NULL,
    keep_until_ms BIGINT NOT NULL,
    PRIMARY KEY (job_id, effect),
    INDEX rillwork_inbox_expiry (keep_until_ms)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
