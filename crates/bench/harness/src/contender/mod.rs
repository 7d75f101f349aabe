//! The queues under test, behind one interface.

#[cfg(feature = "peers")]
pub(crate) mod apalis;
#[cfg(feature = "peers")]
pub(crate) mod bullmq;
#[cfg(feature = "peers")]
pub(crate) mod chasquimq;
pub(crate) mod floor;
mod python;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};

pub(crate) use self::python::Package;
use crate::payload::Payload;
use crate::tally::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Contender {
    Rillwork,
    Chasquimq,
    Apalis,
    Bullmq,
    Floor,
    /// Takes part only in the workflow scenarios.
    NodeBullmq,
    /// Takes part only in the Python scenarios.
    Python(Package),
}

impl Contender {
    pub(crate) const ALL: [Self; 10] = [
        Self::Rillwork,
        Self::Chasquimq,
        Self::Apalis,
        Self::Bullmq,
        Self::Floor,
        Self::NodeBullmq,
        Self::Python(Package::Rillwork),
        Self::Python(Package::Chasquimq),
        Self::Python(Package::Taskiq),
        Self::Python(Package::Celery),
    ];

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Rillwork => "rillwork",
            Self::Chasquimq => "chasquimq",
            Self::Apalis => "apalis-redis",
            Self::Bullmq => "bullmq-official",
            Self::Floor => "floor",
            Self::NodeBullmq => "node-bullmq",
            Self::Python(package) => package.name(),
        }
    }

    pub(crate) fn is_built(self) -> bool {
        cfg!(feature = "peers") || !matches!(self, Self::Chasquimq | Self::Apalis | Self::Bullmq)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Contender {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let is_called = |name: &str| name == word || name.split('-').next() == Some(word);
        let found = Self::ALL.into_iter().find(|contender| is_called(contender.name()));
        found.with_context(|| format!("no contender is called `{word}`; --help lists them"))
    }
}

/// What holds back a queue's workers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "a contender must deal with each")]
pub enum Limit {
    /// One job of each key runs at a time.
    OnePerKey {
        /// How many keys the jobs have, in rotation.
        keys: usize,
        /// How many tenants the keys are shared among, or `None` for jobs without tenants.
        tenants: Option<usize>,
    },
    /// Starts are evenly spaced.
    Rate {
        /// How many jobs start each second.
        per_second: u32,
    },
}

/// A contender's producer. Clones share its connections, as they would in an application.
pub trait Queue: Clone + Send + 'static {
    /// Whether finished entries are freed some time after their acknowledgement.
    const TRIMS_LATER: bool = false;

    /// Connects a producer. `retries` says that jobs will fail, for a contender that stores a retry policy in each job.
    fn connect(url: &str, retries: bool) -> impl Future<Output = Result<Self>> + Send;

    /// Returns once the server has the job.
    fn enqueue(&mut self, job: Payload) -> impl Future<Output = Result<()>> + Send;

    /// Enqueues a job that is due after `delay`.
    fn enqueue_in(
        &mut self,
        job: Payload,
        delay: Duration,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Enqueues through the contender's bulk call.
    fn enqueue_all(&mut self, jobs: Vec<Payload>) -> impl Future<Output = Result<()>> + Send;

    /// Gives the queue this many shards.
    fn spread(&mut self, _shards: usize) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this contender has no shards") }
    }

    /// Puts a limit on the queue. Call it before the bulk enqueues through this producer, which then add any keys.
    fn limit(&mut self, _limit: Limit) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this contender is not measured under limits") }
    }

    /// The jobs that the server shows as waiting, running or delayed, in one atomic reading.
    fn unfinished(&mut self) -> impl Future<Output = Result<usize>> + Send;

    /// Runs a worker on connections of its own, until it fails or the process ends.
    fn work(
        url: String,
        concurrency: usize,
        tally: &'static Tally,
    ) -> impl Future<Output = Result<()>> + Send + 'static;

    /// Enqueues a job for [`Self::answer`], and waits for its output.
    fn ask(&mut self, _job: Payload) -> impl Future<Output = Result<usize>> + Send {
        async { bail!("this contender is not measured with outputs") }
    }

    /// Like [`Self::work`], for a worker that gives each job's id as its output.
    fn answer(
        _url: String,
        _concurrency: usize,
        _tally: &'static Tally,
    ) -> impl Future<Output = Result<()>> + Send + 'static {
        async { bail!("this contender is not measured with outputs") }
    }
}

/// A connection for bare commands. It has no timeout, since some of them block.
pub(crate) async fn bare_connection(url: &str) -> Result<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?)
}
