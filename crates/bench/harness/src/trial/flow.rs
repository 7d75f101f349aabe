//! Workflows, with their submission and their worker in one process.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::{task, time};

use super::latency::{self, percentiles};
use super::probe::Probe;
use super::{Drain, Order, Trial, usage};
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

/// How many workflows one call submits. `flows.js` has the same value for this and for `WARM_UP_DIVISOR`.
const CHUNK: usize = 50;
/// A warm-up of the count divided by this runs first and is not timed, since Node compiles as it goes.
const WARM_UP_DIVISOR: usize = 10;

/// What a workflow does before it runs the tally's handler.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::exhaustive_enums, reason = "the contender must deal with each")]
pub enum Shape {
    /// This many steps in a line.
    Steps(usize),
    /// This many children in a line.
    Calls(usize),
    /// This many children at once, whose outputs it sums.
    FanOut(usize),
    /// A wait for a signal, whose value takes the place of its payload.
    Signal,
}

/// A producer, with a worker behind it.
pub trait Workflows: Sized + Send + Sync + 'static {
    /// Starts the worker, and returns once it is ready.
    fn start(url: &str, tally: &'static Tally) -> impl Future<Output = Result<Self>> + Send;

    /// Submits a workflow for each payload, and returns once the server has them. With `to_signal` it keeps their
    /// handles.
    fn submit(
        &mut self,
        shape: Shape,
        jobs: Vec<Payload>,
        to_signal: bool,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Signals the workflow with this payload's id.
    fn signal(&self, value: Payload) -> impl Future<Output = Result<()>> + Send;

    /// How many workflows the server shows as suspended, and how many as otherwise unfinished.
    fn counts(&self) -> impl Future<Output = Result<[usize; 2]>> + Send;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Flow {
    /// Workflows that are submitted as fast as possible.
    Many { shape: Shape, count: usize },
    /// Workflows that are submitted one at a time, each when the one before has ended.
    InTurn { shape: Shape, count: usize },
    /// Suspended jobs, each timed from its signal until its handler goes on.
    Wake { count: usize },
    /// Leaves this many suspended jobs, beside which plain ones are then drained.
    Beside { count: usize, drain: Drain },
}

/// rillwork's workflows, which the release does not have.
#[derive(Clone, Copy, Debug)]
pub struct WorkflowTrials(pub(super) fn(Flow, Order) -> Trial);

impl WorkflowTrials {
    /// The trials of this implementation.
    pub fn of<W: Workflows>() -> Self {
        Self(|flow, order| Box::pin(async move { flow.measure::<W>(&order.url).await }))
    }
}

impl Flow {
    async fn measure<W: Workflows>(self, url: &str) -> Result<Sample> {
        let behaviour =
            if let Self::Wake { .. } = self { Behaviour::RecordLateness } else { Behaviour::Count };
        let tally = Tally::new(behaviour, self.total());
        let (mut flows, mut probe) = (W::start(url, tally).await?, Probe::connect(url).await?);
        let (server_cpu, client_cpu) = (probe.cpu().await?, usage::cpu());
        let mut sample = match self {
            Self::Many { shape, count } => {
                run_many(&mut flows, tally, shape, self.total() - count).await?;
                let start = Instant::now();
                run_many(&mut flows, tally, shape, count).await?;
                Sample::from([(Metric::Workflows, count as f64 / start.elapsed().as_secs_f64())])
            }
            Self::InTurn { shape, count } => {
                let mut millis = Vec::new();
                for id in 0..self.total() {
                    let start = Instant::now();
                    flows.submit(shape, vec![Payload::new(id)], false).await?;
                    tally.reaches(id + 1).await;
                    millis.push(start.elapsed().as_secs_f64() * 1e3);
                }
                let timed = &mut millis[self.total() - count..];
                timed.sort_by(f64::total_cmp);
                Sample::from([(Metric::P50, timed[count / 2])])
            }
            Self::Wake { .. } => return wake(&mut flows, tally, self.total()).await,
            Self::Beside { count, .. } => {
                suspend(&mut flows, 0..count / 10, false).await?;
                let early = usage::peak_memory();
                suspend(&mut flows, count / 10..count, false).await?;
                let growth = usage::peak_memory().zip(early).map(|(late, early)| late / early);
                return Ok(growth.map(|ratio| (Metric::MemoryGrowth, ratio)).into_iter().collect());
            }
        };
        let each = |seconds: f64| seconds * 1e6 / self.total() as f64;
        sample.insert(Metric::ServerCpuEach, each(probe.cpu().await? - server_cpu));
        sample.insert(Metric::ClientCpuEach, each(usage::cpu() - client_cpu));
        ensure!(tally.succeeded() == self.total(), "some workflows ended twice");
        Ok(sample)
    }

    /// How many workflows run, including those of the warm-up.
    fn total(self) -> usize {
        match self {
            Self::Many { count, .. } | Self::InTurn { count, .. } => {
                count + count.div_ceil(WARM_UP_DIVISOR)
            }
            Self::Wake { count } => count + latency::WARM_UP,
            Self::Beside { count, .. } => count,
        }
    }

    pub(super) async fn measure_on_node(self, url: &str) -> Result<Sample> {
        let mut probe = Probe::connect(url).await?;
        let mut command = Command::new("node");
        command.arg(node_package().join("flows.js")).arg(url).arg(serde_json::to_string(&self)?);
        let before = probe.cpu().await?;
        let output =
            task::spawn_blocking(move || command.output()).await?.context("cannot run node")?;
        if !output.status.success() {
            bail!("{}", String::from_utf8_lossy(&output.stderr));
        }
        let mut sample: Sample = serde_json::from_slice(&output.stdout)?;
        sample.insert(
            Metric::ServerCpuEach,
            (probe.cpu().await? - before) * 1e6 / self.total() as f64,
        );
        Ok(sample)
    }
}

pub(crate) fn node_package() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("node")
}

async fn run_many(
    flows: &mut impl Workflows,
    tally: &Tally,
    shape: Shape,
    count: usize,
) -> Result<()> {
    let wanted = tally.succeeded() + count;
    for first in (0..count).step_by(CHUNK) {
        flows
            .submit(shape, (first..count.min(first + CHUNK)).map(Payload::new).collect(), false)
            .await?;
    }
    tally.reaches(wanted).await;
    comes_to_count(flows, [0, 0]).await
}

async fn suspend(flows: &mut impl Workflows, ids: Range<usize>, to_signal: bool) -> Result<()> {
    let count = ids.end;
    for first in ids.step_by(1000) {
        let jobs = (first..count.min(first + 1000)).map(Payload::new).collect();
        flows.submit(Shape::Signal, jobs, to_signal).await?;
    }
    comes_to_count(flows, [count, 0]).await
}

async fn wake(flows: &mut impl Workflows, tally: &Tally, count: usize) -> Result<Sample> {
    suspend(flows, 0..count, true).await?;
    let mut ticks = latency::ticks();
    for id in 0..count {
        let mut value = Payload::new(id);
        ticks.tick().await;
        value.due = tally.now();
        flows.signal(value).await?;
    }
    tally.reaches(count).await;
    Ok(percentiles(tally))
}

async fn comes_to_count(flows: &impl Workflows, wanted: [usize; 2]) -> Result<()> {
    while flows.counts().await? != wanted {
        time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
