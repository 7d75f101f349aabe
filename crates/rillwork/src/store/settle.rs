//! Ending deliveries.

use std::time::Duration;

use bytes::BytesMut;

use super::{Command, Delivery, Lane, Seat, Store, script::script};
use crate::{
    error::Result,
    job::{DeadReason, EntryId, Envelope},
};

/// A job on its way to its next place.
#[derive(Debug)]
pub(crate) struct Move {
    pub(crate) delivery: Delivery,
    pub(crate) job: Envelope,
    pub(crate) to: Destination,
}

#[derive(Debug)]
pub(crate) enum Destination {
    /// Back to the group after this long, which may be no time at all.
    Later(Duration),
    Dead {
        reason: DeadReason,
        error: String,
    },
}

/// What a batch of moves did besides moving.
pub(crate) struct Moved {
    pub(crate) no_longer_held: u64,
    pub(crate) dead_letters_dropped: u64,
}

impl Store {
    /// Checks no owner: the work is done, whoever did it.
    pub(crate) async fn ack(&self, seat: &Seat, lane: Lane, entries: &[EntryId]) -> Result<()> {
        let mut text = BytesMut::with_capacity(entries.len() * EntryId::USUAL_TEXT_BYTES);
        let ids = entries.iter().map(|entry| {
            entry.write(&mut text);
            text.split().freeze()
        });
        let command = Command::new("XACK", seat.partition.slot).arg(seat.stream(lane));
        self.call(&command.arg(&seat.group).args(ids)).await.map(drop)
    }

    pub(crate) async fn settle(&self, seat: &Seat, moves: &[Move]) -> Result<Moved> {
        let mut command = seat.call(script!("settle"));
        for Move { delivery, job, to } in moves {
            command.push(delivery.lane.number());
            command.push(delivery.entry.to_string());
            command.push(delivery.count);
            command.push(job.id.to_string());
            command.push(job.to_bytes());
            command = match to {
                Destination::Later(delay) => command.arg("later").arg(*delay),
                Destination::Dead { reason, error } => {
                    command.arg("dead").arg(reason.as_str()).arg(error.clone())
                }
            };
        }
        let mut reply = self.eval(command).await?;
        Ok(Moved { no_longer_held: reply.number()?, dead_letters_dropped: reply.number()? })
    }
}
