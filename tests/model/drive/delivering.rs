//! Enqueueing as the relay of a SQL outbox does: a `Courier` delivers parcels, and may deliver them again.

use rillwork::{
    ErrorKind,
    outbox::{self, Courier, Parcel, Stamp},
};

use super::enqueueing::new_job;
use crate::{
    breach::{Checked, Kind},
    case::{Number, Spec},
    reference::{Consignment, Intake},
    rig::{QUEUE, Rig},
};

impl Rig<'_> {
    pub(super) async fn deliver(&mut self, jobs: &[Spec]) -> Checked {
        let Some(first) = jobs.first().map(|job| job.number) else { return Ok(()) };
        let pack = |spec| {
            Parcel::from_bytes(Parcel::pack(&self.client, new_job(spec, self.setup))?.to_bytes())
        };
        let parcels = jobs.iter().map(pack).collect::<Result<Vec<_>, _>>()?;
        let shards = match self.courier.route(&parcels).await {
            Err(_) if self.excuses_error() => self.courier.route(&parcels).await,
            outcome => outcome,
        }?;
        let mut stamped = Vec::new();
        for ((spec, parcel), shard) in jobs.iter().zip(parcels).zip(shards) {
            // Even the failing command must not cause an error for a single parcel: a relay would set its row aside.
            stamped.push((Stamp::new(self.source, spec.number.into(), shard?), parcel));
        }
        self.parcels.insert(first, stamped);
        self.expected.consignments.insert(first, Consignment { jobs: jobs.to_vec(), taken: 0 });
        self.send(first).await?;
        // A source may not send higher numbers while lower ones are untaken, so later parcels then get a new source.
        self.source += u128::from(!self.expected.consignments[&first].is_taken());
        Ok(())
    }

    /// Sends the parcels again through a new courier, as a relay does that has taken over from another.
    pub(super) async fn deliver_again(&mut self, first: Number) -> Checked {
        if !self.parcels.contains_key(&first) {
            return Ok(());
        }
        self.courier = Courier::new(&self.client, QUEUE)?;
        self.send(first).await
    }

    async fn send(&mut self, first: Number) -> Checked {
        let delivered = loop {
            let delivered = self.courier.deliver(&self.parcels[&first]).await;
            match delivered.error().filter(|error| error.kind() != ErrorKind::QueueFull) {
                None => break delivered,
                Some(_) if self.excuses_error() => {}
                Some(error) => return Err(error.clone().into()),
            }
        };
        self.redis.disarm();
        let intakes = self.expected.deliver(first);
        let consignment = &self.expected.consignments[&first];
        Kind::Reply.unless_equal(
            "how many parcels are taken, and whether that is all",
            &(delivered.taken(), delivered.error().is_none()),
            &(consignment.taken, consignment.is_taken()),
        )?;
        for (index, intake) in intakes {
            let spec = self.expected.consignments[&first].jobs[index];
            let found =
                outbox::find(&self.client, QUEUE, self.parcels[&first][index].1.id()).await?;
            match (intake, found) {
                (Intake::Stored, Some(handle)) => self.remember(spec.number, handle),
                (Intake::Stored, None) => {
                    return Err(Kind::Lost.because(format_args!("{spec:?} cannot be found")));
                }
                (Intake::DuplicateOf(twin), None) => self.follow_duplicate(spec, twin).await?,
                _ => return Err(Kind::Double.because(format_args!("{spec:?} is a duplicate"))),
            }
        }
        Ok(())
    }
}
