//! A deposed primary goes on for a while, and what only it has done does not reach its successor.

use rillwork::{Client, Context, JobResult, JobState, Winner};
use testbed::{Fault, FaultHandle, Proxy, Sentinel, Server, eventually};

use super::fixtures::*;
use crate::support::{Running, worker};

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

    async fn start_worker(&self) -> Running {
        let url = format!("redis+sentinel://127.0.0.1:{}/shop", self.sentinel().port());
        let (client, log) = (Client::connect(url).await.unwrap(), &self.old.log);
        Running::start(with_flows(with_leaves(worker(&client), log), log, race_with_child)).await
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
        self.sentinel().run(&["SENTINEL", "REMOVE", "shop"]);
        self.name_primary(self.new.server.port());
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
