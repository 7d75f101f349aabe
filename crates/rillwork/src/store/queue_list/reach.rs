//! Finding the queues that can be read while part of a cluster is down.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::store::{
    Command, Partition, Store, keys,
    net::{Absent, slot_of},
};
use crate::{
    error::{Error, Result},
    job::name,
};

const QUEUES_AT_ONCE: usize = 16;
const KEYS_IN_A_STEP: usize = 1000;
const MOST_STEPS: usize = 200;

#[derive(Debug, Clone, Default)]
pub(crate) struct Reachable {
    pub(crate) queues: Vec<String>,
    pub(crate) cut_off: Vec<(String, Error)>,
    pub(crate) outages: Vec<Error>,
    pub(crate) is_complete: bool,
}

impl Store {
    pub(crate) async fn reachable(&self, known: &[String]) -> Result<Reachable> {
        let absent = self.roll_call().await?;
        let is_complete =
            self.expect_present(&absent, slot_of(&keys::queue_list(&self.prefix))).is_ok();
        let mut found = Reachable { outages: absent.errors(), is_complete, ..Reachable::default() };
        if found.outages.is_empty() {
            return Ok(Reachable { queues: self.queues().await?, ..found });
        }
        let names = if is_complete {
            self.queues().await?
        } else if known.is_empty() {
            self.scan_for_queues(&absent.present).await?
        } else {
            known.to_vec()
        };
        let checks: Vec<_> = names.iter().map(|queue| self.check_shards(&absent, queue)).collect();
        let checks: Vec<_> = stream::iter(checks).buffered(QUEUES_AT_ONCE).collect().await;
        for (queue, check) in names.into_iter().zip(checks) {
            match check {
                Err(error) if error.is_transient() => found.cut_off.push((queue, error)),
                // It has been deleted since it was known.
                Ok(false) if !is_complete => {}
                // Any other trouble is the queue's own, which reading it will show.
                _ => found.queues.push(queue),
            }
        }
        Ok(found)
    }

    /// Fails if a shard is on an absent primary, and otherwise says whether the queue exists.
    async fn check_shards(&self, absent: &Absent, queue: &str) -> Result<bool> {
        self.expect_present(absent, Partition::home(&self.prefix, queue).slot)?;
        let Some(layout) = self.describe(queue).await? else { return Ok(false) };
        layout.partitions.iter().try_for_each(|shard| self.expect_present(absent, shard.slot))?;
        Ok(true)
    }

    /// The queues whose first shards are on the primaries of these slots, as far as a bounded search finds them.
    async fn scan_for_queues(&self, slots: &[u16]) -> Result<Vec<String>> {
        let (start, end) = (format!("{}:{{", self.prefix), "}:meta");
        let mut queues = BTreeSet::new();
        for &slot in slots {
            let mut cursor = "0".to_owned();
            for _ in 0..MOST_STEPS {
                let scan = Command::new("SCAN", slot).args([
                    cursor,
                    "MATCH".into(),
                    format!("{start}*{end}"),
                ]);
                let mut reply = match self.call(&scan.arg("COUNT").arg(KEYS_IN_A_STEP)).await {
                    // The user may lack the right, and the caller is told anyway that there may be more.
                    Err(error) if !error.is_transient() => break,
                    reply => reply?.list()?,
                };
                cursor = reply.text()?;
                let keys = reply.texts()?;
                let names =
                    keys.iter().filter_map(|key| key.strip_prefix(&start)?.strip_suffix(end));
                queues.extend(names.filter(|it| name::check_queue(it).is_ok()).map(str::to_owned));
                if cursor == "0" {
                    break;
                }
            }
        }
        Ok(queues.into_iter().collect())
    }
}
