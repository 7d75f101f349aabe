//! All that is here for format 1: its way of limiting keys, and the upgrade that leaves it.

use std::time::Duration;

use tokio::time::{self, Instant};

use crate::{
    error::{Error, ErrorKind, Result},
    store::{Partition, Pauses, Store, on, script::script},
};

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

enum Step {
    Done,
    More { cursor: String },
    InUse { workers: Vec<String> },
}

impl Store {
    /// Moves a queue's partitions to format 2, and says whether any had steps left. Until `deadline` it waits for
    /// workers that know only format 1 to go.
    pub(crate) async fn upgrade(
        &self,
        partitions: &[Partition],
        deadline: Instant,
    ) -> Result<bool> {
        let (mut has_worked, mut pauses) = (false, Pauses::up_to(LONGEST_PAUSE));
        // No shard is changed before all have been checked. The first then shuts out workers that start later.
        for is_checking in [true, false] {
            for partition in partitions {
                let mut cursor = (!is_checking).then(|| "0".to_owned());
                loop {
                    match self.upgrade_step(partition, cursor.clone()).await? {
                        Step::Done => break,
                        Step::More { cursor: next } => {
                            has_worked = true;
                            let Some(cursor) = &mut cursor else { break };
                            *cursor = next;
                        }
                        Step::InUse { workers } if Instant::now() >= deadline => {
                            return Err(in_use(partition, &workers));
                        }
                        Step::InUse { .. } => time::sleep(pauses.next()).await,
                    }
                }
            }
        }
        Ok(has_worked)
    }

    async fn upgrade_step(&self, partition: &Partition, cursor: Option<String>) -> Result<Step> {
        let mut reply = self.eval(on(script!("format1/upgrade"), partition).args(cursor)).await?;
        let (outcome, cursor, workers) = (reply.number::<u8>()?, reply.text()?, reply.texts()?);
        Ok(match outcome {
            0 => Step::Done,
            1 => Step::More { cursor },
            _ => Step::InUse { workers },
        })
    }
}

fn in_use(partition: &Partition, workers: &[String]) -> Error {
    let message = format!(
        "the queue {:?} has live workers that know only format 1, such as {}; upgrade or stop them first",
        partition.queue,
        workers.join(", ")
    );
    Error::new(ErrorKind::InUse, message)
}
