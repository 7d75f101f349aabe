//! What the pages read from Redis, in bounded amounts.

mod cache;
mod causes;
mod census;
mod tree;
mod trend;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rillwork::{
    Client, Cursor, DeadLetters, Error, QueueInfo, Result, ScheduleInfo, Survey, Tenants,
    WorkerInfo,
};
use tokio::sync::Semaphore;

use self::cache::Cache;
pub(crate) use self::{
    causes::{Cause, CauseKey, Digest, letters_of},
    census::{Census, QueueGroup, Row},
    tree::{Branch, Node, Span, Tree},
    trend::{Bucket, Range, Trend},
};

const COUNTS_LIFE: Duration = Duration::from_secs(1);
/// Counting them takes longer the more there are.
const TENANTS_LIFE: Duration = Duration::from_secs(3);
const DIGEST_LIFE: Duration = Duration::from_secs(5);

pub(crate) struct Data {
    pub(crate) client: Client,
    census: Cache<(), Census>,
    trends: Cache<Range, ByGroup<Trend>>,
    workers: Cache<(), ByGroup<Vec<WorkerInfo>>>,
    tenants: Cache<(), ByGroup<Tenants>>,
    schedules: Cache<(), Survey<Vec<ScheduleInfo>>>,
    digests: Cache<(QueueGroup, Option<String>, usize), Digest>,
}

impl Data {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            census: Cache::new(),
            trends: Cache::new(),
            workers: Cache::new(),
            tenants: Cache::new(),
            schedules: Cache::new(),
            digests: Cache::new(),
        }
    }

    pub(crate) async fn census(&self) -> Result<Arc<Census>> {
        self.census.get((), COUNTS_LIFE, Census::take(&self.client)).await
    }

    pub(crate) async fn trends(
        &self,
        census: &Census,
        range: Range,
    ) -> Result<Arc<ByGroup<Trend>>> {
        let targets = census.rows.iter().map(|row| row.target.clone()).collect();
        // Redis takes milliseconds over a day's history, and workers would wait behind a row of those.
        let turns =
            &Semaphore::new(if range == Range::default() { Semaphore::MAX_PERMITS } else { 2 });
        let read = read_groups(&self.client, targets, |target| async move {
            let _turn = turns.acquire().await;
            self.trend(&target, range).await
        });
        self.trends.get(range, range.life, read).await
    }

    pub(crate) async fn trend(&self, target: &QueueGroup, range: Range) -> Result<Trend> {
        let minutes =
            self.client.history(&target.queue, target.group_to_ask(), range.span()).await?;
        Ok(Trend::new(&minutes, range))
    }

    pub(crate) async fn workers(&self, census: &Census) -> Result<Arc<ByGroup<Vec<WorkerInfo>>>> {
        // A silent worker matters for as long as it holds jobs.
        let busy = census.rows.iter().filter(|row| row.stats.workers() + row.stats.running() > 0);
        let read = read_groups(
            &self.client,
            busy.map(|row| row.target.clone()).collect(),
            |target| async move { self.client.workers(&target.queue, &target.group).await },
        );
        self.workers.get((), COUNTS_LIFE, read).await
    }

    pub(crate) async fn tenants(&self, census: &Census) -> Result<Arc<ByGroup<Tenants>>> {
        let targets = census.rows.iter().map(|row| row.target.clone()).collect();
        let read = read_groups(&self.client, targets, |target| async move {
            self.client.tenants(&target.queue, target.group_to_ask()).await
        });
        self.tenants.get((), TENANTS_LIFE, read).await
    }

    pub(crate) async fn schedules(
        &self,
        census: &Census,
    ) -> Result<Arc<Survey<Vec<ScheduleInfo>>>> {
        let mut queues: Vec<_> = census.rows.iter().map(|row| row.target.queue.clone()).collect();
        queues.dedup();
        let read = self.client.survey(&queues, |queue| async move {
            self.client.schedules(queue.name()).list().await
        });
        self.schedules.get((), COUNTS_LIFE, read).await
    }

    pub(crate) fn dead_letters(&self, target: &QueueGroup) -> DeadLetters {
        self.client.dead_letters(&target.queue, target.group_to_ask())
    }

    pub(crate) async fn digest(
        &self,
        target: &QueueGroup,
        from: Option<Cursor>,
        most: usize,
    ) -> Result<Arc<Digest>> {
        let key = (target.clone(), from.map(|cursor| cursor.to_string()), most);
        self.digests
            .get(key, DIGEST_LIFE, Digest::read(self.dead_letters(target), from, most))
            .await
    }

    /// After a change, so that the next page shows it.
    pub(crate) fn forget(&self) {
        self.census.clear();
        self.tenants.clear();
        self.digests.clear();
    }
}

/// What was read for each of many groups.
pub(crate) struct ByGroup<T> {
    pub(crate) found: Vec<(QueueGroup, T)>,
    pub(crate) unreadable: Vec<(String, Error)>,
}

/// Surveys the queues of these groups. A group that was deleted since the census is left out.
pub(crate) async fn read_groups<T, F: Future<Output = Result<T>>>(
    client: &Client,
    targets: Vec<QueueGroup>,
    read: impl Fn(QueueGroup) -> F,
) -> Result<ByGroup<T>> {
    let mut by_queue = BTreeMap::<_, Vec<_>>::new();
    for target in targets {
        by_queue.entry(target.queue.clone()).or_default().push(target);
    }
    let (queues, read) = (by_queue.keys().cloned().collect::<Vec<_>>(), &read);
    let read_queue = |queue: QueueInfo| {
        let mut targets = by_queue.get(queue.name()).cloned().unwrap_or_default();
        targets.retain(|target| target.is_on(&queue));
        async move {
            let mut found = Vec::new();
            for target in targets {
                found.push((target.clone(), read(target).await?));
            }
            Ok(found)
        }
    };
    let mut survey = client.survey(&queues, read_queue).await?;
    let found = survey.take_found().into_iter().flat_map(|(_, found)| found).collect();
    Ok(ByGroup { found, unreadable: survey.unreadable().to_vec() })
}
