//! One contender doing one workload once. All of this runs in the harness's child process.

mod crowd;
mod drain;
mod enqueue;
mod flow;
mod largest;
mod latency;
mod outbox;
mod pacing;
mod probe;
mod python;
mod results;
mod shards;
mod usage;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio::time;

pub(crate) use self::crowd::Trickle;
pub use self::crowd::{Crowd, Crowded, Wait};
pub(crate) use self::drain::Drain;
pub(crate) use self::enqueue::{Calls, Enqueue};
pub(crate) use self::flow::{Flow, node_package};
pub use self::flow::{Shape, WorkflowTrials, Workflows};
pub(crate) use self::largest::Largest;
pub use self::largest::{Carrier, Passage};
pub(crate) use self::latency::Latency;
pub(crate) use self::outbox::{
    Backlog, Commits, Mover, Outbox, Route, Rows, STATEMENT_LOG, idle_queries,
};
pub use self::outbox::{OutboxTrials, Stager};
pub(crate) use self::python::{Action, Python};
pub(crate) use self::results::Results;
pub(crate) use self::shards::Shards;
use crate::contender::{self, Contender, Limit, Queue};
use crate::metric::Sample;
use crate::tally::Tally;

/// The first argument of a child process. The second is its [`Order`].
pub(crate) const SUBCOMMAND: &str = "trial";

/// How long a trial may usually take, with room for a slow profiler.
const LIMIT: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Workload {
    Drain(Drain),
    Enqueue(Enqueue),
    Latency(Latency),
    Results(Results),
    Shards(Shards),
    Trickle(Trickle),
    Largest(Largest),
    Flow(Flow),
    Outbox(Outbox),
    Python(Python),
}

impl Workload {
    /// How long a trial may take.
    pub(crate) fn limit(self) -> Duration {
        match self {
            Self::Outbox(Outbox::Backlog(backlog)) => {
                LIMIT.mul_f64(1.0 + backlog.count as f64 / 1e6)
            }
            _ => LIMIT,
        }
    }

    /// The release has no workflows, no tenants and no outbox.
    pub(crate) fn runs_on_the_release(self) -> bool {
        let has_tenants = |limit| matches!(limit, Some(Limit::OnePerKey { tenants: Some(_), .. }));
        match self {
            Self::Drain(drain) => !has_tenants(drain.limit),
            other => !matches!(other, Self::Flow(_) | Self::Outbox(_)),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Builds the backlog for a drain, and the tables for an outbox.
    Fill,
    Measure,
}

/// What the parent process tells a child to do, passed as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) contender: Contender,
    pub(crate) workload: Workload,
    pub(crate) stage: Stage,
    /// Where the contender connects, which may be a proxy.
    pub(crate) url: String,
    /// The server itself, for readings that must bypass any proxy.
    pub(crate) direct_url: String,
    /// The SQL database, which only the outbox's trials have.
    pub(crate) database_url: Option<String>,
}

type Trial = BoxFuture<'static, Result<Sample>>;
type Performer = fn(Order) -> Trial;

/// rillwork's trials, as function pointers so that no other code here is generic over rillwork's types.
#[derive(Clone, Copy)]
pub(crate) struct Rillwork {
    one_kind: Performer,
    hundred_kinds: Performer,
    crowds: fn(Trickle, Order) -> Trial,
    passages: fn(Largest, Order) -> Trial,
    workflows: Option<WorkflowTrials>,
    outbox: Option<OutboxTrials>,
}

impl Rillwork {
    pub(crate) fn of<One: Queue, Hundred: Queue, Crowds: Crowded, Passages: Carrier>(
        workflows: Option<WorkflowTrials>,
        outbox: Option<OutboxTrials>,
    ) -> Self {
        Self {
            workflows,
            outbox,
            one_kind: perform::<One>,
            hundred_kinds: perform::<Hundred>,
            crowds: |trickle, order| {
                Box::pin(async move { trickle.measure::<Crowds>(&order).await })
            },
            passages: |largest, order| {
                Box::pin(async move { largest.measure::<Passages>(&order).await })
            },
        }
    }

    fn perform(self, order: Order) -> Trial {
        match order.workload {
            Workload::Trickle(trickle) => (self.crowds)(trickle, order),
            Workload::Largest(largest) => (self.passages)(largest, order),
            Workload::Flow(flow) => match self.workflows {
                Some(trials) => (trials.0)(flow, order),
                None => Box::pin(async { bail!("this build has no workflows") }),
            },
            Workload::Outbox(outbox) => match self.outbox {
                Some(trials) => (trials.0)(outbox, order),
                None => Box::pin(async { bail!("this build has no outbox") }),
            },
            Workload::Latency(Latency { hundred_kinds: true, .. }) => (self.hundred_kinds)(order),
            _ => (self.one_kind)(order),
        }
    }
}

pub(crate) fn run(order: Order, rillwork: Rillwork) -> Result<Sample> {
    let limit = order.workload.limit();
    let trial = match order.contender {
        Contender::Rillwork => rillwork.perform(order),
        Contender::NodeBullmq => {
            let Workload::Flow(flow) = order.workload else { bail!("that is not run on Node") };
            Box::pin(async move { flow.measure_on_node(&order.url).await })
        }
        Contender::Python(package) => {
            let Workload::Python(python) = order.workload else {
                bail!("that is not run on Python")
            };
            Box::pin(async move { python.perform(package, &order).await })
        }
        Contender::Floor => perform::<contender::floor::Floor>(order),
        #[cfg(feature = "peers")]
        Contender::Chasquimq => perform::<contender::chasquimq::Chasquimq>(order),
        #[cfg(feature = "peers")]
        Contender::Apalis => perform::<contender::apalis::Apalis>(order),
        #[cfg(feature = "peers")]
        Contender::Bullmq => perform::<contender::bullmq::Bullmq>(order),
        #[cfg(not(feature = "peers"))]
        Contender::Chasquimq | Contender::Apalis | Contender::Bullmq => {
            bail!("{} is not in this build", order.contender);
        }
    };
    // What `#[tokio::main]` builds.
    let runtime = Runtime::new()?;
    // Spawned, since the thread in `block_on` pays for wake-ups that an application's tasks do not.
    let trial = runtime.spawn(trial);
    let outcome = runtime.block_on(async { time::timeout(limit, trial).await });
    runtime.shutdown_background();
    outcome.with_context(|| format!("not finished after {limit:?}"))??
}

fn perform<Q: Queue>(order: Order) -> Trial {
    Box::pin(async move {
        match (order.workload, order.stage) {
            (Workload::Drain(drain), Stage::Fill) => drain.fill::<Q>(&order).await,
            (Workload::Drain(drain), Stage::Measure) => drain.measure::<Q>(&order).await,
            (Workload::Enqueue(enqueue), _) => enqueue.measure::<Q>(&order).await,
            (Workload::Latency(latency), _) => latency.measure::<Q>(&order).await,
            (Workload::Results(results), _) => results.measure::<Q>(&order).await,
            (Workload::Shards(shards), _) => shards.measure::<Q>(&order).await,
            (Workload::Python(_), _) => bail!("that is for Python alone"),
            (
                Workload::Trickle(_)
                | Workload::Largest(_)
                | Workload::Flow(_)
                | Workload::Outbox(_),
                _,
            ) => {
                bail!("that is for rillwork alone")
            }
        }
    })
}

/// Runs `measure` beside a worker, and fails if the worker stops or gets stuck.
async fn beside_worker(
    worker: impl Future<Output = Result<()>> + Send + 'static,
    tally: &Tally,
    measure: impl Future<Output = Result<Sample>>,
) -> Result<Sample> {
    tokio::select! {
        sample = measure => sample,
        ended = tokio::spawn(worker) => {
            ended?.context("the worker failed")?;
            bail!("the worker stopped by itself");
        }
        () = stalled(tally) => bail!("no progress after {} jobs", tally.succeeded()),
    }
}

async fn stalled(tally: &Tally) {
    loop {
        let before = tally.succeeded();
        time::sleep(Duration::from_secs(15)).await;
        if tally.succeeded() == before {
            return;
        }
    }
}

/// Waits until every handler has succeeded and the server shows only `others` unfinished.
async fn acknowledged(queue: &mut impl Queue, tally: &Tally, others: usize) -> Result<()> {
    // Asking any sooner would add to the load that is being measured.
    tally.all_succeeded().await;
    while queue.unfinished().await? != others {
        time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}
