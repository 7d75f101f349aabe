//! Every ending of a child wakes its parent.

use rillwork::{Client, Context, JobHandle, JobResult, JobState};

use super::fixtures::*;
use crate::support::{GROUP, Running, worker};

/// Says what has become of its two children.
async fn watch(number: u32, ctx: Context, _: Log) -> JobResult<String> {
    let mut call = ctx.call_all("children", leaves(2));
    if number == 1 {
        call = call.expires_at(std::time::SystemTime::UNIX_EPOCH);
    }
    let outcomes = call.outcomes().await?;
    Ok(format!(
        "{:?}",
        outcomes.into_iter().map(|it| it.map_err(|error| error.kind())).collect::<Vec<_>>()
    ))
}

/// A parent whose children wait in a queue with no worker.
async fn waiting_parent(shop: &Shop, number: u32) -> (Running, JobHandle<String>, Vec<JobHandle>) {
    shop.client.create_group(LEAVES, GROUP).await.unwrap();
    let running = Running::start(with_flows(worker(&shop.client), &shop.log, watch)).await;
    let flow = shop.client.enqueue(Flow(number)).await.unwrap();
    assert_eq!(becomes(&flow, JobState::Suspended).await.children_left(), Some(2));
    let children = children_of(&flow, "children").await;
    becomes(&children[1], JobState::Waiting).await;
    (running, flow, children)
}

async fn run_leaves(client: &Client, log: &Log) -> Running {
    Running::start(with_leaves(worker(client), log)).await
}

/// Has the slow check of the parent's children made now.
fn hurry_check(shop: &Shop, flow: &JobHandle<String>) {
    shop.server.run(&["ZADD", "rill:{flow}:workflows", "XX", "1", &flow.id().to_string()]);
}

#[tokio::test]
async fn a_child_that_is_cancelled() {
    let shop = Shop::open().await;
    let (_running, flow, children) = waiting_parent(&shop, 0).await;
    children[0].cancel().await.unwrap();
    assert_eq!(flow.status().await.unwrap().children_left(), Some(1));
    let _leaves = run_leaves(&shop.client, &shop.log).await;
    assert_eq!(result(&flow).await.unwrap(), "[Err(JobCancelled), Ok(2)]");
}

#[tokio::test]
async fn children_that_expire() {
    let shop = Shop::open().await;
    let (_running, flow, _) = waiting_parent(&shop, 1).await;
    let _leaves = run_leaves(&shop.client, &shop.log).await;
    assert_eq!(result(&flow).await.unwrap(), "[Err(JobExpired), Err(JobExpired)]");
}

#[tokio::test]
async fn children_whose_queue_is_deleted() {
    let shop = Shop::open().await;
    let (_running, flow, _) = waiting_parent(&shop, 0).await;
    shop.client.delete_queue(LEAVES).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "[Err(JobCancelled), Err(JobCancelled)]");
}

#[tokio::test]
async fn children_that_have_moved_to_another_queue_and_back() {
    let shop = Shop::open().await;
    let (_running, flow, _) = waiting_parent(&shop, 0).await;
    assert_eq!(shop.client.move_queue(LEAVES, "elsewhere").await.unwrap().jobs(), 2);
    hurry_check(&shop, &flow);
    testbed::eventually("the children are checked", async || {
        shop.server.query::<u64>(&["ZSCORE", "rill:{flow}:workflows", &flow.id().to_string()]) > 1
    })
    .await;
    assert_eq!(shop.client.move_queue("elsewhere", LEAVES).await.unwrap().jobs(), 2);
    let _leaves = run_leaves(&shop.client, &shop.log).await;
    assert_eq!(result(&flow).await.unwrap(), "[Ok(0), Ok(2)]");
}

#[tokio::test]
async fn a_parent_cancels_children_that_have_moved() {
    let shop = Shop::open().await;
    let (running, flow, children) = waiting_parent(&shop, 0).await;
    // Or it could take over the cancelling of the children, and `cancel` return before that is done.
    running.stop().await;
    shop.client.move_queue(LEAVES, "elsewhere").await.unwrap();
    assert_eq!(shop.client.move_queue(FLOWS, "other").await.unwrap().left(), 1);
    flow.cancel().await.unwrap();
    assert_eq!(
        (state(&children[0]).await, state(&children[1]).await),
        (JobState::Cancelled, JobState::Cancelled)
    );
    shop.becomes_idle().await;
}

#[tokio::test]
async fn children_that_redis_has_lost_are_found_to_have_failed() {
    let shop = Shop::open().await;
    let (_running, flow, _) = waiting_parent(&shop, 0).await;
    shop.server.run(&["XTRIM", "rill:{leaf}:stream", "MAXLEN", "0"]);
    shop.server.run(&["DEL", "rill:{leaf}:stream:places"]);
    // This one is left to come in its own time.
    assert_eq!(
        flow.result().timeout(2 * testbed::DEADLINE).await.unwrap(),
        "[Err(UnknownJob), Err(UnknownJob)]"
    );
    assert_eq!(shop.times("run"), 2);
}

#[tokio::test]
async fn reports_that_redis_has_lost_are_made_good_from_the_children_s_records() {
    let shop = Shop::open().await;
    let (_running, flow, children) = waiting_parent(&shop, 0).await;
    // As after a failover that has lost them, the reports count as having arrived.
    shop.server.run(&["HSET", "rill:{flow}:relayed", "rill:{leaf}:", "99999999999999-0"]);
    let _leaves = run_leaves(&shop.client, &shop.log).await;
    becomes(&children[1], JobState::Done).await;
    hurry_check(&shop, &flow);
    assert_eq!(result(&flow).await.unwrap(), "[Ok(0), Ok(2)]");
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_child_reports_only_from_its_queue_s_primary_group() {
    let shop = Shop::open().await;
    let (_running, flow, children) = waiting_parent(&shop, 0).await;
    let auditors = rillwork::Worker::new("auditors").client(shop.client.clone());
    let _auditors = Running::start(auditors.register(async |_: Leaf, _| Ok(99))).await;
    becomes(&children[1].in_group("auditors"), JobState::Done).await;
    assert_eq!(state(&flow).await, JobState::Suspended);
    shop.client.set_primary_group(LEAVES, "auditors").await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "[Ok(99), Ok(99)]");
}
