//! Says why jobs are not running, and what to do. Nothing here changes a job.
//!
//! Each check reports a `Finding`, which has a cause, a message and a fix. Checks that read jobs read only a sample.

mod finding;
mod jobs;
mod outboxes;
mod queue;
mod sample;
mod server;
mod tenants;
mod words;
mod workers;
mod workflows;

use self::finding::Subject;
pub use self::finding::{Cause, Finding, Severity};
use crate::{
    client::{Boxed, Client, Stats},
    error::Result,
};

const DEFAULT_SAMPLE: usize = 2000;

impl Client {
    /// Looks for what keeps a queue's jobs from running, as `rillwork doctor` does.
    ///
    /// It starts from counts that you have read: those of all the queue's groups, as
    /// [`QueueInfo::stats`](crate::QueueInfo::stats) gives them. It reads only this queue, and an error can
    /// be shown beside other queues' findings with [`Finding::unreadable`].
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let counts = client.queue_info("welcome").await?.stats().await?;
    /// for finding in client.examine("welcome", counts).await? {
    ///     println!("{}: {} {}", finding.cause(), finding.message(), finding.fix());
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(hidden)]
    pub fn examine(
        &self,
        queue: &str,
        counts: impl IntoIterator<Item = (Option<String>, Stats)>,
    ) -> Examine {
        Examine {
            client: self.clone(),
            queue: queue.to_owned(),
            counts: counts.into_iter().collect(),
            group: None,
            sample: DEFAULT_SAMPLE,
        }
    }

    /// Checks the servers' settings and the connection for anything that can lose jobs or stop them.
    #[doc(hidden)]
    pub async fn examine_servers(&self) -> Result<Vec<Finding>> {
        let mut findings = server::examine(self).await?;
        findings.extend(server::unverified_tls(self));
        Ok(findings)
    }
}

/// The checks of one queue, which run when this is awaited. Made by [`Client::examine`].
#[derive(Debug)]
#[must_use = "nothing is checked until this is awaited"]
pub struct Examine {
    client: Client,
    queue: String,
    counts: Vec<(Option<String>, Stats)>,
    group: Option<String>,
    sample: usize,
}

impl Examine {
    /// Checks only this group, and what the groups share.
    pub fn group(mut self, group: &str) -> Self {
        self.group = Some(group.to_owned());
        self
    }

    /// How many of each group's retries, running jobs, dead letters and suspended jobs to read: 2,000 of each by
    /// default. They show unknown kinds, undecodable payloads, crash loops and unread signals.
    ///
    /// With 0 no job is read, and a healthy queue costs only a look at its schedules, its cap and its workers.
    pub fn sample(mut self, jobs: usize) -> Self {
        self.sample = jobs;
        self
    }
}

impl IntoFuture for Examine {
    type Output = Result<Vec<Finding>>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { queue::examine(&self).await })
    }
}
