//! The counts of every group on every queue.

use std::{cmp::Reverse, fmt};

use rillwork::{Client, Error, Result, Stats};

use super::{each, is_about_one_queue, is_gone};

/// Any name will do to count a queue that has no group.
const FIRST_GROUP: &str = "first";

/// A group on a queue. The group is empty where the queue has none yet.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) queue: String,
    pub(crate) group: String,
}

impl Place {
    /// A name that the client accepts even where the queue has no group.
    pub(crate) fn group_to_ask(&self) -> &str {
        if self.group.is_empty() { FIRST_GROUP } else { &self.group }
    }
}

/// As in a URL. No name has an `@`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            "" => f.write_str(&self.queue),
            group => write!(f, "{}@{group}", self.queue),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) place: Place,
    pub(crate) stats: Stats,
}

#[derive(Debug, Default)]
pub(crate) struct Census {
    /// By queue name, then oldest group first.
    pub(crate) rows: Vec<Row>,
    /// Queues that could not be read, which must not hide the others.
    pub(crate) unreadable: Vec<(String, Error)>,
}

impl Census {
    pub(super) async fn take(client: &Client) -> Result<Self> {
        let queues = client.queues().await?;
        let counted = each(&queues, |queue| async move {
            match count(client, queue).await {
                Err(error) if !is_about_one_queue(&error) => Err(error),
                outcome => Ok(outcome),
            }
        });
        let mut census = Self::default();
        for (queue, outcome) in queues.iter().zip(counted.await?) {
            match outcome {
                Ok(rows) => census.rows.extend(rows),
                Err(error) if is_gone(&error) => {}
                Err(error) => census.unreadable.push((queue.clone(), error)),
            }
        }
        Ok(census)
    }

    /// The places where `count` is not zero, the highest first, with that count.
    pub(crate) fn ranked(&self, count: impl Fn(&Stats) -> u64) -> Vec<(Place, u64)> {
        let counted = self.rows.iter().map(|row| (row.place.clone(), count(&row.stats)));
        let mut ranked: Vec<_> = counted.filter(|(_, count)| *count > 0).collect();
        ranked.sort_by_key(|(_, count)| Reverse(*count));
        ranked
    }
}

async fn count(client: &Client, queue: &str) -> Result<Vec<Row>> {
    let mut groups = client.groups(queue).await?;
    if groups.is_empty() {
        groups.push(String::new());
    }
    let mut rows = Vec::new();
    for group in groups {
        let place = Place { queue: queue.to_owned(), group };
        match client.stats(queue, place.group_to_ask()).await {
            Ok(stats) => rows.push(Row { place, stats }),
            Err(error) if is_gone(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(rows)
}
