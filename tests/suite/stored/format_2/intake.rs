//! What keeps a job from being enqueued twice: an idempotency key, and the marks of a SQL outbox's relay.

use rillwork::{
    JobHandle, NewJob,
    outbox::{Courier, Parcel, Report, Stamp},
};

use super::{
    jobs::{PARTS, part},
    stage::Stage,
};
use crate::stored::jobs::AGES;

const SOURCE: u128 = 0x0123_4567_89ab_cdef_0123_4567_89ab_cdef;

/// The second job is a duplicate of the first.
async fn enqueue_once(stage: &Stage<'_>) -> Vec<JobHandle> {
    let jobs = ["once", "twice"].map(|name| NewJob::new(part(name)).unique("once"));
    stage.client.enqueue_all(jobs).once("key", b"request", AGES).await.unwrap()
}

async fn deliver(stage: &Stage<'_>, number: u64, parcel: Parcel) {
    let mut courier = Courier::new(&stage.client, PARTS).unwrap();
    let shard = courier.route(std::slice::from_ref(&parcel)).await.unwrap().remove(0).unwrap();
    assert_eq!(courier.deliver(&[(Stamp::new(SOURCE, number, shard), parcel)]).await.taken(), 1);
}

fn pack(stage: &Stage<'_>, name: &str) -> Parcel {
    Parcel::pack(&stage.client, part(name)).unwrap()
}

pub(super) async fn build(stage: &Stage<'_>) {
    stage.keep("once", enqueue_once(stage).await[0].to_string().as_bytes());
    deliver(stage, 7, pack(stage, "relayed")).await;
    stage.keep("row", &pack(stage, "still in its table").to_bytes());
    let report = Report::new("orders", 1, None, 2).with_trouble("no room");
    report.publish(&stage.client).await.unwrap();
}

pub(super) async fn read(stage: &Stage<'_>) {
    let (again, id) = (enqueue_once(stage).await, stage.handle("once").id());
    let again: Vec<_> = again.iter().map(|job| (job.id(), job.is_duplicate())).collect();
    assert_eq!(again, [(id, false), (id, true)]);
    let report = stage.client.outboxes().await.unwrap().remove(0);
    assert_eq!((report.name(), report.unsent(), report.set_aside()), ("orders", 1, 2));
    assert_eq!(report.trouble(), Some("no room"));

    deliver(stage, 7, pack(stage, "skipped")).await;
    deliver(stage, 8, Parcel::from_bytes(stage.kept("row")).unwrap()).await;
    let running = stage.resume(stage.worker(), 0).await;
    stage.finish(running, &["once", "relayed", "still in its table"]).await;
}
