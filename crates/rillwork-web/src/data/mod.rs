//! What the pages read from Redis, in bounded amounts.

mod cache;
mod causes;
mod census;
mod trend;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use rillwork::{Client, Cursor, DeadLetters, Error, ErrorKind, Result, ScheduleInfo, WorkerInfo};
use tokio::sync::Semaphore;

use self::cache::Cache;
pub(crate) use self::{
    causes::{Cause, CauseKey, Digest, letters_of},
    census::{Census, Place, Row},
    trend::{Bucket, Range, Trend},
};

/// How many queues one reading asks about at once.
const CONCURRENCY: usize = 16;
const COUNTS_LIFE: Duration = Duration::from_secs(1);
const DIGEST_LIFE: Duration = Duration::from_secs(5);

pub(crate) struct Data {
    pub(crate) client: Client,
    census: Cache<(), Census>,
    trends: Cache<Range, Survey<Trend>>,
    workers: Cache<(), Survey<Vec<WorkerInfo>>>,
    schedules: Cache<(), Survey<Vec<ScheduleInfo>>>,
    digests: Cache<(Place, Option<String>, usize), Digest>,
}

impl Data {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            census: Cache::new(),
            trends: Cache::new(),
            workers: Cache::new(),
            schedules: Cache::new(),
            digests: Cache::new(),
        }
    }

    pub(crate) async fn census(&self) -> Result<Arc<Census>> {
        self.census.get((), COUNTS_LIFE, Census::take(&self.client)).await
    }

    pub(crate) async fn trends(&self, census: &Census, range: Range) -> Result<Arc<Survey<Trend>>> {
        let places = census.rows.iter().map(|row| row.place.clone()).collect();
        // Redis takes milliseconds over a day's history, and workers would wait behind a row of those.
        let turns = &Semaphore::new(if range == Range::default() { CONCURRENCY } else { 2 });
        let read = survey(places, |place| async move {
            let _turn = turns.acquire().await;
            self.trend(&place, range).await
        });
        self.trends.get(range, range.life, read).await
    }

    pub(crate) async fn trend(&self, place: &Place, range: Range) -> Result<Trend> {
        let minutes = self.client.history(&place.queue, place.group_to_ask(), range.span()).await?;
        Ok(Trend::new(&minutes, range))
    }

    pub(crate) async fn workers(&self, census: &Census) -> Result<Arc<Survey<Vec<WorkerInfo>>>> {
        // A silent worker matters for as long as it holds jobs.
        let busy = census.rows.iter().filter(|row| row.stats.workers() + row.stats.running() > 0);
        let read = survey(busy.map(|row| row.place.clone()).collect(), |place| async move {
            self.client.workers(&place.queue, &place.group).await
        });
        self.workers.get((), COUNTS_LIFE, read).await
    }

    pub(crate) async fn schedules(
        &self,
        census: &Census,
    ) -> Result<Arc<Survey<Vec<ScheduleInfo>>>> {
        let mut places: Vec<_> = census.rows.iter().map(|row| row.place.clone()).collect();
        places.dedup_by(|a, b| a.queue == b.queue);
        let read =
            survey(places, |place| async move { self.client.schedules(&place.queue).list().await });
        self.schedules.get((), COUNTS_LIFE, read).await
    }

    pub(crate) fn dead_letters(&self, place: &Place) -> DeadLetters {
        self.client.dead_letters(&place.queue, place.group_to_ask())
    }

    pub(crate) async fn digest(
        &self,
        place: &Place,
        from: Option<Cursor>,
        most: usize,
    ) -> Result<Arc<Digest>> {
        let key = (place.clone(), from.map(|cursor| cursor.to_string()), most);
        self.digests.get(key, DIGEST_LIFE, Digest::read(self.dead_letters(place), from, most)).await
    }

    /// After a change, so that the next page shows it.
    pub(crate) fn forget(&self) {
        self.census.clear();
        self.digests.clear();
    }
}

/// Something read from many places, where one that is damaged must not hide the others.
pub(crate) struct Survey<T> {
    pub(crate) found: Vec<(Place, T)>,
    pub(crate) unreadable: Vec<(String, Error)>,
}

pub(crate) async fn survey<T, F: Future<Output = Result<T>>>(
    places: Vec<Place>,
    mut read: impl FnMut(Place) -> F,
) -> Result<Survey<T>> {
    let outcomes = each(places, |place| {
        let reading = read(place.clone());
        async move {
            match reading.await {
                Err(error) if !is_about_one_queue(&error) => Err(error),
                outcome => Ok((place, outcome)),
            }
        }
    });
    let mut survey = Survey { found: Vec::new(), unreadable: Vec::new() };
    for (place, outcome) in outcomes.await? {
        match outcome {
            Ok(value) => survey.found.push((place, value)),
            Err(error) if is_gone(&error) => {}
            Err(error) => survey.unreadable.push((place.queue, error)),
        }
    }
    Ok(survey)
}

/// Reads something for each item, a few at a time, and keeps their order.
fn each<I, T, F: Future<Output = Result<T>>>(
    items: impl IntoIterator<Item = I>,
    read: impl FnMut(I) -> F,
) -> impl Future<Output = Result<Vec<T>>> {
    let reads: Vec<_> = items.into_iter().map(read).collect();
    stream::iter(reads).buffered(CONCURRENCY).try_collect()
}

/// Whether what was just listed has been deleted since.
fn is_gone(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::UnknownQueue | ErrorKind::UnknownGroup)
}

fn is_about_one_queue(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Auth | ErrorKind::Tls)
}
