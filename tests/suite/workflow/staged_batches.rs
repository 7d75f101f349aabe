//! A batch as a follow-up.

use rillwork::{Client, Context, JobState};
use testbed::Cluster;

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{Running, Seen, Task, worker},
};

#[tokio::test]
async fn a_staged_batch_is_enqueued_once_by_the_attempt_that_completes() {
    let cluster = Cluster::start();
    let (client, log) = (Client::connect(cluster.url()).await.unwrap(), Seen::new());
    let flows = with_flows(with_leaves(worker(&client), &log), &log, async |number, ctx, _| {
        let jobs = leaves(number).chain((number > 0).then_some(Leaf(number, Act::Fail)));
        let callback =
            ctx.follow_up_all(jobs).then(rillwork::NewJob::new(Task(number)).track()).await?;
        if ctx.is_last_attempt() { Ok(callback.to_string()) } else { Err("not yet".into()) }
    });
    let told = log.clone();
    let _running = Running::start(flows.register(move |_: Task, ctx: Context| {
        let outcome = ctx.batch_outcome().unwrap();
        told.add(format!("{} of {} failed", outcome.failed(), outcome.total()));
        async { Ok(()) }
    }))
    .await;
    for number in [0, 1500] {
        let callback = result(&client.enqueue(Flow(number)).await.unwrap()).await.unwrap();
        becomes(&client.handle::<()>(&callback).unwrap(), JobState::Done).await;
    }
    assert_eq!((times(&log, "0 of 0 failed"), times(&log, "1 of 1501 failed")), (1, 1));
    assert_eq!(log.len(), 6 + 1501 + 2);
    assert!(
        cluster.nodes().iter().flat_map(testbed::Server::keys).all(|key| !key.contains(":batch:"))
    );
}

#[tokio::test]
async fn one_that_is_too_large_or_in_format_1_is_refused() {
    for (is_old, cause) in [(false, "10000 jobs"), (true, "rillwork queues upgrade flow")] {
        let shop = Shop::open().await;
        if is_old {
            begin_in_format_1(&shop.server, FLOWS);
        }
        let _running = Running::start(shop.worker(async |count, ctx, _| {
            Ok(ctx.follow_up_all(leaves(count)).then(Undo(0)).await?.to_string())
        }))
        .await;
        let error =
            death(&shop.client.enqueue(Flow(if is_old { 1 } else { u32::MAX })).await.unwrap())
                .await;
        assert!(error.contains(cause), "{error}");
    }
}
