//! The jobs that workers hold.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;

use super::{
    page::{Window, window_setters},
    stored_job::deref_to_stored_job,
};
use crate::{
    client::{Boxed, Client, Cursor, Page, StoredJob},
    error::{Error, Result},
    job::time::MAX_DELAY,
    store::Lane,
};

impl Client {
    /// Looks at the jobs that a group's workers have taken and not finished.
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let count = client.xpending("welcome", "mailers").await?.count();
    ///
    /// let a_while = std::time::Duration::from_secs(10);
    /// for entry in client.xpending("welcome", "mailers").entries().min_idle(a_while).await? {
    ///     println!("{} has been silent about {}", entry.consumer(), entry.id());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn xpending(&self, queue: &str, group: &str) -> Pending {
        Pending { client: self.clone(), queue: queue.to_owned(), group: group.to_owned() }
    }
}

/// Await this for a [`PendingSummary`], or ask for its [`entries`](Self::entries).
#[derive(Debug, Clone)]
#[must_use = "nothing is fetched until this is awaited"]
pub struct Pending {
    client: Client,
    queue: String,
    group: String,
}

impl Pending {
    /// Lists the pending jobs themselves, oldest entry first.
    pub fn entries(self) -> PendingEntries {
        PendingEntries { of: self, window: Window::FIRST, min_idle: Duration::ZERO, consumer: None }
    }
}

impl IntoFuture for Pending {
    type Output = Result<PendingSummary>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let layout = self.client.layout(&self.queue, Some(&self.group)).await?;
            let mut shards = Vec::new();
            for partition in &layout.partitions {
                shards.push(self.client.store().pending_summary(partition, &self.group));
            }
            let mut consumers = BTreeMap::new();
            for (count, consumer) in try_join_all(shards).await?.into_iter().flatten() {
                *consumers.entry(consumer).or_default() += count;
            }
            Ok(PendingSummary { consumers })
        })
    }
}

/// How many jobs a group's workers hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingSummary {
    consumers: BTreeMap<String, u64>,
}

impl PendingSummary {
    /// The number of pending jobs.
    pub fn count(&self) -> u64 {
        self.consumers.values().sum()
    }

    /// Each consumer that holds jobs, by name, with how many.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.consumers.iter().map(|(name, &count)| (name.as_str(), count))
    }
}

/// A request for a page of pending jobs, sent when this is awaited.
#[derive(Debug, Clone)]
#[must_use = "nothing is fetched until this is awaited"]
pub struct PendingEntries {
    of: Pending,
    window: Window,
    min_idle: Duration,
    consumer: Option<String>,
}

impl PendingEntries {
    /// Only jobs whose lease was last renewed at least this long ago.
    pub fn min_idle(self, min_idle: Duration) -> Self {
        Self { min_idle: min_idle.min(MAX_DELAY), ..self }
    }

    /// Only jobs that this consumer holds.
    pub fn consumer(self, consumer: impl Into<String>) -> Self {
        Self { consumer: Some(consumer.into()), ..self }
    }

    window_setters!();
}

impl IntoFuture for PendingEntries {
    type Output = Result<Page<PendingEntry>>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let Self { of: Pending { client, queue, group }, window, min_idle, consumer } = &self;
            let most = window.rows()?;
            let layout = client.layout(queue, Some(group)).await?;
            let mut parts = Vec::new();
            for partition in &layout.partitions {
                for &lane in Lane::in_use(layout.has_priorities) {
                    let part = partition.shard * Lane::ALL.len() + lane.index();
                    parts.push(async move {
                        let (stream, start) =
                            ((partition, &**group, lane), Cursor::start_in(window.after, part));
                        let rows = client.store().pending_page(
                            stream,
                            start,
                            most,
                            *min_idle,
                            consumer.clone(),
                        );
                        Ok::<_, Error>(rows.await?.map(|row| {
                            let (delivery, job) = (
                                row.entry.delivery,
                                StoredJob::new(
                                    client,
                                    partition,
                                    row.entry.job,
                                    Some(row.entry.delivery),
                                ),
                            );
                            let (consumer, idle, deliveries) =
                                (row.consumer, row.idle, delivery.count);
                            (
                                Cursor::of_entry(delivery.entry, part),
                                PendingEntry { job, consumer, idle, deliveries },
                            )
                        }))
                    });
                }
            }
            Ok(Page::merge(try_join_all(parts).await?, window.limit))
        })
    }
}

/// A job that a worker holds. It is also a [`StoredJob`].
#[derive(Debug, Clone)]
pub struct PendingEntry {
    job: StoredJob,
    consumer: String,
    idle: Duration,
    deliveries: u32,
}

impl PendingEntry {
    /// The consumer name of the worker that holds the job.
    pub fn consumer(&self) -> &str {
        &self.consumer
    }

    /// The time since the job was delivered or its lease renewed. A live worker keeps it short.
    pub fn idle(&self) -> Duration {
        self.idle
    }

    /// How often this entry has been delivered. Above 1, it was taken over from a silent worker.
    pub fn deliveries(&self) -> u32 {
        self.deliveries
    }
}

deref_to_stored_job!(PendingEntry);
