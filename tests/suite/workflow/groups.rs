//! Workflows whose group is deleted, or is no longer the primary one.

use rillwork::{Context, JobResult, JobState, Worker};
use testbed::eventually;

use super::fixtures::*;
use crate::support::{GROUP, Running, counts, drain};

async fn armed(number: u32, ctx: Context, _: Log) -> JobResult<String> {
    ctx.progress(1).await?;
    ctx.on_abort("undo", Undo(number)).await?;
    ctx.signal("go").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_compensates_every_job_though_signals_wake_some_meanwhile() {
    const JOBS: u32 = 1500;
    for deletes_queue in [false, true] {
        let shop = Shop::open().await;
        let flows = shop.client.enqueue_all((0..JOBS).map(Flow)).await.unwrap();
        drain(shop.worker(armed)).await;
        let signals = flows.into_iter().map(async |flow| drop(flow.signal("go", "").await));
        let signalling = tokio::spawn(async {
            for signal in signals {
                signal.await;
            }
        });
        let deleted = if deletes_queue {
            shop.client.delete_queue(FLOWS).await
        } else {
            shop.client.delete_group(FLOWS, GROUP).await
        };
        deleted.unwrap();
        signalling.await.unwrap();
        assert_eq!(counts(&shop.client, "undo", GROUP).await, [JOBS.into(), 0, 0, 0]);
        assert_eq!(lasting_keys(&shop.server), [""; 0]);
    }
}

#[tokio::test]
async fn deleting_a_queue_compensates_a_job_that_waits_in_a_former_primary_group() {
    let shop = Shop::open().await;
    shop.client.enqueue(Flow(0)).await.unwrap();
    drain(shop.worker(armed)).await;
    shop.client.create_group(FLOWS, "heir").await.unwrap();
    shop.client.set_primary_group(FLOWS, "heir").await.unwrap();
    shop.client.delete_queue(FLOWS).await.unwrap();
    assert_eq!(counts(&shop.client, "undo", GROUP).await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn a_child_that_waits_reports_from_its_own_group_whenever_the_new_primary_s_copy_dies() {
    for dies_first in [true, false] {
        let shop = Shop::open().await;
        for group in [GROUP, "heir"] {
            shop.client.create_group(LEAVES, group).await.unwrap();
        }
        let calling = async |_, ctx: Context, _| {
            Ok(ctx.call("child", Leaf(4, Act::Listen)).await?.to_string())
        };
        let _running = Running::start(shop.worker(calling)).await;
        let flow = shop.client.enqueue(Flow(0)).await.unwrap();
        becomes(&flow, JobState::Suspended).await;
        let child = children_of(&flow, "child").await.remove(0);
        waits_for(&child, r#"signal "go""#).await;
        let heir =
            || drain(with_leaves(Worker::new("heir").client(shop.client.clone()), &shop.log));
        if dies_first {
            heir().await;
        }
        shop.client.set_primary_group(LEAVES, "heir").await.unwrap();
        heir().await;
        eventually("the copy is dead", async || state(&child).await == JobState::Dead).await;

        child.signal("go", ()).await.unwrap();
        assert_eq!(result(&flow).await.unwrap(), "8");
    }
}
