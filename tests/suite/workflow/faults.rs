//! Workflows through lost requests, lost replies and dead workers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use rillwork::{Client, Context, JobResult, JobState, SignalOutcome};
use testbed::{Fault, Proxy, Server};

use super::fixtures::*;
use crate::{
    compose::fixtures::{cut_off, proxied},
    support::{GROUP, Running, Seen, counts, worker},
};

/// It ends dead, so that its compensation goes.
async fn order(_: u32, ctx: Context, log: Log) -> JobResult<String> {
    ctx.on_abort("release", Undo(1)).await?;
    step(&ctx, &log, "reserve").await?;
    let paid =
        ctx.signal::<u32>("paid").await? + ctx.signal("paid").timeout(SOON).await?.unwrap_or(0);
    ctx.spawn("audit", Undo(2)).await?;
    let parcels = ctx.call_all("ship", leaves(3)).await?;
    ctx.race("race", ctx.call("slow", Leaf(7, Act::Listen)).delay(HOUR), ctx.sleep("limit", SOON))
        .await?;
    Err(rillwork::JobError::permanent(format!("{paid} {parcels:?}")))
}

/// Gives how many script calls it took, if no fault was planned.
async fn run_with(server: &Server, number: usize, fault: Option<Fault>) -> usize {
    let (proxy, log, calls) =
        (Proxy::start(server.port()), Seen::new(), Arc::new(AtomicUsize::new(0)));
    let connect = |url| {
        Client::builder()
            .url(url)
            .prefix(format!("{fault:?}{number}").replace(['(', ')'], ""))
            .connect()
    };
    let (client, direct) =
        (connect(proxy.url()).await.unwrap(), connect(server.url()).await.unwrap());
    let running = Running::start(with_flows(with_leaves(worker(&client), &log), &log, order)).await;
    let counted = Arc::clone(&calls);
    proxy.fail_on(fault.unwrap_or(Fault::DropReply), move |request| {
        request.is("EVALSHA") && counted.fetch_add(1, Relaxed) == number && fault.is_some()
    });
    let (flow, label) = (direct.enqueue(Flow(0)).await.unwrap(), format!("{fault:?} at {number}"));
    let signalled =
        client.handle::<()>(&flow.to_string()).unwrap().signal("paid", 5).await.unwrap();
    assert_eq!(
        (signalled, &*death(&flow).await),
        (SignalOutcome::Stored, "5 [0, 2, 4]"),
        "{label}"
    );
    logs(&log, "undo 1").await;
    logs(&log, "undo 2").await;
    let calls = calls.load(Relaxed);
    running.stop().await;
    let mut done = log.sorted();
    done.retain(|line| line != "run");
    assert_eq!(done, ["leaf 0", "leaf 1", "leaf 2", "reserve", "undo 1", "undo 2"], "{label}");
    for queue in [LEAVES, "undo"] {
        assert_eq!(counts(&direct, queue, GROUP).await, [0; 4], "{label}");
    }
    calls
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_happens_once_whichever_request_or_reply_is_lost() {
    let server = Server::start();
    // The first run loads the scripts.
    run_with(&server, 0, None).await;
    let calls = run_with(&server, 1, None).await;
    assert!(calls > 30, "{calls}");
    let plans = (0..calls)
        .flat_map(|number| [Fault::DropRequest, Fault::DropReply].map(|fault| (number, fault)));
    stream::iter(plans)
        .for_each_concurrent(8, async |(number, fault)| {
            Box::pin(run_with(&server, number, Some(fault))).await;
        })
        .await;
    assert_eq!(lasting_keys(&server), [""; 0]);
}

#[tokio::test]
async fn a_takeover_finds_what_the_dead_worker_had_stored_and_starts_nothing_twice() {
    let shop = Shop::open().await;
    let (proxy, doomed) = proxied(&shop.server).await;
    let handler = async |_, ctx: Context, log: Log| {
        ctx.on_abort("release", Undo(1)).await?;
        ctx.spawn("audit", Undo(2)).await?;
        let stuck = ctx.step("stuck", async {
            if times(&log, "run") == 1 {
                std::future::pending::<()>().await;
            }
            Ok(())
        });
        let (parcels, stuck) = tokio::join!(ctx.call_all("ship", leaves(3)), stuck);
        stuck
            .and(parcels)
            .and_then(|parcels| Err(rillwork::JobError::permanent(format!("{parcels:?}"))))
    };
    let first =
        with_flows(worker(&doomed), &shop.log, handler).lease(SHORT_LEASE).shutdown_timeout(SOON);
    let _first = Running::start(first).await;
    let _leaves = Running::start(with_leaves(worker(&shop.client), &shop.log)).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    logs(&shop.log, "leaf 2").await;
    cut_off(&proxy);
    let _second =
        Running::start(with_flows(worker(&shop.client), &shop.log, handler).lease(SHORT_LEASE))
            .await;
    assert_eq!(death(&flow).await, "[0, 2, 4]");
    logs(&shop.log, "undo 1").await;
    assert_eq!(["leaf 0", "leaf 2", "undo 1", "undo 2"].map(|line| shop.times(line)), [1; 4]);
}

#[tokio::test]
async fn an_outage_fails_the_attempt_and_is_not_taken_for_the_wait_s_own_result() {
    let shop = Shop::open().await;
    let proxy = Proxy::start(shop.server.port());
    let hasty = Client::builder().url(proxy.url()).timeout(10 * SOON).connect().await.unwrap();
    let flows = with_flows(worker(&hasty), &shop.log, async |_, ctx, log| {
        logs(&log, "outage").await;
        Ok(ctx.signal("go").await.unwrap_or_else(|error| error.to_string()))
    });
    let ended = shop.log.clone();
    let _running = Running::start(flows.middleware(move |ctx: Context, next: rillwork::Next| {
        struct Ends(Log);
        impl Drop for Ends {
            fn drop(&mut self) {
                self.0.add("ended".into());
            }
        }
        let ends = Ends(ended.clone());
        async move {
            let _held = (ends, ctx);
            next.run().await
        }
    }))
    .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    logs(&shop.log, "run").await;
    cut_off(&proxy);
    shop.log.add("outage".into());
    logs(&shop.log, "ended").await;
    proxy.accept();
    assert_eq!(becomes(&flow, JobState::Suspended).await.history().len(), 1);
}

#[tokio::test]
async fn a_suspended_job_outlasts_a_restart_of_redis_and_of_every_worker() {
    let server = Server::builder().arg("--appendonly", "yes").start();
    let (client, log) = (Client::connect(server.url()).await.unwrap(), Seen::new());
    let start = || Running::start(with_flows(with_leaves(worker(&client), &log), &log, order));
    let (running, flow) = (start().await, client.enqueue(Flow(0)).await.unwrap());
    becomes(&flow, JobState::Suspended).await;
    running.stop().await;
    server.restart();
    flow.signal("paid", 5).await.unwrap();
    let _running = start().await;
    assert_eq!((&*death(&flow).await, times(&log, "reserve")), ("5 [0, 2, 4]", 1));
}
