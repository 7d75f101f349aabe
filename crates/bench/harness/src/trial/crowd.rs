//! A trickle of jobs among many groups, workers or queues, and what it costs the server.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::time::{self, Instant};

use super::Order;
use super::probe::Probe;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

const START_LIMIT: Duration = Duration::from_mins(1);
/// The first jobs load scripts and create keys, so they are not counted.
const WARM_UP: usize = 3;
/// Long enough for the workers' upkeep that follows the last warm-up job.
const SETTLE: Duration = Duration::from_millis(1200);

/// What a trial has many of: groups, workers or queues.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "the contender must deal with each")]
pub enum Crowd {
    /// Groups on one queue, with a worker each.
    Groups {
        /// How many.
        count: usize,
        /// How many jobs each group holds throughout.
        slow_jobs: usize,
        /// How the jobs wait.
        wait: Wait,
    },
    /// Workers of one group, far more than its jobs need.
    IdleWorkers {
        /// How many.
        count: usize,
        /// How the jobs wait.
        wait: Wait,
    },
    /// Queues on one worker.
    Queues {
        /// How many.
        count: usize,
    },
}

/// How a job waits, which decides how a worker learns of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "the contender must deal with each")]
pub enum Wait {
    /// The job is ready, and a worker gets it from a blocking read.
    Plain,
    /// The job has a priority, so a worker gets it from the admission script.
    Priority,
    /// The job is delayed until its due time.
    Delay,
}

/// A producer, with a crowd of workers behind it.
pub trait Crowded: Sized + Send + Sync + 'static {
    /// Starts the workers, and returns once they are ready and hold their slow jobs.
    fn gather(
        url: &str,
        crowd: Crowd,
        tally: &'static Tally,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Returns once the server has the job.
    fn enqueue(&self, job: Payload) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trickle {
    pub(crate) crowd: Crowd,
    pub(crate) per_second: usize,
    /// How long the idle phase and the busy phase each last. Whole seconds give both as many rounds of upkeep.
    pub(crate) seconds: usize,
}

impl Trickle {
    pub(super) async fn measure<C: Crowded>(self, order: &Order) -> Result<Sample> {
        // Each worker has connections and a runtime of its own.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

        let groups = if let Crowd::Groups { count, .. } = self.crowd { count } else { 1 };
        let jobs = self.per_second * self.seconds;
        let tally = Tally::new(Behaviour::Count, (WARM_UP + jobs) * groups);
        let gathered = time::timeout(START_LIMIT, C::gather(&order.url, self.crowd, tally)).await;
        let producer = gathered.context("the workers did not become ready")??;
        for id in 0..WARM_UP {
            producer.enqueue(Payload::new(id)).await?;
        }
        time::sleep(SETTLE).await;
        ensure!(tally.succeeded() == WARM_UP * groups, "the first jobs have not run once each");

        let mut probe = Probe::connect(&order.direct_url).await?;
        let start = Reading::take(&mut probe).await?;
        time::sleep(Duration::from_secs(self.seconds as u64)).await;
        let middle = Reading::take(&mut probe).await?;
        let mut ticks = time::interval(Duration::from_secs(1).div_f64(self.per_second as f64));
        for id in WARM_UP..WARM_UP + jobs {
            ticks.tick().await;
            producer.enqueue(Payload::new(id)).await?;
        }
        ticks.tick().await;
        tally.all_succeeded().await;
        let end = Reading::take(&mut probe).await?;

        let (idle, busy) = (middle.since(&start), end.since(&middle));
        let runs = (jobs * groups) as f64;
        let added = |busy_use: f64, idle_use: f64| {
            (busy_use - idle_use * busy.seconds / idle.seconds) / runs
        };
        Ok(Sample::from([
            (Metric::CpuPerRun, busy.cpu * 1e6 / runs),
            (Metric::CpuAboveIdle, added(busy.cpu, idle.cpu) * 1e6),
            (Metric::ScriptsAboveIdle, added(busy.scripts, idle.scripts)),
            (Metric::IdleCpu, 100.0 * idle.cpu / idle.seconds),
        ]))
    }
}

struct Reading {
    at: Instant,
    cpu: f64,
    scripts: f64,
}

/// What the server used between two readings.
struct Used {
    seconds: f64,
    cpu: f64,
    scripts: f64,
}

impl Reading {
    async fn take(probe: &mut Probe) -> Result<Self> {
        Ok(Self { cpu: probe.cpu().await?, scripts: probe.scripts().await?, at: Instant::now() })
    }

    fn since(&self, earlier: &Self) -> Used {
        Used {
            seconds: (self.at - earlier.at).as_secs_f64(),
            cpu: self.cpu - earlier.cpu,
            scripts: self.scripts - earlier.scripts,
        }
    }
}
