//! Rows on their way: a child, a child's report, a staged batch, and a job that moves.

use rillwork::{JobState, NewJob};

use super::{
    jobs::{FLOWS, PARTS, part},
    stage::{Stage, child},
};
use crate::compose::fixtures::becomes;

const RETIRED: &str = "retired";
const DELETED: &str = "deleted";

pub(super) async fn build(stage: &Stage<'_>) {
    let (server, client) = (stage.server, &stage.client);
    let callback = NewJob::json(DELETED, DELETED, "null").unwrap();
    client.enqueue_all([part("member")]).then(callback).await.unwrap();
    client.delete_queue(DELETED).await.unwrap();
    let doomed = stage.doomed(|worker| worker).await;
    stage.has_key(DELETED, "relayed:briefly").await;

    let parent = stage.flow("listening").await;
    let listening = child(&parent, "child", 0).await;
    stage.has_relayed(FLOWS).await;
    becomes(&listening, JobState::Suspended).await;

    // A key of the wrong type makes the next rows stay in the outbox.
    let (of_parts, of_flows) = (stage.key(PARTS, "relayed"), stage.key(FLOWS, "relayed"));
    server.run(&["RENAME", &of_parts, "aside"]);
    server.run(&["MSET", &of_parts, "in the way", &of_flows, "in the way"]);
    becomes(&stage.flow("staging").await, JobState::Done).await;
    becomes(&stage.flow("unsent").await, JobState::Suspended).await;
    listening.signal("go", ()).await.unwrap();
    becomes(&listening, JobState::Done).await;
    doomed.kill();

    stage.add("moved", NewJob::json(RETIRED, PARTS, r#""moved""#).unwrap()).await;
    client.move_queue(RETIRED, PARTS).await.unwrap_err();
    server.run(&["RENAME", "aside", &of_parts]);
    server.run(&["DEL", &of_flows]);
}

pub(super) async fn read(stage: &Stage<'_>) {
    for name in ["listening", "unsent"] {
        assert_eq!(stage.waits(name).await, "child");
    }
    assert_eq!(stage.client.move_queue(RETIRED, PARTS).await.unwrap().left(), 0);

    let running = stage.resume(stage.worker(), 0).await;
    assert_eq!(stage.output("listening").await, "Before: listening Before");
    assert_eq!(stage.output("unsent").await, "Before: unsent After");
    stage.finish(running, &["staged a", "staged b", "callback", "unsent", "moved"]).await;
}
