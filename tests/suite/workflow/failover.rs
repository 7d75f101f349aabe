//! A deposed primary goes on for a while, and what only it has done does not reach its successor.

use rillwork::{Client, Context, JobHandle, JobResult, JobState, Winner};
use testbed::{Fault, FaultHandle, Proxy, Sentinel, Server, eventually};

use super::fixtures::*;
use crate::support::{GROUP, Running, worker};

/// Two servers, and a sentinel that names the one that the test says. The old one is behind a proxy.
struct Succession {
    old: Shop,
    new: Shop,
    proxy: Proxy,
    sentinels: Sentinel,
}

impl Succession {
    async fn start() -> Self {
        let old = Shop::open().await;
        let (proxy, sentinels) = (Proxy::start(old.server.port()), Sentinel::start());
        let this = Self { old, new: Shop::open().await, proxy, sentinels };
        this.name_primary(this.proxy.port());
        this
    }

    fn sentinel(&self) -> &Server {
        &self.sentinels.sentinels()[0]
    }

    fn name_primary(&self, port: u16) {
        self.sentinel().run(&["SENTINEL", "MONITOR", "shop", "127.0.0.1", &port.to_string(), "9"]);
    }

    async fn connect(&self) -> Client {
        let url = format!("redis+sentinel://127.0.0.1:{}/shop", self.sentinel().port());
        Client::connect(url).await.unwrap()
    }

    async fn start_worker(&self) -> Running {
        let (client, log) = (self.connect().await, &self.old.log);
        Running::start(with_flows(with_leaves(worker(&client), log), log, race_with_child)).await
    }

    fn fail_over(&self) {
        self.sentinel().run(&["SENTINEL", "REMOVE", "shop"]);
        self.name_primary(self.new.server.port());
    }

    /// The new server gets all that the old one has now, and no more.
    fn split(&self) {
        let (old, new) = (&self.old.server, &self.new.server);
        new.run(&["REPLICAOF", "127.0.0.1", &old.port().to_string()]);
        new.wait_until_synced_with(old);
        new.run(&["REPLICAOF", "NO", "ONE"]);
    }

    /// Lets the old server answer once the worker has gone over to the new one.
    async fn fail_over_during(&self, held: &FaultHandle) {
        eventually("the request is held", async || held.fired()).await;
        self.fail_over();
        let leaf = self.new.client.enqueue(Leaf(1, Act::Succeed)).track().await.unwrap();
        becomes(&leaf, JobState::Done).await;
        held.release();
    }
}

async fn race_with_child(_: u32, ctx: Context, _: Log) -> JobResult<String> {
    let child = ctx.call("child", Leaf(7, Act::Listen));
    Ok(match ctx.race("race", child, ctx.signal::<()>("stop")).await? {
        Winner::First(output) => output.to_string(),
        Winner::Second(()) => "stopped".to_owned(),
    })
}

/// On the old primary alone the child loses its race, and is cancelled.
async fn child_lives_on_though_a_failover_meets(is_chosen: fn(&[&[u8]]) -> bool) {
    let servers = Succession::start().await;
    let running = servers.start_worker().await;
    let flow = servers.old.client.enqueue(Flow(0)).await.unwrap();
    becomes(&flow, JobState::Suspended).await;
    let child = children_of(&flow, "child").await.remove(0);
    becomes(&child, JobState::Suspended).await;
    servers.split();

    let held = servers.proxy.fail_on(Fault::Hold, move |request| {
        request.is("EVALSHA") && request.args().get(3..).is_some_and(is_chosen)
    });
    flow.signal("stop", ()).await.unwrap();
    servers.fail_over_during(&held).await;

    // Another workflow takes the same ways, so by its end the held answer has had its effect.
    let client = &servers.new.client;
    let other = client.enqueue(Flow(1)).await.unwrap();
    becomes(&other, JobState::Suspended).await;
    other.signal("stop", ()).await.unwrap();
    becomes(&children_of(&other, "child").await[0], JobState::Cancelled).await;

    client.handle::<u32>(&child.to_string()).unwrap().signal("go", ()).await.unwrap();
    let flow = client.handle::<String>(&flow.to_string()).unwrap();
    assert_eq!(result(&flow).await.unwrap(), "14");
    running.stop().await;
}

#[tokio::test]
async fn a_child_is_not_cancelled_for_a_race_that_it_lost_only_on_a_deposed_primary() {
    child_lives_on_though_a_failover_meets(|args| matches!(args, [b"rill:{flow}:", b"0" | b"1"]))
        .await;
}

#[tokio::test]
async fn a_parent_is_not_told_of_an_ending_that_only_a_deposed_primary_has() {
    child_lives_on_though_a_failover_meets(|args| {
        matches!(args, [b"rill:{leaf}:", b"rill:{flow}:", _])
    })
    .await;
}

#[tokio::test]
async fn a_signal_that_is_lost_after_it_was_read_is_waited_for_again() {
    let (shop, running, flow) = Shop::running(async |_, ctx: Context, log: Log| {
        let paid: u32 = ctx.signal("paid").await?;
        log.add("paid".to_owned());
        logs(&log, "lost").await;
        Ok(ctx.call("child", Leaf(paid, Act::Succeed)).await?.to_string())
    })
    .await;
    waits_for(&flow, r#"signal "paid""#).await;
    flow.signal("paid", 1).await.unwrap();
    logs(&shop.log, "paid").await;

    // This leaves the server as a successor would be that has the delivery, but never got the signal.
    let key = |part| format!("rill:{{flow}}:{part}:{}", flow.id());
    assert_eq!(shop.server.query::<u32>(&["DEL", &key("mail")]), 1);
    assert_eq!(shop.server.query::<u32>(&["HDEL", &key("workflow"), "signalled", "unread"]), 2);
    shop.log.add("lost".to_owned());

    waits_for(&flow, r#"signal "paid""#).await;
    flow.signal("paid", 2).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "4");
    assert_eq!(shop.times("leaf 1"), 0);
    running.stop().await;
}

/// Its second run finds the work done, and so never looks at its journal.
async fn arm_and_wait(_: u32, ctx: Context, log: Log) -> JobResult<String> {
    if times(&log, "reserve") == 0 {
        ctx.on_abort("refund", Undo(1)).await?;
        step(&ctx, &log, "reserve").await?;
        log.add("stored".to_owned());
        logs(&log, "split").await;
        ctx.signal::<()>("paid").await?;
    }
    Ok(String::new())
}

/// Only the old primary hears how the first attempt has ended. So the new one has the job pending for the worker, with a
/// journal that its header does not mention. Gives the job as it is there.
async fn lose_a_first_outcome(servers: &Succession) -> (Running, JobHandle<String>) {
    let (client, log) = (servers.connect().await, &servers.old.log);
    let worker = with_leaves(worker(&client).lease(4 * SHORT_LEASE), log);
    let running = Running::start(with_flows(worker, log, arm_and_wait)).await;
    let flow = servers.old.client.enqueue(Flow(0)).await.unwrap();
    logs(log, "stored").await;
    servers.split();
    log.add("split".to_owned());
    becomes(&flow, JobState::Suspended).await;
    (running, servers.new.client.handle(&flow.to_string()).unwrap())
}

#[tokio::test]
async fn a_workflow_whose_first_outcome_is_lost_is_compensated_when_it_is_cancelled() {
    let servers = Succession::start().await;
    let (running, flow) = lose_a_first_outcome(&servers).await;
    // The worker has to hand the job back unstarted.
    servers.new.client.pause(FLOWS, GROUP).await.unwrap();
    servers.fail_over();
    becomes(&flow, JobState::Waiting).await;

    flow.cancel().await.unwrap();
    logs(&servers.old.log, "undo 1").await;
    servers.new.becomes_idle().await;
    running.stop().await;
}

#[tokio::test]
async fn a_workflow_whose_first_outcome_is_lost_leaves_no_keys_when_it_succeeds_at_once() {
    let servers = Succession::start().await;
    let (running, _) = lose_a_first_outcome(&servers).await;
    servers.fail_over();
    servers.new.becomes_idle().await;
    assert_eq!(["run", "undo 1"].map(|line| servers.old.times(line)), [2, 0]);
    running.stop().await;
}

#[tokio::test]
async fn a_job_that_was_cancelled_before_the_successor_delivered_it_begins_no_workflow() {
    let shop = Shop::open().await;
    let worker = shop.worker(async |_, ctx: Context, log: Log| {
        logs(&log, "cancelled").await;
        ctx.on_abort("refund", Undo(1)).await?;
        step(&ctx, &log, "reserve").await?;
        ctx.signal("paid").await
    });
    let running = Running::start(worker.concurrency(1).lease(HOUR)).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    logs(&shop.log, "run").await;

    // A successor that never got the delivery takes the cancel, and then makes the same delivery to the same worker.
    let (stream, server) = ("rill:{flow}:stream", &shop.server);
    let pending: Vec<(String, String, u64, u64)> =
        server.query(&["XPENDING", stream, GROUP, "-", "+", "1"]);
    let (entry, consumer, ..) = &pending[0];
    let unread = "redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], 0) redis.call('XACK', KEYS[1], ARGV[1], ARGV[2])";
    shop.client.pause(FLOWS, GROUP).await.unwrap();
    server.run(&["EVAL", unread, "1", stream, GROUP, entry]);
    flow.cancel().await.unwrap();
    server.run(&["XREADGROUP", "GROUP", GROUP, consumer, "STREAMS", stream, ">"]);
    shop.log.add("cancelled".to_owned());

    eventually("the attempt has ended", async || {
        shop.client.stats(FLOWS, GROUP).await.unwrap().running() == 0
    })
    .await;
    assert_eq!(lasting_keys(server), [""; 0]);
    assert_eq!((state(&flow).await, shop.times("reserve")), (JobState::Cancelled, 0));
    running.stop().await;
}

#[tokio::test]
async fn a_cancel_ends_a_workflow_that_the_header_does_not_mention() {
    let (shop, running, flow) = Shop::running(arm_and_wait).await;
    shop.log.add("split".to_owned());
    becomes(&flow, JobState::Suspended).await;
    let unmark = "local job = redis.call('HGET', KEYS[1], ARGV[1]) \
                  redis.call('HSET', KEYS[1], ARGV[1], job:sub(1, 3) .. string.char(job:byte(4) - 32) .. job:sub(5))";
    let jobs = format!("rill:{{flow}}:group:{GROUP}:suspended:jobs");
    shop.server.run(&["EVAL", unmark, "1", &jobs, &flow.id().to_string()]);

    flow.cancel().await.unwrap();
    logs(&shop.log, "undo 1").await;
    shop.becomes_idle().await;
    running.stop().await;
}
