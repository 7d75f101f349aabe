//! An upgrade and a rewind whose callers have died half-way.

use std::time::UNIX_EPOCH;

use rillwork::JobState;
use testbed::{Fault, Proxy, eventually};

use super::{
    jobs::{PARTS, part},
    stage::Stage,
};
use crate::{
    stored::jobs::AGES,
    support::{GROUP, QUEUE, Seen, Task, drain, worker},
};

const IN_BRACES: &str = "{order 1}";
/// One more than a step of a rewind covers.
const REWOUND: u32 = 301;

pub(super) async fn build(stage: &Stage<'_>) {
    begin_upgrade(stage).await;
    begin_rewind(stage).await;
}

pub(super) async fn read(stage: &Stage<'_>) {
    finish_upgrade(stage).await;
    finish_rewind(stage).await;
}

async fn begin_upgrade(stage: &Stage<'_>) {
    let (server, stream) = (stage.server, stage.key(PARTS, "stream"));
    server.run(&["HSET", &stage.key(PARTS, "meta"), "format", "1"]);
    stage.client.create_group(PARTS, GROUP).await.unwrap();
    stage.part("held", |job| job.unique(IN_BRACES)).await;
    server.run(&["XREADGROUP", "GROUP", GROUP, "silent", "STREAMS", &stream, ">"]);

    // Its last step scans for the keys to rename.
    server.run(&["ACL", "SETUSER", "default", "-scan"]);
    stage.client.upgrade_queue(PARTS).await.unwrap_err();
    server.run(&["ACL", "SETUSER", "default", "+scan"]);
}

async fn finish_upgrade(stage: &Stage<'_>) {
    let client = &stage.client;
    let holder = async || client.enqueue(part("again")).unique(IN_BRACES).await.unwrap().id();
    assert_eq!(stage.state("held").await, JobState::Running);
    assert_eq!(holder().await, stage.handle("held").id());
    assert!(client.upgrade_queue(PARTS).await.unwrap());
    assert_eq!(holder().await, stage.handle("held").id());

    let running = stage.resume(stage.worker(), 0).await;
    stage.finish(running, &["held"]).await;
}

fn is_rewinding(stage: &Stage<'_>) -> bool {
    stage.server.query(&["HEXISTS", &stage.key(QUEUE, "group:workers:state"), "rewinding"])
}

async fn begin_rewind(stage: &Stage<'_>) {
    stage.client.set_retention(QUEUE, AGES).await.unwrap();
    stage.client.enqueue_all((0..REWOUND).map(Task)).await.unwrap();
    drain(worker(&stage.client).register(Seen::new())).await;

    // Each caller gets one request further than the last.
    for request in (1..).take_while(|_| !is_rewinding(stage)) {
        let proxy = Proxy::start(stage.server.port());
        let doomed = stage.through(stage.builder().url(proxy.url())).await.client;
        let held = proxy.fail_nth(Fault::Hold, request);
        tokio::select! {
            _ = doomed.rewind(QUEUE, GROUP, UNIX_EPOCH) => panic!("the rewind was not cut short"),
            () = eventually("the request is sent", async || held.fired()) => {}
        }
    }
}

async fn finish_rewind(stage: &Stage<'_>) {
    let seen = Seen::new();
    stage.client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap();
    assert!(!is_rewinding(stage));
    drain(worker(&stage.client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), (0..REWOUND).collect::<Vec<_>>());
}
