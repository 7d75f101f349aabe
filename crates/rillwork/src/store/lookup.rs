//! Fetching one job.

use super::{
    Command, Delivery, Entry, Lane, LocalAddress, Partition, Store, net::unexpected, on,
    script::script,
};
use crate::{
    error::Result,
    job::{Envelope, JobId, Priority},
};

pub(crate) enum Lookup {
    Job(Envelope, Option<Delivery>),
    OnlyRecord,
    Nothing,
}

impl Store {
    pub(crate) async fn fetch(
        &self,
        partition: &Partition,
        group: Option<&str>,
        job: LocalAddress,
    ) -> Result<Lookup> {
        let command = on(script!("job"), partition).arg(group.unwrap_or("").to_owned());
        self.look_up(partition, job.id, job.add_to(command)).await
    }

    /// Looks for a job of which only the id is known.
    pub(crate) async fn search(&self, partition: &Partition, id: JobId) -> Result<Lookup> {
        let place_in =
            |lane: Lane| Some((lane.priority(), Some(id.place_in(&partition.stream("", lane))?)));
        let mut firsts = Lane::ALL.into_iter().filter(|lane| lane.is_first());
        let (priority, entry) = firsts.find_map(place_in).unwrap_or((Priority::Normal, None));
        let job = LocalAddress { id, priority, is_tracked: false, entry };
        self.look_up(
            partition,
            id,
            job.add_to(on(script!("job"), partition).arg("")).arg(id.unix_millis()),
        )
        .await
    }

    async fn look_up(&self, partition: &Partition, id: JobId, command: Command) -> Result<Lookup> {
        let mut reply = self.eval(command).await?;
        Ok(match reply.number::<i64>()? {
            ..-1 => Lookup::Nothing,
            -1 => Lookup::OnlyRecord,
            0 => Lookup::Job(Envelope::from_value(reply.bytes()?, || id), None),
            lane => {
                let lane = Lane::try_from(lane).map_err(|()| unexpected("a lane"))?;
                // Only an entry of first deliveries can take its id from its stream.
                let Entry { job, delivery } =
                    Entry::parse(reply.item()?, &partition.stream("", lane), lane, 1)?;
                Lookup::Job(job, Some(delivery))
            }
        })
    }
}
