//! A Python process that enqueues or drains. Python counts the jobs and prints a line at each *mark*, a given count of
//! jobs. This module does the timing.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::{task, time};

use super::probe::Probe;
use super::{Order, Stage, usage};
use crate::contender::Package;
use crate::metric::{Metric, Sample};

/// At what percentage of the jobs the worker's memory is read, before the reading at the end.
const READINGS: [(usize, Metric); 4] = [
    (10, Metric::ResidentAt10),
    (25, Metric::ResidentAt25),
    (50, Metric::ResidentAt50),
    (75, Metric::ResidentAt75),
];
/// Celery has no streams. It keeps waiting jobs in this list, and those it holds in this hash.
const CELERY_KEYS: (&str, &str) = ("celery", "unacked");

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Python {
    pub(crate) action: Action,
    /// At least [`Self::FEWEST_JOBS`].
    pub(crate) jobs: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    Enqueue,
    /// For rillwork alone: through its `Client` rather than its `AsyncClient`.
    EnqueueBlocking,
    Work,
    /// For rillwork alone: with a plain `def` as the handler.
    WorkOnThreads,
}

impl Python {
    /// Enough for each reading to be at a different job.
    pub(crate) const FEWEST_JOBS: usize = 100;

    pub(super) async fn perform(self, package: Package, order: &Order) -> Result<Sample> {
        let (function, is_drain) = match self.action {
            Action::Enqueue => ("enqueue", false),
            Action::EnqueueBlocking => ("enqueue_blocking", false),
            Action::Work => ("work", true),
            Action::WorkOnThreads => ("work_on_threads", true),
        };
        match (order.stage, is_drain) {
            (Stage::Fill, true) => self.measure(package, "fill", false, order).await,
            (Stage::Fill, false) => Ok(Sample::new()),
            (Stage::Measure, _) => self.measure(package, function, is_drain, order).await,
        }
    }

    async fn measure(
        self,
        package: Package,
        function: &str,
        is_drain: bool,
        order: &Order,
    ) -> Result<Sample> {
        let mut probe = Probe::connect(&order.direct_url).await?;
        let readings = READINGS.map(|(percent, _)| self.jobs * percent / 100);
        let marks = [1].into_iter().chain(readings).chain([self.jobs]);
        let mut script = Script::start(package, function, &order.url, marks)?;

        // Timing starts at the first job, so that imports, connecting and start-up count for no contender.
        let client_cpu = script.next_mark()?;
        let (start, server_cpu) = (Instant::now(), probe.cpu().await?);
        let mut sample = Sample::new();
        for (_, metric) in READINGS {
            script.next_mark()?;
            sample.extend(script.memory().map(|memory| (metric, memory)));
        }
        let client_cpu = script.next_mark()? - client_cpu;
        sample.extend(script.memory().map(|memory| (Metric::ResidentAt100, memory)));
        let growth = growth(&sample);
        while is_drain && held(package, &mut probe).await? > 0 {
            time::sleep(Duration::from_millis(1)).await;
        }
        let jobs = (self.jobs - 1) as f64;
        sample.extend([
            (Metric::Rate, jobs / start.elapsed().as_secs_f64()),
            (Metric::ServerCpu, (probe.cpu().await? - server_cpu) * 1e6 / jobs),
            (Metric::ClientCpu, client_cpu * 1e6 / jobs),
        ]);
        sample.extend(growth.map(|ratio| (Metric::ResidentGrowth, ratio)));

        script.end()?;
        if !is_drain {
            let stored = stored(package, &mut probe).await?;
            ensure!(stored == self.jobs, "the server shows {stored} of {} jobs", self.jobs);
        }
        Ok(sample)
    }
}

/// The largest of these readings of memory, divided by the first.
fn growth(readings: &Sample) -> Option<f64> {
    Some(readings.values().copied().reduce(f64::max)? / readings.get(&Metric::ResidentAt10)?)
}

/// How many jobs the server has. It is right only if no worker has run.
async fn stored(package: Package, probe: &mut Probe) -> Result<usize> {
    if package == Package::Celery {
        return probe.length("LLEN", CELERY_KEYS.0).await;
    }
    let streams = probe.streams().await?;
    probe.entries(&streams).await
}

/// The jobs that were delivered and are not yet acknowledged.
async fn held(package: Package, probe: &mut Probe) -> Result<usize> {
    if package == Package::Celery {
        return probe.length("HLEN", CELERY_KEYS.1).await;
    }
    let streams = probe.streams().await?;
    ensure!(!streams.is_empty(), "the server shows no stream");
    probe.pending(&streams).await
}

/// A run of `trial.py`. It ends when its input closes, so it cannot outlive the trial, whose time
/// limit covers every wait here.
struct Script {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Script {
    fn start(
        package: Package,
        function: &str,
        url: &str,
        marks: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let mut command = package.trial();
        command.args([function, url]).args(marks.map(|mark| mark.to_string()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot run Python")?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { child, lines })
    }

    /// Waits for the count of jobs to reach the next mark, and gives the CPU seconds used by then.
    fn next_mark(&mut self) -> Result<f64> {
        let Some(line) = task::block_in_place(|| self.lines.next()).transpose()? else {
            bail!("Python ended before its last job");
        };
        line.parse().with_context(|| format!("Python printed `{line}`"))
    }

    fn memory(&self) -> Option<f64> {
        usage::resident_memory(self.child.id())
    }

    /// Ends the script, which fails unless it saw each job exactly once.
    fn end(mut self) -> Result<()> {
        // `wait` closes the script's input first, which makes it end.
        let status = task::block_in_place(|| self.child.wait())?;
        ensure!(status.success(), "Python failed ({status})");
        Ok(())
    }
}
