//! Parents that have yet to read the rarer reports: of a child that expired, and of an output that found no room.

use std::time::UNIX_EPOCH;

use rillwork::{Context, JobState, NewJob};

use super::{
    jobs::{FLOWS, Flow, Part, part},
    stage::Stage,
};
use crate::{
    compose::fixtures::becomes,
    support::{Running, worker},
};

const FULL_MAIL_BYTES: usize = 64 << 20;
/// Each parent, and the kind of error that its child's report gives.
const PARENTS: [(&str, &str); 2] = [("overdue", "JobExpired"), ("crammed", "PayloadTooLarge")];

async fn run_parents(stage: &Stage<'_>) -> Running {
    let parent = async |Flow(name): Flow, ctx: Context| {
        let mut child = NewJob::new(part(&name));
        if name == "overdue" {
            child = child.expires_at(UNIX_EPOCH);
        }
        let outcome = ctx.call_all("child", [child]).outcomes().await?.remove(0);
        Ok(format!("{:?}", outcome.unwrap_err().kind()))
    };
    Running::start(worker(&stage.client).register(parent)).await
}

pub(super) async fn build(stage: &Stage<'_>) {
    let parents = run_parents(stage).await;
    for (name, _) in PARENTS {
        becomes(&stage.flow(name).await, JobState::Suspended).await;
    }
    stage.has_relayed(FLOWS).await;
    parents.stop().await;

    // The mail is full only while the report arrives, which keeps the dump small.
    let mail = stage.key(FLOWS, &format!("mail:{}", stage.handle("crammed").id()));
    stage.server.run(&["SETRANGE", &mail, &(FULL_MAIL_BYTES - 1).to_string(), " "]);
    let children = worker(&stage.client).register(stage.acting(|Part(name)| name));
    let children = Running::start(children).await;
    for (name, _) in PARENTS {
        becomes(&stage.handle(name), JobState::Waiting).await;
    }
    stage.finish(children, &["crammed"]).await;
    let report: Vec<u8> =
        stage.server.query(&["GETRANGE", &mail, &FULL_MAIL_BYTES.to_string(), "-1"]);
    stage.server.run(&["SET".as_bytes(), mail.as_bytes(), &report]);
}

pub(super) async fn read(stage: &Stage<'_>) {
    let parents = run_parents(stage).await;
    for (name, kind) in PARENTS {
        assert_eq!(stage.output(name).await, kind);
    }
    parents.stop().await;
}
