//! What the pages read from Redis, in bounded amounts.

mod cache;
mod census;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use rillwork::{Client, Error, ErrorKind, Result};

use self::cache::Cache;
pub(crate) use self::census::Census;

/// How many queues one reading asks about at once.
const CONCURRENCY: usize = 16;
const COUNTS_LIFE: Duration = Duration::from_secs(1);

pub(crate) struct Data {
    pub(crate) client: Client,
    census: Cache<(), Census>,
}

impl Data {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, census: Cache::new() }
    }

    pub(crate) async fn census(&self) -> Result<Arc<Census>> {
        self.census.get((), COUNTS_LIFE, Census::take(&self.client)).await
    }
}

/// Reads something for each item, a few at a time, and keeps their order.
pub(crate) fn each<I, T, F: Future<Output = Result<T>>>(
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
