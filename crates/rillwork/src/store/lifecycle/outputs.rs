//! Hearing that tracked jobs have ended, and fetching their outputs.

use bytes::Bytes;

use crate::store::{Partition, Store, net::Subscriber, on, script::script};
use crate::{error::Result, job::JobId};

/// What a tracked job's record shows.
pub(crate) enum Recorded {
    Output(Bytes),
    /// The job has not ended, unless it never existed or its record is gone.
    NoEnd,
    /// It may have ended in some other way than success, which only [`Store::standings`] can tell.
    Other,
}

impl Store {
    /// What the records of the first of these jobs show for a group, by default the primary one. Gives nothing if there
    /// is no such queue or group.
    pub(crate) async fn outputs(
        &self,
        (partition, group): (&Partition, Option<&str>),
        jobs: impl Iterator<Item = JobId>,
    ) -> Result<Option<Vec<Recorded>>> {
        let command =
            on(script!("lifecycle/outputs"), partition).arg(group.unwrap_or("").to_owned());
        let mut reply = self.eval(command.args(jobs)).await?;
        let is_known = reply.flag()?;
        let items = reply.list()?.map(|item| {
            Ok(if item.is_text() {
                Recorded::Output(item.bytes()?)
            } else if item.number::<u8>()? == 0 {
                Recorded::NoEnd
            } else {
                Recorded::Other
            })
        });
        Ok(is_known.then_some(items.collect::<Result<_>>()?))
    }
}

/// Hears of tracked jobs that end.
pub(crate) struct EndListener(Subscriber);

impl EndListener {
    /// `listener` gets the jobs that have ended together.
    pub(crate) fn new(listener: impl Fn(&[JobId]) + Send + Sync + 'static) -> Self {
        Self(Subscriber::new(move |_, text| {
            let ids = std::str::from_utf8(text).unwrap_or_default().split(' ');
            listener(&ids.filter_map(|id| id.parse().ok()).collect::<Vec<_>>());
        }))
    }

    /// Whether ends may have gone unheard since the last call of [`follow`](Self::follow).
    pub(crate) fn has_lost_a_connection(&self) -> bool {
        self.0.has_lost_a_connection()
    }

    pub(crate) async fn follow(&mut self, store: &Store, partitions: &[&Partition]) -> Result<()> {
        let channels = partitions.iter().map(|partition| partition.result_channel()).collect();
        self.0.follow(&store.link, channels).await
    }
}
