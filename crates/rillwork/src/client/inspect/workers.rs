//! A group's workers.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use futures_util::future::try_join_all;

use crate::{client::Client, error::Result, job::time, store::WorkerRow};

impl Client {
    /// A group's workers on a queue, by name. One that has died stays until its jobs are taken over.
    pub async fn workers(&self, queue: &str, group: &str) -> Result<Vec<WorkerInfo>> {
        let pending = self.xpending(queue, group).await?;
        let held: HashMap<_, _> = pending.consumers().collect();
        let layout = self.layout(queue, Some(group)).await?;
        let mut shards = Vec::new();
        for partition in &layout.partitions {
            shards.push(self.store().workers(partition, group));
        }
        // A dead worker stays only on the shards where it holds jobs.
        let mut rows: Vec<_> = try_join_all(shards).await?.into_iter().flatten().collect();
        rows.sort_by(|a, b| a.name.cmp(&b.name).then(b.seen.cmp(&a.seen)));
        rows.dedup_by(|other, kept| {
            let is_same = other.name == kept.name;
            kept.overdue += if is_same { other.overdue } else { 0 };
            is_same
        });
        let info =
            |row: WorkerRow| WorkerInfo { jobs: held.get(&*row.name).copied().unwrap_or(0), row };
        Ok(rows.into_iter().map(info).collect())
    }

    /// The workers that fell silent within the last day, without stopping in order, and have not come back: the last
    /// 10, oldest first. A worker moves here from [`workers`](Self::workers) once its jobs are taken over. On a queue
    /// with several shards, only the first shard is consulted.
    #[doc(hidden)]
    pub async fn lost_workers(&self, queue: &str, group: &str) -> Result<Vec<WorkerInfo>> {
        let home = self.layout(queue, Some(group)).await?.home;
        let rows = self.store().lost_workers(&home, group).await?;
        Ok(rows.into_iter().map(|row| WorkerInfo { row, jobs: 0 }).collect())
    }
}

/// A worker, as its heartbeats show it.
#[derive(Debug, Clone)]
pub struct WorkerInfo {
    row: WorkerRow,
    jobs: u64,
}

impl WorkerInfo {
    /// Its consumer name.
    pub fn name(&self) -> &str {
        &self.row.name
    }

    /// Whether its last heartbeat is within its lease.
    pub fn is_alive(&self) -> bool {
        self.row.is_alive
    }

    /// How many of the queue's jobs it holds.
    pub fn running(&self) -> u64 {
        self.jobs
    }

    /// How many of its attempts on this queue are far past their timeout, since their handlers never yield.
    pub fn overdue_attempts(&self) -> u64 {
        self.row.overdue
    }

    /// Its lease.
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.row.lease)
    }

    /// When it sent its last heartbeat.
    pub fn last_seen(&self) -> SystemTime {
        time::from_unix_millis(self.row.seen)
    }

    /// Since when its heartbeats have had no gap.
    pub fn in_contact_since(&self) -> SystemTime {
        time::from_unix_millis(self.row.since)
    }
}
