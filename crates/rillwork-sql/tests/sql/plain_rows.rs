//! Rows that another language inserts, good and bad.

use std::time::{Duration, SystemTime};

use rillwork::{JobId, JobState, NewJob, Priority, StoredJob};
use rillwork_sql::{Dialect, SetAside};

use crate::support::{QUEUE, Running, Site, Task, assert_says};

const HOUR: Duration = Duration::from_secs(3600);

on_each_database!(
    a_queue_and_a_payload_are_enough,
    each_column_gives_its_option,
    a_bad_row_is_set_aside_with_its_reason_and_can_be_retried,
);

async fn insert(site: &Site, columns: &str, values: &str) {
    site.pool
        .run(&format!("INSERT INTO rillwork_outbox (queue, payload{columns}) VALUES ({values})"))
        .await;
}

async fn a_queue_and_a_payload_are_enough(dialect: Dialect) {
    let site = Site::new(dialect).await;
    for values in
        ["'task', '1'", "'task', ' 2\r\n'", "' task ', '3'", "'task ', '4'", "'Task', '5'"]
    {
        insert(&site, "", values).await;
    }
    site.drain().await;
    let mut numbers = site.work_off().await;
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2, 3, 4]);
    assert_eq!(site.client.queues().await.unwrap(), ["Task", "task"]);
}

async fn each_column_gives_its_option(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let id = |n: u8| format!("018d0cfe-3439-77b2-aa68-65ecd2b8910{n}");
    let columns = ", job_id, kind, priority, delay_ms, job_key, tenant, unique_key, unique_for_ms, max_retries, \
                   timeout_ms, track_for_ms, expires_in_ms, tags, headers";
    let values = "'other ', ' HIGH', 3600000, 'it''s; --', 'ü😀', 'u', 5000, 3, 7000, 8000, 9000, '[\"a\", \"b\"]', '{\"x\": \"y\"}'";
    let start = SystemTime::now();
    insert(&site, columns, &format!("'task', '{{}}', '{}', {values}", id(1).to_uppercase())).await;
    let time = if dialect == Dialect::MySql {
        "2037-01-01 00:00:00.250"
    } else {
        "2037-01-01T01:00:00.250+01:00"
    };
    insert(&site, ", job_id, run_at", &format!("'task', '2', '{}', '{time}'", id(2))).await;
    for number in [3, 4] {
        insert(
            &site,
            ", job_id, unique_key, debounce_ms",
            &format!("'task', '{number}', '{}', 'd', 3600000", id(number)),
        )
        .await;
    }
    site.drain().await;

    let find = async |n| site.client.find(QUEUE, id(n).parse().unwrap()).await.unwrap().unwrap();
    let job: StoredJob = find(1).await.job().await.unwrap().unwrap();
    assert_eq!((job.kind(), job.priority()), (Some("other"), Priority::High));
    assert_eq!((job.key(), job.tenant()), (Some("it's; --"), Some("ü😀")));
    assert!(job.tags().eq(["a", "b"]) && job.headers().eq([("x", "y")]));
    let due = find(1).await.status().await.unwrap().due_at().unwrap();
    assert!(
        due > start + HOUR - Duration::from_secs(1)
            && due < SystemTime::now() + HOUR + Duration::from_secs(1)
    );
    let stored = site.redis.query::<Vec<u8>>(&["HGET", "rill:{task}:delayed:jobs", &id(1)]);
    for (tag, number) in [(2, 3), (3, 7000), (10, 8000), (16, 9000_u64)] {
        let record = [&[tag, 0, 8], &number.to_be_bytes()[..]].concat();
        assert!(stored.windows(11).any(|bytes| bytes == record), "no tag {tag}");
    }
    assert!((1..=5000).contains(&site.redis.query::<i64>(&["PTTL", "rill:{task}:unique:other u"])));

    let due = find(2).await.status().await.unwrap().due_at().unwrap();
    assert_eq!(due, SystemTime::UNIX_EPOCH + Duration::from_millis(2_114_380_800_250));
    assert_eq!(find(3).await.job().await.unwrap().unwrap().payload_json(), "4");
}

async fn a_bad_row_is_set_aside_with_its_reason_and_can_be_retried(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let too_large = format!("'task', '\"{}\"'", "x".repeat(1 << 20));
    let mut cases = vec![
        ("", "'task', '{oops'", "not JSON"),
        ("", "'task', NULL", "no `payload`"),
        ("", too_large.as_str(), "limit"),
        ("", "'it''s {a}\\\\', '1'", "queue name"),
        ("", "'', '1'", "is empty"),
        (", priority", "'task', '1', 'urgent'", "`priority` is not high, normal or low"),
        (", delay_ms", "'task', '1', -5", "`delay_ms` is not a whole number"),
        (", delay_ms", "'task', '1', 9223372036854775807", "100 years"),
        (
            ", delay_ms, run_at",
            "'task', '1', 5, '2030-01-01 00:00:00'",
            "both `delay_ms` and `run_at`",
        ),
        (", debounce_ms", "'task', '1', 5", "need a unique key"),
        (", tags", "'task', '1', 'a,b'", "`tags` is not a JSON list"),
        (", job_id", "'task', '1', '7'", "`job_id` is not a UUID"),
        (", job_id", "'task', '1', '018d0cfe-3439-47b2-aa68-65ecd2b89161'", "version 7"),
        (", job", "'task', NULL, 'junk'", "not a packed job"),
        (", job", "'task', '1', 'junk'", "both `payload` and a packed `job`"),
    ];
    match dialect {
        Dialect::Postgres => {
            cases.push((", run_at", "'task', '1', 'infinity'", "`run_at` is not a time"));
        }
        Dialect::Sqlite => cases.extend([
            (", run_at", "'task', '1', 'soon'", "`run_at` is not a time"),
            (", job_key", "'task', '1', x'ff'", "`job_key` is not UTF-8"),
            ("", "CAST(x'f8' AS TEXT), '1'", "queue name"),
        ]),
        _ => {}
    }
    for (columns, values, _) in &cases {
        insert(&site, columns, values).await;
    }
    site.commit([Task(1)]).await;
    let _relay = Running::start(site.relay());
    site.drain().await;
    assert_eq!(site.work_off().await, [1]);

    let bad = site.database.set_aside(None, 100).await.unwrap();
    assert_eq!(bad.len(), cases.len());
    bad.iter().zip(&cases).for_each(|(row, (.., reason))| assert_says(&row.reason(), reason));
    assert_eq!(site.database.set_aside(Some(bad[0].id()), 2).await.unwrap(), bad[1..3]);
    let report = site.database.count("app").await.unwrap();
    assert_eq!(
        (report.unsent(), report.oldest_unsent(), report.set_aside()),
        (0, None, cases.len() as u64)
    );

    site.pool
        .run(&format!("UPDATE rillwork_outbox SET payload = '9' WHERE id = {}", bad[0].id()))
        .await;
    let ids: Vec<_> = bad.iter().map(SetAside::id).collect();
    assert_eq!(site.database.retry(&ids[..2]).await.unwrap(), 2);
    site.drain().await;
    assert_eq!(site.work_off().await, [9]);
    assert_eq!(site.database.discard(&ids).await.unwrap(), ids.len() as u64 - 1);
    assert_eq!(site.rows().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_their_queue_cannot_take_are_set_aside_and_no_others() {
    #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
    #[job(kind = "task", shards = 2)]
    struct Wide(u32);

    let site = Site::new(Dialect::Sqlite).await;
    site.redis.run(&["HSET", "rill:{task}:meta", "format", "1"]);
    site.client.create_group(QUEUE, "workers").await.unwrap();
    site.client.set_max_backlog(QUEUE, Some(100)).await.unwrap();
    site.client.create_group("wide", "workers").await.unwrap();
    site.client.raise_shards("wide", 2).await.unwrap();
    let two_keys = NewJob::json("wide", "wide", "1").unwrap().key("a").unique("b");
    let task = |number| NewJob::new(Task(number));
    site.commit([
        task(1),
        task(2).tag("a"),
        task(3).tenant("a"),
        NewJob::new(Wide(4)),
        task(5),
        two_keys,
        task(6),
    ])
    .await;
    site.pool.run("UPDATE rillwork_outbox SET queue = 'wide' WHERE id = 7").await;
    site.drain().await;

    assert_eq!(site.work_off().await, [1, 5]);
    let bad = site.database.set_aside(None, 100).await.unwrap();
    let reasons = [
        "upgrade",
        "upgrade",
        "cannot have several shards",
        "must be the same",
        "packed for queue \"task\"",
    ];
    assert_eq!(bad.len(), reasons.len());
    bad.iter().zip(reasons).for_each(|(row, reason)| assert_says(&row.reason(), reason));
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_of_one_moment_get_ids_in_their_order() {
    let site = Site::new(Dialect::Postgres).await;
    let rows = "SELECT 'task', to_jsonb(n), 60000, '2030-01-01' FROM generate_series(1, 300) n";
    site.pool
        .run(&format!("INSERT INTO rillwork_outbox (queue, payload, delay_ms, created_at) {rows}"))
        .await;
    site.drain().await;

    let ids: Vec<String> = site.redis.query(&["ZRANGE", "rill:{task}:delayed", "0", "-1"]);
    assert_eq!(ids.len(), 300);
    for (number, id) in (1..).zip(ids) {
        let handle = site.client.find(QUEUE, id.parse::<JobId>().unwrap()).await.unwrap().unwrap();
        assert_eq!(handle.status().await.unwrap().state(), JobState::Delayed);
        assert_eq!(handle.job().await.unwrap().unwrap().decode::<Task>().unwrap().0, number);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_number_of_kinds_can_pass() {
    let site = Site::new(Dialect::Postgres).await;
    let rows = "SELECT 'sloppy', 'order-' || n, '1' FROM generate_series(1, 10001) n";
    site.pool.run(&format!("INSERT INTO rillwork_outbox (queue, kind, payload) {rows}")).await;
    site.drain().await;
    assert_eq!(
        (site.rows().await, site.redis.query::<u32>(&["XLEN", "rill:{sloppy}:stream"])),
        (0, 10_001)
    );
}
