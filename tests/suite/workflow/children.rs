//! Calling and spawning children.

use std::time::{Duration, SystemTime};

use rillwork::{Context, ErrorKind, Job, JobError, JobResult, JobState, NewJob, Priority};
use serde::{Deserialize, Serialize};
use testbed::Cluster;

use super::fixtures::*;
use crate::support::{GROUP, Running, Seen, worker};

#[tokio::test]
async fn calls_give_their_outputs_in_the_order_given_and_each_child_runs_once() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let one: u32 = ctx.call("one", Leaf(1000, Act::Succeed)).await?;
        let none = ctx.call_all("none", leaves(0)).await?;
        let many = ctx.call_all("many", leaves(600)).await?;
        ctx.call("plain", NewJob::new(Undo(1))).await?;
        Ok(format!("{one} {none:?} {}", many.into_iter().eq((0..600).map(|number| 2 * number))))
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "2000 [] true");
    // A fan-out costs one resume.
    assert_eq!((shop.times("run"), shop.log.len()), (4, 4 + 602));
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_child_takes_its_options_from_the_call_and_knows_its_parent() {
    let shop = Shop::open().await;
    let seen = Seen::new();
    let flows = with_flows(worker(&shop.client), &shop.log, async |_, ctx, _| {
        ctx.sleep("first", 4 * SOON).await?;
        let call =
            ctx.call_all("children", leaves(2)).priority(Priority::High).key("k").header("h", "v");
        Ok(format!("{:?}", call.delay(SOON).await?))
    });
    let saw = seen.clone();
    let _running = Running::start(flows.register(move |_: Leaf, ctx: Context| {
        let (parent, options) =
            (ctx.parent().unwrap(), (ctx.priority(), ctx.key(), ctx.header("h")));
        saw.add((parent.to_string(), format!("{options:?}"), ctx.enqueued_at()));
        async { Ok(1) }
    }))
    .await;
    let (before, flow) = (SystemTime::now(), shop.client.enqueue(Flow(0)).await.unwrap());
    assert_eq!(result(&flow).await.unwrap(), "[1, 1]");
    for (parent, options, enqueued_at) in seen.in_order() {
        assert_eq!((parent, &*options), (flow.to_string(), r#"(High, Some("k"), Some("v"))"#));
        assert!(enqueued_at > before + 3 * SOON);
    }
}

#[tokio::test]
async fn the_first_failure_kills_the_parent_which_cancels_the_other_children() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let jobs =
            [NewJob::new(Leaf(0, Act::Hang)), NewJob::new(Leaf(1, Act::Fail)).delay(4 * SOON), {
                NewJob::new(Leaf(2, Act::Succeed)).delay(HOUR)
            }];
        ctx.call_all("ship", jobs).await.map(|_| String::new())
    })
    .await;
    let error = death(&flow).await;
    assert!(error.starts_with(r#"call "ship", child 2 of 3: job "#), "{error}");
    assert!(error.ends_with("died (permanent): out of stock"), "{error}");
    let children = children_of(&flow, "ship").await;
    becomes(&children[0], JobState::Cancelled).await;
    becomes(&children[2], JobState::Cancelled).await;
    assert_eq!((shop.times("leaf 0 stopped"), shop.times("run")), (1, 2));
    assert_eq!(shop.dead(LEAVES).list().await.unwrap()[0].parent().unwrap().id(), flow.id());
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_parent_can_handle_a_failure_and_sees_the_same_at_every_resume() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let error = ctx.call("card", Leaf(1, Act::FailAtFirst)).await.unwrap_err();
        let kinds = (error.kind(), error.downcast_ref::<rillwork::Error>().unwrap().kind());
        Ok(format!("{kinds:?} {}", ctx.call("invoice", Leaf(2, Act::Succeed)).await?))
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "(Permanent, JobDied) 4");
    assert_eq!(shop.times("leaf 1"), 1);
}

#[tokio::test]
async fn a_spawned_child_is_enqueued_once_and_outlives_its_parent() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, log| {
        let child = ctx.spawn("audit", Leaf(4, Act::Listen)).await?;
        log.add(child.to_string());
        ctx.sleep("nap", SOON).await?;
        Err(JobError::retry_after(Duration::ZERO, "no luck"))
    })
    .await;
    death(&flow).await;
    let child =
        shop.log.in_order().iter().find_map(|it| shop.client.handle::<u32>(it).ok()).unwrap();
    assert_eq!(shop.times(&child.to_string()), 4);
    becomes(&child, JobState::Suspended).await;
    child.signal("go", ()).await.unwrap();
    assert_eq!((result(&child).await.unwrap(), shop.times("leaf 4")), (8, 1));
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "tree", output = u32, shards = 5)]
struct Tree {
    depth: u32,
    width: u32,
}

/// Counts the jobs of the tree.
async fn tree(Tree { depth, width }: Tree, ctx: Context) -> JobResult<u32> {
    let branches =
        (0..if depth == 0 { 0 } else { width }).map(|_| Tree { depth: depth - 1, width });
    Ok(1 + ctx.call_all("branches", branches).await?.iter().sum::<u32>())
}

#[tokio::test(flavor = "multi_thread")]
async fn workflows_nest_across_the_shards_of_a_cluster() {
    let cluster = Cluster::start();
    let client = rillwork::Client::connect(cluster.url()).await.unwrap();
    // First, since jobs that are staged while their client has an enqueue in flight stay with its shard.
    let root = client.enqueue(Tree { depth: 3, width: 6 }).await.unwrap();
    let _running = Running::start(worker(&client).concurrency(2).register(tree)).await;
    assert_eq!(result(&root).await.unwrap(), 1 + 6 + 36 + 216);
    let shards: std::collections::BTreeSet<_> =
        children_of(&root, "branches").await.iter().map(rillwork::JobHandle::shard).collect();
    assert!(shards.len() > 1, "{shards:?}");
    assert_eq!(cluster.nodes().iter().flat_map(lasting_keys).collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn nesting_has_a_limit() {
    let shop = Shop::open().await;
    let _running = Running::start(worker(&shop.client).register(tree)).await;
    let fits = shop.client.enqueue(Tree { depth: 99, width: 1 }).await.unwrap();
    assert_eq!(result(&fits).await.unwrap(), 100);
    let too_deep = shop.client.enqueue(Tree { depth: 101, width: 1 }).await.unwrap();
    assert_fails(result(&too_deep).await, ErrorKind::JobDied, "branches");
    let letters = shop.client.dead_letters("tree", GROUP).list().limit(1000).await.unwrap();
    assert_eq!(
        letters.iter().filter(|letter| letter.error().contains("nested 100 deep")).count().min(1),
        1
    );
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "unit", output = u64)]
struct Unit(u64);

#[tokio::test(flavor = "multi_thread")]
async fn a_fan_out_of_a_hundred_thousand_costs_one_resume() {
    let shop = Shop::open().await;
    let worker = shop.worker(async |_, ctx, _| {
        Ok(ctx.call_all("all", (1..=100_000).map(Unit)).await?.iter().sum::<u64>().to_string())
    });
    let _running =
        Running::start(worker.concurrency(200).register(async |Unit(number), _| Ok(number))).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    assert_eq!(flow.result().timeout(10 * testbed::DEADLINE).await.unwrap(), "5000050000");
    assert_eq!(shop.times("run"), 2);
}
