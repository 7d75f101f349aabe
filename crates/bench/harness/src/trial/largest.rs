//! Jobs of the largest legal size, taken through one step of their life, called a *passage*. The parent process finds
//! the slowest script in the server's slow log.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::time;

use super::Order;
use super::probe::Probe;
use crate::metric::Sample;
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

const TRIM_LIMIT: Duration = Duration::from_secs(30);

/// The step that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "the contender must deal with each")]
pub enum Passage {
    /// A bulk enqueue, with half of the jobs delayed.
    Enqueue,
    /// A drain of jobs with a priority.
    Admission,
    /// A drain in which each job fails once, and waits for its retry.
    Retry,
    /// A drain of delayed jobs that are all due.
    Promotion,
    /// Looking each job up, waiting or delayed, and listing them.
    Status,
    /// Cancelling each job, waiting or delayed, and a drain.
    Cancel,
    /// A rewind over jobs that died, and a drain.
    Rewind,
    /// Starting a worker to free finished jobs that were kept.
    Trim,
}

/// Takes jobs through a [`Passage`].
pub trait Carrier: Sized + Send + 'static {
    /// Enqueues the jobs, and brings them to where the passage begins.
    fn prepare(
        url: &str,
        passage: Passage,
        jobs: Vec<Payload>,
        tally: &'static Tally,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Takes the step.
    fn carry(self) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Largest {
    pub(crate) jobs: usize,
    pub(crate) passage: Passage,
}

impl Largest {
    pub(super) async fn measure<C: Carrier>(self, order: &Order) -> Result<Sample> {
        let (behaviour, successes) = match self.passage {
            Passage::Enqueue | Passage::Status | Passage::Cancel => (Behaviour::Count, 0),
            Passage::Admission | Passage::Promotion | Passage::Trim => {
                (Behaviour::Count, self.jobs)
            }
            Passage::Retry | Passage::Rewind => (Behaviour::FailOnce, self.jobs),
        };
        let tally = Tally::new(behaviour, self.jobs);
        let jobs = (0..self.jobs).map(Payload::largest).collect();
        let carrier = C::prepare(&order.url, self.passage, jobs, tally).await?;

        let mut probe = Probe::connect(&order.direct_url).await?;
        if self.passage != Passage::Enqueue {
            probe.clear_slow_log().await?;
        }
        carrier.carry().await?;
        if self.passage == Passage::Trim {
            let (streams, start) = (probe.streams().await?, Instant::now());
            while probe.entries(&streams).await? > 0 {
                ensure!(start.elapsed() < TRIM_LIMIT, "finished entries were not freed");
                time::sleep(Duration::from_millis(20)).await;
            }
        }
        let runs = tally.succeeded();
        ensure!(runs == successes, "{runs} jobs succeeded, where {successes} should");
        Ok(Sample::new())
    }
}
