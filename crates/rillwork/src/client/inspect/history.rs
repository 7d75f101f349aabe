//! A group's outcomes by the minute.

use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;

use crate::{client::Client, error::Result, job::time, store::Outcomes};

const MINUTE_MILLIS: u64 = 60_000;

impl Client {
    /// What a group has done on a queue in each minute of the last `span`, up to a day, oldest first.
    /// The last minute is the present one.
    ///
    /// Workers send these counts with their heartbeats, so one that dies loses its last second's.
    pub async fn history(&self, queue: &str, group: &str, span: Duration) -> Result<Vec<Minute>> {
        let (layout, count) =
            (self.layout(queue, Some(group)).await?, time::millis(span).div_ceil(MINUTE_MILLIS));
        let mut shards = Vec::new();
        for partition in &layout.partitions {
            shards.push(self.store().history(partition, group, count.max(1)));
        }
        let mut minutes = Vec::<Minute>::new();
        for (first, rows) in try_join_all(shards).await? {
            if minutes.is_empty() {
                minutes = (first..)
                    .take(rows.len())
                    .map(|number| Minute { number, outcomes: Outcomes::default() })
                    .collect();
            }
            // The minute may have turned between two shards' replies.
            let own = minutes.iter_mut().skip_while(|minute| minute.number < first);
            for Minute { number, outcomes } in own {
                let row = usize::try_from(*number - first).ok().and_then(|index| rows.get(index));
                let Outcomes { done, failed, dead } = row.copied().unwrap_or_default();
                *outcomes = Outcomes {
                    done: outcomes.done + done,
                    failed: outcomes.failed + failed,
                    dead: outcomes.dead + dead,
                };
            }
        }
        Ok(minutes)
    }
}

/// What a group did on a queue in one minute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Minute {
    number: u64,
    outcomes: Outcomes,
}

impl Minute {
    /// When the minute began.
    pub fn start(&self) -> SystemTime {
        time::from_unix_millis(self.number.saturating_mul(MINUTE_MILLIS))
    }

    /// Jobs that succeeded.
    pub fn done(&self) -> u64 {
        self.outcomes.done
    }

    /// Attempts that failed, whether or not they were a job's last.
    pub fn failed(&self) -> u64 {
        self.outcomes.failed
    }

    /// Jobs that became dead letters.
    pub fn dead(&self) -> u64 {
        self.outcomes.dead
    }
}
