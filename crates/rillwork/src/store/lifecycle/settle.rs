//! Getting the outcomes of attempts to Redis: an XACK for a plain success, and a `Move` for anything else.

use std::time::Duration;

use bytes::Bytes;

use crate::store::{
    Command, Delivery, FollowUp, JournalWrite, Lane, LogWrite, Member, RECORD_MARGIN, Store,
    Suspension, script::script, token,
};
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
    /// What the attempt has left for its journal, unless it is suspended.
    pub(crate) journal: Option<Box<JournalWrite>>,
    pub(crate) trace: Option<Box<Trace>>,
}

/// What an attempt leaves for people to look up.
#[derive(Debug)]
pub(crate) struct Trace {
    /// A stored [`Run`](crate::job::Run), or nothing.
    pub(crate) run: Bytes,
    pub(crate) log: Option<LogWrite>,
}

impl Move {
    /// Roughly the bytes that it takes to send.
    pub(crate) fn weight(&self) -> usize {
        let results = match &self.to {
            Destination::Done { output, follow_ups } => {
                output.len() + follow_ups.iter().map(FollowUp::weight).sum::<usize>()
            }
            _ => 0,
        };
        let log = self.trace.as_ref().and_then(|trace| Some(trace.log.as_ref()?.events.len()));
        self.job.size()
            + results
            + log.unwrap_or(0)
            + self.last_write().map_or(0, JournalWrite::weight)
    }

    fn last_write(&self) -> Option<&JournalWrite> {
        match &self.to {
            Destination::Suspended(suspension) => Some(&suspension.write),
            _ => self.journal.as_deref(),
        }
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
    /// To the suspended jobs, until one of its handler's waits is over.
    Suspended(Box<Suspension>),
    Dead {
        reason: DeadReason,
        error: String,
    },
}

/// What Redis has made of a move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Moved,
    /// It is a dead letter as asked, and that has set off its compensations.
    Compensated,
    /// Somebody had cancelled the job, so it has ended that way instead.
    Cancelled,
    /// The worker no longer held the job. Without a [`ResendToken`], that may be because an earlier copy moved it.
    NotHeld,
}

/// What a batch of moves did.
pub(crate) struct Moved {
    /// In the order of the moves.
    pub(crate) fates: Vec<Fate>,
    pub(crate) dead_letters_dropped: u64,
    pub(crate) has_outbox_rows: bool,
}

/// Has Redis remember its reply to a sender's latest batch of moves, for a resend of that batch. That costs
/// one key for each sender.
#[derive(Debug)]
pub(crate) struct ResendToken {
    sender: String,
    batch: u64,
    kept_for: Duration,
}

impl ResendToken {
    /// For resends within `patience`.
    pub(crate) fn new(patience: Duration) -> Self {
        Self { sender: token(), batch: 1, kept_for: patience + RECORD_MARGIN }
    }

    /// Moves on to the next batch.
    pub(crate) fn advance(&mut self) {
        self.batch += 1;
    }
}

impl Store {
    /// Acknowledges successes. It does not check who holds them: the work is done, whoever did it.
    pub(crate) async fn ack(&self, member: &Member, lane: Lane, entries: &[EntryId]) -> Result<()> {
        let command = Command::new("XACK", member.partition.slot).arg(member.stream(lane));
        self.call(&command.arg(&member.group).args(entries.iter().copied())).await.map(drop)
    }

    /// Makes all of these moves or none. They must be from one lane.
    pub(crate) async fn settle(
        &self,
        member: &Member,
        lane: Lane,
        moves: &[&Move],
        token: Option<&ResendToken>,
    ) -> Result<Moved> {
        let entries = || moves.iter().map(|each| each.delivery.entry);
        let range = [entries().min(), entries().max()]
            .map(|entry| entry.map_or("-".into(), |id| id.to_string()));
        let token = token.map_or_else(String::new, |ResendToken { sender, batch, kept_for }| {
            format!("{sender} {batch} {}", kept_for.as_millis())
        });
        let command = member.call(script!("lifecycle/settle")).arg(lane.number()).arg(token);
        let command = moves.iter().copied().fold(command.args(range).arg(moves.len()), with_move);
        let mut reply = self.eval(command).await?;
        let (dead_letters_dropped, has_outbox_rows) = (reply.number()?, reply.flag()?);
        let fate = |letter| match letter {
            b'm' => Fate::Moved,
            b'u' => Fate::Compensated,
            b'c' => Fate::Cancelled,
            _ => Fate::NotHeld,
        };
        Ok(Moved {
            fates: reply.bytes()?.into_iter().map(fate).collect(),
            dead_letters_dropped,
            has_outbox_rows,
        })
    }
}

fn with_move(command: Command, moved: &Move) -> Command {
    let Move { delivery, job, to, .. } = moved;
    let command = command.arg(delivery.entry).arg(delivery.count).arg(job.to_bytes());
    let mut command = command.arg(job.id);
    if let Some(Trace { run, log }) = moved.trace.as_deref() {
        command = match log {
            Some(log) => command.arg("ran").arg(run).arg(log.attempt.clone()).arg(&log.events),
            None => command.arg("ran").arg(run).arg("").arg(""),
        };
    }
    if let Some(write) = moved.last_write() {
        command = write.add_to(command.arg("journal"));
    }
    match to {
        Destination::Suspended(it) => {
            command.arg("wait").arg(it.due).arg(it.awaits.clone()).arg(it.mail_seen)
        }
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
