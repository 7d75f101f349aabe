//! Ending deliveries.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::{Command, Delivery, FollowUp, Lane, Member, Store, script::script};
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

impl Move {
    /// Roughly the bytes that it takes to send.
    pub(crate) fn weight(&self) -> usize {
        let Destination::Done { output, follow_ups } = &self.to else { return self.job.size() };
        self.job.size() + output.len() + follow_ups.iter().map(FollowUp::weight).sum::<usize>()
    }
}

#[derive(Debug)]
pub(crate) enum Destination {
    /// Out of the queue, for a success that takes more than an XACK.
    Done {
        output: Bytes,
        follow_ups: Vec<FollowUp>,
    },
    /// Back to the group after this long, which may be no time at all.
    Later(Duration),
    Dead {
        reason: DeadReason,
        error: String,
    },
}

/// What a batch of moves did besides moving.
#[derive(Default)]
pub(crate) struct Moved {
    pub(crate) no_longer_held: u64,
    pub(crate) dead_letters_dropped: u64,
    pub(crate) has_outbox_rows: bool,
}

impl Store {
    /// Checks no owner: the work is done, whoever did it.
    pub(crate) async fn ack(&self, member: &Member, lane: Lane, entries: &[EntryId]) -> Result<()> {
        let mut text = BytesMut::with_capacity(entries.len() * EntryId::USUAL_TEXT_BYTES);
        let ids = entries.iter().map(|entry| {
            entry.write(&mut text);
            text.split().freeze()
        });
        let command = Command::new("XACK", member.partition.slot).arg(member.stream(lane));
        self.call(&command.arg(&member.group).args(ids)).await.map(drop)
    }

    pub(crate) async fn settle(&self, member: &Member, moves: &[Move]) -> Result<Moved> {
        let mut total = Moved::default();
        for lane in Lane::ALL {
            let in_lane = || moves.iter().filter(|each| each.delivery.lane == lane);
            let entries = || in_lane().map(|each| each.delivery.entry);
            let (Some(lowest), Some(highest)) = (entries().min(), entries().max()) else {
                continue;
            };
            let command = member.call(script!("settle")).arg(lane.number());
            let command =
                command.args([lowest.to_string(), highest.to_string()]).arg(in_lane().count());
            let mut reply = self.eval(in_lane().fold(command, with_move)).await?;
            total.no_longer_held += reply.number::<u64>()?;
            total.dead_letters_dropped += reply.number::<u64>()?;
            total.has_outbox_rows |= reply.flag()?;
        }
        Ok(total)
    }
}

fn with_move(command: Command, Move { delivery, job, to }: &Move) -> Command {
    let command = command.arg(delivery.entry.to_string()).arg(delivery.count).arg(job.to_bytes());
    let command = command.arg(job.id.to_string());
    match to {
        Destination::Later(delay) => command.arg("later").arg(*delay),
        Destination::Dead { reason, error } => {
            command.arg("dead").arg(reason.as_str()).arg(error.clone())
        }
        Destination::Done { output, follow_ups } => {
            let rows = follow_ups.iter().flat_map(|each| [&each.target, &each.row]);
            command.arg("done").arg(output).arg(follow_ups.len()).args(rows)
        }
    }
}
