//! Walks a search through its queues and their shards.

use std::collections::VecDeque;

use super::{FoundJob, JobCursor, Jobs, Scope};
use crate::{
    error::{Error, ErrorKind, Result},
    job::hash_key,
    store::{Among, Layout, Partition, Query},
};

/// The most rows that one call gives.
pub(super) const PIECE: usize = 250;

/// The shards that are left to search, in the order of their queues' names.
pub(super) struct Shards<'a> {
    jobs: &'a Jobs,
    queues: VecDeque<String>,
    layout: Option<Layout>,
    shard: usize,
}

impl<'a> Shards<'a> {
    pub(super) async fn of(jobs: &'a Jobs) -> Result<Self> {
        jobs.filter.check()?;
        if jobs.after.as_ref().is_some_and(|after| after.search != jobs.search_mark()) {
            let message = "this cursor is from a search with other tags; start again without it";
            return Err(Error::invalid(message));
        }
        let mut queues = match &jobs.scope {
            Scope::All => jobs.client.queues().await?,
            Scope::Queue(queue) => vec![queue.clone()],
            Scope::Queues(queues) => queues.clone(),
            Scope::Job(job) => vec![job.queue().to_owned()],
        };
        queues.sort();
        queues.dedup();
        queues.retain(|queue| jobs.after.as_ref().is_none_or(|after| *queue >= after.queue));
        Ok(Self { jobs, queues: queues.into(), layout: None, shard: 0 })
    }

    /// The next shard, with its queue's layout.
    pub(super) async fn next(&mut self) -> Result<Option<(&Layout, &Partition)>> {
        self.shard += 1;
        while self.layout.as_ref().is_none_or(|layout| self.shard >= layout.partitions.len()) {
            let Some(queue) = self.queues.pop_front() else { return Ok(None) };
            let resumed = self.jobs.after.as_ref().filter(|after| after.queue == queue);
            self.shard = resumed.map_or(0, |after| after.shard);
            self.layout = self.layout_of(&queue).await?;
        }
        Ok(self.layout.as_ref().map(|layout| (layout, &layout.partitions[self.shard])))
    }

    /// Where the search goes on after the present shard, unless that is the last.
    pub(super) fn cursor_after(&self, scanned: u64) -> Option<JobCursor> {
        let layout = self.layout.as_ref().filter(|it| self.shard + 1 < it.partitions.len());
        let (queue, shard) = match layout {
            Some(layout) => (layout.home.queue.to_string(), self.shard + 1),
            None => (self.queues.front()?.clone(), 0),
        };
        Some(JobCursor { search: self.jobs.search_mark(), queue, shard, scanned, within: None })
    }

    /// The layout of a queue to search. In a search of several queues, one that is gone or lacks the group gives
    /// `None`.
    async fn layout_of(&self, queue: &str) -> Result<Option<Layout>> {
        let Jobs { client, scope, filter, .. } = self.jobs;
        match (client.layout(queue, filter.group.as_deref()).await, scope) {
            (Ok(mut layout), Scope::Job(job)) => {
                layout.partitions.retain(|partition| *partition == *job.address.partition);
                Ok(Some(layout))
            }
            (Ok(layout), Scope::Queue(_)) => Ok(Some(layout)),
            (Ok(layout), _) => {
                let has_group = filter.group.as_ref().is_none_or(|it| layout.groups.contains(it));
                Ok(has_group.then_some(layout))
            }
            (Err(error), Scope::Queue(_) | Scope::Job(_)) => Err(error),
            (Err(error), _) => match error.kind() {
                ErrorKind::UnknownQueue | ErrorKind::UnknownGroup => Ok(None),
                _ => Err(in_queue(error, queue)),
            },
        }
    }
}

fn in_queue(error: Error, queue: &str) -> Error {
    error.context(format_args!("cannot search the queue {queue:?}"))
}

impl Jobs {
    /// Tells apart searches that go through jobs in different orders: a scan, and the index of each tag. Resuming one
    /// at a position in another would skip jobs.
    pub(super) fn search_mark(&self) -> u32 {
        self.filter.tags.first().map_or(0, |tag| hash_key(tag))
    }

    pub(super) fn query(&self) -> Query<'_> {
        let among = match (&self.scope, self.filter.tags.first()) {
            (Scope::Job(job), _) => Among::Only(job.address.local),
            (_, Some(tag)) => Among::Tagged(tag),
            (_, None) => Among::All,
        };
        let states: Vec<_> = self.filter.states.iter().map(ToString::to_string).collect();
        let group = self.filter.group.as_deref();
        Query { group, states: states.join(" "), among, with_remains: false }
    }

    /// The next jobs that Redis picks on a shard, and where to go on.
    pub(super) async fn piece(
        &self,
        partition: &Partition,
        query: &Query<'_>,
        cursor: Option<&str>,
        most: usize,
    ) -> Result<(Vec<FoundJob>, Option<String>)> {
        let piece = self.client.store().find(partition, query, cursor, most).await;
        let piece = piece.map_err(|error| in_queue(error, &partition.queue))?;
        let jobs = piece.rows.into_iter().map(|row| FoundJob::new(&self.client, partition, row));
        Ok((jobs.collect(), piece.next))
    }
}
