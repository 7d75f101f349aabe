//! Workers and producers carry on by themselves when Redis fails.

use std::time::{Duration, SystemTime};

use rillwork::NewJob;
use testbed::{DEADLINE, Proxy, Server, Signal, eventually, eventually_within};
use tokio::time::sleep;

use super::{
    fleet::{Fleet, LEASE, once_each, tally},
    step::{Act, Step},
};

/// Strikes while jobs are running, being retried, delayed and being enqueued.
async fn nothing_is_lost_or_repeated(fleet: &Fleet, fault: impl AsyncFnOnce(&Server)) {
    let workers = [fleet.default_worker().start().await, fleet.default_worker().start().await];
    fleet.enqueue(0..10, Act::Obey).await;
    let delayed = (10..20).map(|n| NewJob::new(Step(n, Act::FailOnce)).delay(LEASE / 2));
    fleet.client.enqueue_all(delayed).await.unwrap();
    let produce = async {
        for number in 20..220 {
            fleet.client.enqueue(Step(number, Act::FailOnce)).await.unwrap();
        }
    };
    let strike = async {
        eventually("work is under way", async || tally(&workers, "done").len() >= 5).await;
        fault(&fleet.server).await;
    };
    tokio::join!(produce, strike);
    for worker in &workers {
        worker.order("succeed");
    }
    fleet.enqueue(220..230, Act::FailOnce).await;
    fleet.empties().await;
    assert_eq!(tally(&workers, "done"), once_each(0..230));
    assert_eq!(tally(&workers, "failed"), once_each(10..230));
}

#[tokio::test]
async fn work_goes_on_through_a_restart_with_aof() {
    nothing_is_lost_or_repeated(&Fleet::with_aof().await, async |server| server.restart()).await;
}

#[tokio::test]
async fn work_goes_on_through_a_crash_with_aof() {
    nothing_is_lost_or_repeated(&Fleet::with_aof().await, async |server| {
        server.kill();
        server.start_again();
    })
    .await;
}

#[tokio::test]
async fn work_goes_on_through_script_flushes() {
    nothing_is_lost_or_repeated(&Fleet::new().await, async |server| {
        for _ in 0..20 {
            server.run(&["SCRIPT", "FLUSH"]);
            sleep(Duration::from_millis(30)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn work_goes_on_through_killed_connections() {
    nothing_is_lost_or_repeated(&Fleet::new().await, async |server| {
        for _ in 0..20 {
            server.run(&["CLIENT", "KILL", "TYPE", "normal"]);
            server.run(&["CLIENT", "KILL", "TYPE", "pubsub"]);
            sleep(Duration::from_millis(30)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn work_goes_on_through_a_frozen_server() {
    nothing_is_lost_or_repeated(&Fleet::new().await, async |server| {
        server.freeze();
        // Long enough for every connection to be given up.
        sleep(Duration::from_millis(4500)).await;
        server.thaw();
    })
    .await;
}

#[tokio::test]
async fn work_goes_on_through_loading() {
    let server = Server::builder()
        .arg("--save", "3600 1000000")
        .arg("--rdbcompression", "no")
        .arg("--key-load-delay", "1000")
        .arg("--loading-process-events-interval-bytes", "1024");
    let fleet = Fleet::on(server.start()).await;
    let fill = "for i = 1, 1200 do redis.call('SET', 'filler' .. i, string.rep('x', 1100)) end";
    fleet.server.run(&["EVAL", fill, "0"]);
    nothing_is_lost_or_repeated(&fleet, async |server| {
        server.stop();
        server.start_again_loading();
    })
    .await;
    let errors: String = fleet.server.query(&["INFO", "errorstats"]);
    assert!(errors.contains("LOADING"), "nobody met the loading server");
}

async fn work_goes_on_without_the_data(wipe: fn(&Server)) {
    let fleet = Fleet::new().await;
    let worker = fleet.default_worker().start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    worker.reaches("start", 1).await;

    // The new jobs are there before the worker is back.
    worker.process.signal(Signal::Stop);
    wipe(&fleet.server);
    fleet.enqueue(1..20, Act::FailOnce).await;
    worker.process.signal(Signal::Cont);
    worker.reaches("done", 19).await;

    // Now the worker finds the server empty.
    wipe(&fleet.server);
    eventually("the queue is back", async || fleet.client.groups("step").await.is_ok()).await;
    fleet.server.reset_stats();
    sleep(Duration::from_secs(1)).await;
    let calls = ["xreadgroup", "evalsha"].map(|command| fleet.server.calls(command));
    assert!(calls.iter().sum::<u64>() < 50, "a hot loop: {calls:?}");

    fleet.enqueue(20..30, Act::FailOnce).await;
    worker.order("succeed");
    worker.reaches("done", 30).await;
    fleet.empties().await;
    assert_eq!(tally([&worker], "done"), once_each(0..30));
}

#[tokio::test]
async fn work_goes_on_after_an_empty_restart() {
    work_goes_on_without_the_data(Server::restart).await;
}

#[tokio::test]
async fn work_goes_on_after_flushall() {
    work_goes_on_without_the_data(|server| server.run(&["FLUSHALL"])).await;
}

#[tokio::test]
async fn a_success_during_a_short_outage_is_acknowledged_afterwards() {
    let fleet = Fleet::new().await;
    let proxy = Proxy::start(fleet.server.port());
    let worker = fleet.default_worker().url(proxy.url()).start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    worker.reaches("start", 1).await;
    proxy.refuse();
    proxy.cut();
    worker.order("succeed");
    worker.reaches("done", 1).await;
    worker.logs("in trouble").await;
    assert_eq!(fleet.counts().await, [0, 1, 0, 0]);

    proxy.accept();
    fleet.empties().await;
    assert_eq!(tally([&worker], "start"), once_each(0..1));
}

#[tokio::test]
async fn an_outage_brings_few_logs_and_few_connections() {
    let fleet = Fleet::new().await;
    let proxy = Proxy::start(fleet.server.port());
    let worker = fleet.worker().url(proxy.url()).start().await;
    let (lines, connections) = (worker.process.stderr().lines().count(), proxy.total_connections());
    fleet.server.kill();
    sleep(Duration::from_secs(3)).await;
    let attempts = proxy.total_connections() - connections;
    fleet.server.start_again();
    worker.logs("recovered").await;

    let log = worker.process.stderr();
    assert!(log.lines().count() - lines <= 4, "{log}");
    assert!((1..150).contains(&attempts), "{attempts}");
}

#[tokio::test]
async fn a_worker_that_cannot_acknowledge_stops_taking_jobs() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..30_000, Act::Succeed).await;
    fleet.server.run(&["ACL", "SETUSER", "default", "-xack"]);
    let worker = fleet.default_worker().spawn();
    eventually("outcomes pile up", async || fleet.counts().await[1] >= 16_000).await;
    sleep(Duration::from_secs(1)).await;
    let held = fleet.counts().await[1];
    assert!(held < 20_000, "{held}");

    fleet.server.run(&["ACL", "SETUSER", "default", "+xack"]);
    fleet.empties().await;
    assert!(tally([&worker], "start") == once_each(0..30_000));
}

#[tokio::test]
async fn a_huge_due_backlog_survives_a_restart_and_killed_workers() {
    const JOBS: u32 = 200_000;
    let fleet = Fleet::with_aof().await;
    let due = SystemTime::now();
    let jobs = (0..JOBS).map(|number| NewJob::new(Step(number, Act::Succeed)).at(due));
    fleet.client.enqueue_all(jobs).await.unwrap();

    let unpromoted = || fleet.server.query::<u32>(&["ZCARD", "rill:{step}:delayed"]);
    let mut workers = Vec::new();
    for redis_dies_too in [false, true, false] {
        let before = unpromoted();
        let worker = fleet.worker().spawn();
        eventually("promotion goes on", async || unpromoted() < before).await;
        if redis_dies_too {
            fleet.server.kill();
            fleet.server.start_again();
        }
        worker.process.kill();
        workers.push(worker);
        assert!(unpromoted() > 0, "promotion was over before the fault");
    }
    workers.push(fleet.worker().spawn());
    eventually_within("all are done", DEADLINE * 4, async || fleet.counts().await == [0; 4]).await;
    assert!(tally(&workers, "done").into_keys().eq(0..JOBS));
}
