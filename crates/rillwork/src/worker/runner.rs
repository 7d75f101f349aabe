//! The task that runs jobs, one after another. See [`inbox`](super::inbox) for how many there are.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use tokio::time::Instant;

use super::{
    inbox::{Next, Since, Ticket},
    shared::Shared,
    source::Held,
    verdict,
};
use crate::handler::Started;

/// How long a runner keeps its thread from the runtime's other tasks.
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) fn spawn(shared: &Arc<Shared>, ticket: Ticket) {
    shared.runtime.spawn(run(Arc::clone(shared), ticket));
}

async fn run(shared: Arc<Shared>, ticket: Ticket) {
    let (mut since, mut ticket) = (Since::Spawned, Some(ticket));
    let mut now = Instant::now();
    let mut slice_end = now + TIME_SLICE;
    loop {
        match shared.inbox.next(since, ticket.take(), now) {
            Next::Exit => return,
            Next::Yield(kept) => {
                tokio::task::yield_now().await;
                (since, ticket, now) = (Since::Yielded, Some(kept), Instant::now());
                slice_end = now + TIME_SLICE;
            }
            Next::Run { job, ticket: kept, helper } => {
                ticket = kept;
                if let Some(helper) = helper {
                    spawn(&shared, helper);
                    // Tokio keeps the last task spawned where no other thread can take it.
                    shared.runtime.spawn(async {});
                    now = Instant::now();
                }
                let started_at = now;
                let ran = attempt(&shared, job, started_at, &mut ticket).await;
                now = Instant::now();
                since = match ran {
                    Ran::InBatch => Since::FinishedDetached,
                    Ran::AtOnce | Ran::WithWaits => Since::Finished { took: now - started_at },
                };
                if now > slice_end {
                    if ran == Ran::AtOnce {
                        tokio::task::yield_now().await;
                        now = Instant::now();
                    }
                    slice_end = now + TIME_SLICE;
                }
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Ran {
    AtOnce,
    WithWaits,
    InBatch,
}

/// Runs a job and records its outcome.
async fn attempt(
    shared: &Arc<Shared>,
    job: Held,
    started_at: Instant,
    ticket: &mut Option<Ticket>,
) -> Ran {
    let Some(job) = verdict::startable(shared, job) else { return Ran::AtOnce };
    let Some(executor) = job.attempt.kind().and_then(|kind| shared.registry.executor(kind)) else {
        verdict::unhandled(shared, job);
        return Ran::AtOnce;
    };
    let started = poll_fn(|cx| Poll::Ready(executor.start(&job.attempt, started_at, cx))).await;
    let (outcome, ran) = match started {
        Started::Finished(outcome) => (outcome, Ran::AtOnce),
        Started::Running(handler) => {
            let (helper, ran) = if executor.batch_size.is_some() {
                (shared.inbox.detach(ticket.take()), Ran::InBatch)
            } else {
                (ticket.take().and_then(|ticket| shared.inbox.step_aside(ticket)), Ran::WithWaits)
            };
            if let Some(helper) = helper {
                spawn(shared, helper);
            }
            (handler.await, ran)
        }
    };
    verdict::conclude(shared, &job, &executor.options, outcome);
    ran
}
