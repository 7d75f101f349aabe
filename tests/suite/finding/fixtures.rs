//! A mail that does as it is told, and a queue with one in every state.

use std::collections::BTreeMap;

use rillwork::{Client, Context, FoundJob, Job, JobError, JobHandle, JobResult, JobState, Jobs};
use serde::{Deserialize, Serialize};
use testbed::Server;

pub(super) use crate::compose::fixtures::{HOUR, becomes};
use crate::{
    stored::dump,
    support::{GROUP, Running, Task, worker},
};

pub(super) const MAIL: &str = "mail";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    Die,
    Retry,
    Hang,
    Listen,
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "mail", tags = ["order-{order}", "to-{to}"], output = String, backoff = "1h")]
pub(super) struct Mail {
    pub(super) order: u32,
    pub(super) to: String,
    pub(super) act: Act,
}

pub(super) fn mail(order: u32, to: &str, act: Act) -> Mail {
    Mail { order, to: to.into(), act }
}

/// It leaves its recipient's name wherever a handler can.
pub(super) async fn send(Mail { to, act, .. }: Mail, ctx: Context) -> JobResult<String> {
    ctx.step("render", async { Ok::<_, JobError>(format!("dear {to}")) }).await?;
    ctx.progress(format!("writing to {to}")).await?;
    match act {
        Act::Succeed => {}
        Act::Die => return Err(JobError::permanent(format!("{to} is unknown"))),
        Act::Retry => return Err(format!("{to} is busy").into()),
        Act::Hang => std::future::pending().await,
        Act::Listen => {
            ctx.on_abort("apologise", mail(0, &to, Act::Succeed)).await?;
            ctx.signal::<String>("go").await?;
        }
    }
    Ok(format!("sent to {to}"))
}

pub(super) fn mailer(client: &Client) -> rillwork::Worker {
    worker(client).shutdown_timeout(std::time::Duration::ZERO).register(send)
}

/// A mail to `to` in each state, by the state's name, and the worker that holds one. The group is paused.
pub(super) async fn one_in_each_state(
    client: &Client,
    to: &str,
) -> (BTreeMap<String, JobHandle<String>>, Running) {
    use JobState::{Cancelled, Dead, Done, Retrying, Running as Held, Suspended};
    let (running, mut jobs) = (Running::start(mailer(client)).await, BTreeMap::new());
    client.resume(MAIL, GROUP).await.unwrap();
    let acts = [Act::Succeed, Act::Die, Act::Retry, Act::Hang, Act::Listen];
    for ((order, act), state) in (1..).zip(acts).zip([Done, Dead, Retrying, Held, Suspended]) {
        let job = client.enqueue(mail(order, to, act)).await.unwrap();
        becomes(&job, state).await;
        jobs.insert(state.to_string(), job);
    }
    let has_progress = async || jobs["running"].status().await.unwrap().progress::<String>();
    testbed::eventually("it has begun", async || has_progress().await.unwrap().is_some()).await;
    jobs["suspended"].signal("other", format!("from {to}")).await.unwrap();
    client.pause(MAIL, GROUP).await.unwrap();
    let plain = |order| client.enqueue(mail(order, to, Act::Succeed));
    jobs.insert("delayed".into(), plain(6).delay(HOUR).await.unwrap());
    let batch = client.enqueue_all([Task(1)]).then(mail(7, to, Act::Succeed)).await.unwrap();
    jobs.insert("blocked".into(), batch.callback().clone());
    for (order, name) in [(8, "waiting"), (9, "cancelled")] {
        let job = plain(order).await.unwrap();
        becomes(&job, JobState::Waiting).await;
        jobs.insert(name.into(), job);
    }
    jobs["cancelled"].cancel().await.unwrap();
    becomes(&jobs["cancelled"], Cancelled).await;
    (jobs, running)
}

/// Every job of a selection, in pages of this size whose cursors go through their text.
pub(super) async fn paged(jobs: &Jobs, limit: usize) -> Vec<FoundJob> {
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let page = jobs.clone().limit(limit).after(after).await.unwrap();
        after = page.next().map(|cursor| cursor.to_string().parse().unwrap());
        assert!(page.len() <= limit.max(2), "{} jobs on a page of {limit}", page.len());
        all.extend(page);
        if after.is_none() {
            return all;
        }
    }
}

pub(super) async fn numbers(jobs: Jobs) -> Vec<u32> {
    paged(&jobs, 1000).await.iter().map(|job| job.decode::<Task>().unwrap().0).collect()
}

pub(super) async fn states(jobs: Jobs) -> Vec<String> {
    let mut states: Vec<_> =
        paged(&jobs, 100).await.iter().map(|job| job.state().to_string()).collect();
    states.sort();
    states
}

/// The commands that would restore whatever has this text, in a key's name or in its value.
pub(super) fn copies(server: &Server, text: &str) -> Vec<String> {
    dump::save(server).lines().filter(|line| line.contains(text)).map(str::to_owned).collect()
}
