//! The library's paged listings, as streams.

use futures_util::{
    StreamExt, TryStreamExt, future,
    stream::{self, LocalBoxStream},
};
use rillwork::{
    Client, Cursor, DeadLetter, DeadLetters, DelayedJob, DelayedJobs, ErrorKind, Page, Result,
    SuspendedJob,
};

const PAGE: usize = 250;

pub(crate) type Items<T> = LocalBoxStream<'static, Result<T>>;

/// `fetch` takes a page's size, and the position that it follows.
pub(crate) fn all<T: 'static, F>(fetch: impl Fn(usize, Option<Cursor>) -> F + 'static) -> Items<T>
where
    F: IntoFuture<Output = Result<Page<T>>> + 'static,
{
    let pages = stream::try_unfold(Some(None), move |after| {
        let request = after.map(|after| fetch(PAGE, after));
        async move {
            let Some(request) = request else { return Ok(None) };
            let page = request.await?;
            let next = page.next().map(Some);
            Result::<_>::Ok(Some((stream::iter(page).map(Ok), next)))
        }
    });
    pages.try_flatten().boxed_local()
}

pub(crate) fn letters(dead: DeadLetters) -> Items<DeadLetter> {
    all(move |size, after| dead.list().limit(size).after(after))
}

pub(crate) fn delayed(jobs: DelayedJobs) -> Items<DelayedJob> {
    all(move |size, after| jobs.list().limit(size).after(after))
}

pub(crate) fn suspended(client: &Client, queue: &str, group: &str) -> Items<SuspendedJob> {
    let (client, queue, group) = (client.clone(), queue.to_owned(), group.to_owned());
    all(move |size, after| client.suspended(&queue, &group).limit(size).after(after))
}

/// A group's items, which end early if the group is deleted, since they are deleted with it.
pub(crate) fn of_group<T: 'static>(items: Items<T>) -> Items<T> {
    let is_deleted = |item: &Result<T>| {
        item.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownGroup)
    };
    items.take_while(move |item| future::ready(!is_deleted(item))).boxed_local()
}

/// Merges streams that are each sorted by `key`.
pub(crate) fn merge<T: 'static, K: Ord + 'static>(
    sources: Vec<Items<T>>,
    key: fn(&T) -> K,
) -> Items<T> {
    let lanes: Vec<_> = sources.into_iter().map(|source| (None, source.fuse())).collect();
    let merged = stream::try_unfold(lanes, move |mut lanes| async move {
        for (head, source) in lanes.iter_mut().filter(|(head, _)| head.is_none()) {
            *head = source.try_next().await?;
        }
        let heads = lanes.iter_mut().map(|(head, _)| head).filter(|head| head.is_some());
        let first = heads.min_by_key(|head| head.as_ref().map(key)).and_then(Option::take);
        Ok(first.map(|item| (item, lanes)))
    });
    merged.boxed_local()
}

/// How much of a listing to show.
#[derive(clap::Args)]
pub(crate) struct Length {
    /// Show at most this many
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = Self::default().limit, value_parser = crate::parse::positive::<usize>)]
    limit: usize,
    /// Show them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Default for Length {
    fn default() -> Self {
        Self { limit: 50, all: false }
    }
}

impl Length {
    pub(crate) fn most(&self) -> usize {
        if self.all { usize::MAX } else { self.limit }
    }
}
