//! For testing handlers and the code that enqueues jobs. It needs the feature `testing`.
//!
//! A [`Harness`] needs no Redis:
//!
//! ```
//! use rillwork::{Context, Job, JobResult, testing::{Harness, Outcome}};
//!
//! #[derive(serde::Serialize, serde::Deserialize, Job)]
//! #[job(output = u32)]
//! struct Double(u32);
//!
//! async fn double(job: Double, _: Context) -> JobResult<u32> {
//!     Ok(2 * job.0)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> rillwork::Result<()> {
//! let run = Harness::new().run(double, Double(21)).await?;
//! assert_eq!(run.outcome(), &Outcome::Done(42));
//! # Ok(()) }
//! ```
//!
//! For the whole path, start a [`TestServer`], enqueue, call [`make_due`] to skip delays, and then
//! [`Worker::drain`](crate::Worker::drain).

mod attempt;
mod harness;
mod run;
mod server;
mod simulation;
mod workflow;

pub use self::{
    attempt::Outcome,
    harness::{Enqueued, Harness},
    run::{Run, StartRun},
    server::TestServer,
    workflow::{StartWorkflow, WorkflowRun},
};
use crate::{Client, Result};

/// Makes every delayed job and every retry under the client's prefix ready now, in the order in which
/// they were due, and gives their number.
pub async fn make_due(client: &Client) -> Result<u64> {
    let mut count = 0;
    for queue in client.queues().await? {
        let mut lists = vec![client.delayed(&queue)];
        for group in client.groups(&queue).await? {
            lists.push(client.retries(&queue, &group));
        }
        for jobs in lists {
            // They are listed first, or a job that keeps snoozing would keep this going.
            let (mut ids, mut page) = (Vec::new(), jobs.list().await?);
            loop {
                ids.extend(page.iter().map(|job| job.id()));
                let Some(cursor) = page.next() else { break };
                page = jobs.list().after(cursor).await?;
            }
            for id in ids {
                count += u64::from(jobs.run_now(id).await?);
            }
        }
    }
    Ok(count)
}
