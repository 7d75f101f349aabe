//! What stays in Redis.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use rillwork::{
    Client, Context, JobError, JobResult, JobState, Limits, NewJob, Priority, Schedule,
};
use testbed::{DEADLINE, Server, eventually};
use tokio::time::{Instant, sleep};

use super::fixtures::{Act, Actor, CHORES, Chore, Double, HOUR, SOON, becomes, result, state};
use crate::support::{GROUP, QUEUE, Running, Task, counts, drain, server_and_client, worker};

const MONTH: Duration = Duration::from_secs(31 * 24 * 3600);

/// They depend on the queues and the groups, and on no job.
const FIXED_KEYS: &[&str] = &[
    "rill:queues",
    "rill:{chore}:cap",
    "rill:{chore}:group:workers:cooling",
    "rill:{chore}:group:workers:dead",
    "rill:{chore}:group:workers:dead:ids",
    "rill:{chore}:group:workers:gate",
    "rill:{chore}:group:workers:redo",
    "rill:{chore}:group:workers:redo:high",
    "rill:{chore}:group:workers:redo:low",
    "rill:{chore}:group:workers:state",
    "rill:{chore}:group:workers:workers",
    "rill:{chore}:meta",
    "rill:{chore}:outbox%:rill:%7Bdouble%7D:",
    "rill:{chore}:relayed",
    "rill:{chore}:stream",
    "rill:{chore}:stream:high",
    "rill:{chore}:stream:low",
    "rill:{double}:group:workers:cooling",
    "rill:{double}:group:workers:dead:ids",
    "rill:{double}:group:workers:redo",
    "rill:{double}:group:workers:state",
    "rill:{double}:group:workers:workers",
    "rill:{double}:meta",
    "rill:{double}:relayed",
    "rill:{double}:stream",
    "rill:{task}:group:workers:cooling",
    "rill:{task}:group:workers:dead",
    "rill:{task}:group:workers:dead:ids",
    "rill:{task}:group:workers:redo",
    "rill:{task}:group:workers:state",
    "rill:{task}:group:workers:workers",
    "rill:{task}:meta",
    "rill:{task}:outbox%:rill:%7Bchore%7D:",
    "rill:{task}:stream",
];

fn most_in(key: &str) -> u64 {
    match key.rsplit(':').next() {
        Some("state" | "meta") => 20,
        Some("queues") => 3,
        Some("cap" | "gate" | "workers" | "relayed" | "cooling" | "ids") => 1,
        _ => 0,
    }
}

/// Each key that would outlast every retention, with its number of members.
fn lasting_keys(server: &Server) -> BTreeMap<String, u64> {
    let lasts = |key: &String| {
        let left: i64 = server.query(&["PTTL", key]);
        left == -1 || u128::try_from(left).is_ok_and(|left| left > MONTH.as_millis())
    };
    let with_size = |key: String| {
        let command = match &*server.query::<String>(&["TYPE", &key]) {
            "stream" => "XLEN",
            "hash" => "HLEN",
            "set" => "SCARD",
            "zset" => "ZCARD",
            _ => "EXISTS",
        };
        let size = server.query(&[command, &key]);
        (key, size)
    };
    server.keys().into_iter().filter(lasts).map(with_size).collect()
}

#[tokio::test]
async fn plain_jobs_write_no_key_of_their_own() {
    let (server, client) = server_and_client().await;
    client.create_group(CHORES, GROUP).await.unwrap();
    let jobs = client.enqueue_all((0..500).map(|n| Chore(n, Act::Succeed))).await.unwrap();
    assert_eq!(state(&jobs[7]).await, JobState::Waiting);
    server.reset_stats();

    drain(worker(&client).register::<Chore>(Actor::new())).await;

    assert_eq!(state(&jobs[7]).await, JobState::Done);
    let features = [":job:", "outbox", "relayed", ":batch:", ":places", ":cancelled", ":stopping"];
    let keys = server.keys();
    assert!(!keys.iter().any(|key| features.iter().any(|part| key.contains(part))), "{keys:#?}");
    for command in ["xadd", "zadd", "spublish", "pexpire"] {
        assert!(server.calls(command) < 10, "{:?}", server.command_calls());
    }
}

async fn compose(task: Task, ctx: Context) -> JobResult {
    ctx.step("first", async { Ok(task.0) }).await?;
    ctx.progress(task.0).await?;
    ctx.follow_up(NewJob::new(Chore(task.0, Act::Succeed)).key(task.0.to_string())).await?;
    match (task.0 % 3, ctx.attempt()) {
        (0, _) => Err(JobError::permanent("no such customer")),
        (1, 1) => Err("busy".into()),
        _ => Ok(()),
    }
}

/// Every name that it gives differs between rounds.
async fn use_every_feature(client: &Client, round: u32) {
    for number in 10 * round..10 * round + 6 {
        let (name, job) = (format!("name {number}"), |act| client.enqueue(Chore(number, act)));
        job(Act::FailOnce(SOON)).key(&name).priority(Priority::High).await.unwrap();
        job(Act::Succeed).key(&name).priority(Priority::Low).await.unwrap();
        job(Act::Reject).key(&name).unique(&name).header("tenant", &name).await.unwrap();
        job(Act::Succeed).unique(format!("window {name}")).unique_for(HOUR).await.unwrap();
        job(Act::Succeed).unique(format!("burst {name}")).debounce(SOON).await.unwrap();
        job(Act::Succeed).expires_at(SystemTime::now() + SOON).delay(SOON).await.unwrap();
        let late = job(Act::Succeed).delay(HOUR).unique(format!("late {name}"));
        for unwanted in [late, job(Act::Succeed).key(&name)] {
            unwanted.await.unwrap().cancel().await.unwrap();
        }
        client.enqueue(Task(number)).await.unwrap();
    }
    let running = client.enqueue(Chore(0, Act::FailWhenCancelled)).await.unwrap();
    let retrying = client.enqueue(Chore(0, Act::FailOnce(HOUR))).key("last").await.unwrap();
    let acts = [Act::Succeed, Act::Reject].map(|act| Chore(0, act));
    let batch = client.enqueue_all(acts).then(Double(1, Act::Succeed)).await.unwrap();
    for (job, reached) in [(running, JobState::Running), (retrying, JobState::Retrying)] {
        becomes(&job, reached).await;
        job.cancel().await.unwrap();
    }
    result(batch.callback()).await.unwrap();
    let name = format!("schedule-{round}");
    client.set_schedule(Schedule::every(&name, HOUR, Chore(0, Act::Succeed))).await.unwrap();
    client.schedules(CHORES).trigger(&name).await.unwrap();
    assert!(client.schedules(CHORES).delete(&name).await.unwrap());
    client.pause(CHORES, GROUP).duration(SOON).await.unwrap();

    for queue in [QUEUE, CHORES] {
        let idle = async || counts(client, queue, GROUP).await[..3] == [0; 3];
        eventually("the queue is idle", idle).await;
    }
}

#[tokio::test]
async fn after_every_feature_is_used_a_small_fixed_set_of_keys_remains() {
    let (server, client) = server_and_client().await;
    client.set_max_backlog(CHORES, 1000).await.unwrap();
    client.set_retention(CHORES, 10 * SOON).await.unwrap();
    let limits = Limits::new().rate(1000, Duration::from_secs(1)).concurrency(20);
    let limits = limits.per_key_concurrency(1).per_key_rate(1, SOON);
    let everything = Actor::new().worker(&client).register(compose).limits(CHORES, limits);
    let running = Running::start(everything).await;
    for round in 0..2 {
        use_every_feature(&client, round).await;
    }

    let end = Instant::now() + DEADLINE;
    loop {
        for queue in [QUEUE, CHORES] {
            client.dead_letters(queue, GROUP).purge_all().await.unwrap();
        }
        let left = lasting_keys(&server);
        if left.keys().eq(FIXED_KEYS) && left.iter().all(|(key, &size)| size <= most_in(key)) {
            break;
        }
        assert!(Instant::now() < end, "{left:#?}");
        sleep(SOON).await;
    }
    running.stop().await;
}
