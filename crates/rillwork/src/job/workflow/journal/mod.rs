//! What a job has done so far. A handler that runs again finds here what its steps and waits gave.
//!
//! It is stored as two lists of entries that only grow: the *journal*, which the job's worker writes, and the *mail*,
//! in which others leave signals and the reports of children.

mod call;
mod entry;
mod signals;

use std::collections::HashMap;

use bytes::Bytes;

#[cfg(test)]
pub(crate) use self::entry::tests::damaged_journals;
pub(crate) use self::{
    call::{Call, Child, MAX_CHILDREN, Report},
    entry::{Children, Entry, Event, SignalEnd},
    signals::{Signal, Signals, Turn},
};
use crate::{error::Result, job::JobId};

/// The journal and the mail, indexed by name.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub(crate) named: HashMap<Bytes, Named>,
    pub(crate) signals: HashMap<Bytes, Signals>,
    pub(crate) compensations: HashMap<Bytes, Compensation>,
    /// Compensations that an earlier death has enqueued, and whose names a replay has since used again.
    pub(crate) earlier_compensations: Vec<(Bytes, Compensation)>,
    pub(crate) bytes_read: usize,
    /// The latest report of each child.
    reports: HashMap<JobId, Report>,
    /// When the job ended and with which code, unless it has gone on since.
    pub(crate) ended: Option<(u64, u8)>,
    pub(crate) mail_length: u64,
    /// The number of children in all calls together.
    pub(crate) children: usize,
    /// Counts the entries, which orders those of one millisecond.
    entries: u32,
}

/// A step, or a wait that is not for a signal.
#[derive(Debug)]
pub(crate) struct Named {
    pub(crate) at: u64,
    pub(crate) order: u32,
    pub(crate) withdrawn_at: Option<u64>,
    pub(crate) what: What,
}

#[derive(Debug)]
pub(crate) enum What {
    Step { took: u32, value: Option<Bytes> },
    Sleep { until: u64 },
    Call(Call),
    Spawn { handle: Bytes },
    Race { winner: u32, label: Bytes },
}

impl What {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Step { .. } => "step",
            Self::Sleep { .. } => "sleep",
            Self::Call(_) => "call",
            Self::Spawn { .. } => "spawn",
            Self::Race { .. } => "race",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Compensation {
    pub(crate) at: u64,
    pub(crate) order: u32,
    pub(crate) replay: u32,
    pub(crate) size: u32,
    pub(crate) handle: Bytes,
    pub(crate) set_off_at: Option<u64>,
}

impl Journal {
    pub(crate) fn read(mut journal: Bytes, mut mail: Bytes) -> Result<Self> {
        let mut this = Self { bytes_read: journal.len() + mail.len(), ..Self::default() };
        let mail_length = mail.len() as u64;
        while !mail.is_empty() {
            this.mail_length = mail_length - mail.len() as u64;
            this.add(Entry::read(&mut mail)?);
        }
        this.mail_length = mail_length;
        this.named.reserve(journal.len().min(1 << 20) / 32);
        while !journal.is_empty() {
            this.add(Entry::read(&mut journal)?);
        }
        Ok(this)
    }

    pub(crate) fn add(&mut self, Entry { at, name, event }: Entry) {
        (self.entries, self.ended) = (self.entries.saturating_add(1), None);
        let order = self.entries;
        let what = match event {
            Event::Step { took, value } => What::Step { took, value },
            Event::Sleep { until } => What::Sleep { until },
            Event::Spawned { handle } => What::Spawn { handle },
            Event::RaceWon { winner, label } => What::Race { winner, label },
            Event::Children(children) => return self.add_children(at, name, children),
            Event::Withdrawn => {
                return self
                    .named
                    .get_mut(&name)
                    .into_iter()
                    .for_each(|it| it.withdrawn_at = Some(at));
            }
            Event::SignalAwaited { turn, until } => {
                let turns = &mut self.signals.entry(name).or_default().turns;
                turns.insert(turn, Turn { at, order, until, end: None });
                return;
            }
            Event::SignalEnded { turn, end } => {
                return self.signals.entry(name).or_default().end_turn(turn, at, end);
            }
            Event::Signal { format, value } => {
                return self.signals.entry(name).or_default().arrive(at, format, value);
            }
            Event::Armed { replay, size, handle } => {
                let armed = Compensation { at, order, replay, size, handle, set_off_at: None };
                let earlier = self.compensations.insert(name.clone(), armed);
                return self.earlier_compensations.extend(earlier.map(|it| (name, it)));
            }
            Event::Ended { code } => {
                for armed in self.compensations.values_mut().filter(|_| code != Report::DONE) {
                    armed.set_off_at.get_or_insert(at);
                }
                return self.ended = Some((at, code));
            }
            Event::Report { body } => {
                let id = str::from_utf8(&name).ok().and_then(|id| id.parse().ok());
                let report = Report { at, mail_offset: self.mail_length, body };
                return self.reports.extend(id.map(|id| (id, report)));
            }
        };
        self.named.insert(name, Named { at, order, withdrawn_at: None, what });
    }

    fn add_children(&mut self, at: u64, name: Bytes, children: Children) {
        let named = self.named.entry(name).or_insert_with(|| {
            let total = (children.total as usize).min(MAX_CHILDREN.saturating_sub(self.children));
            self.children += total;
            Named { at, order: self.entries, withdrawn_at: None, what: What::Call(Call::of(total)) }
        });
        if let What::Call(call) = &mut named.what {
            call.add(at, children);
        }
    }

    pub(crate) fn what(&self, name: &str) -> Option<&What> {
        self.named.get(name.as_bytes()).map(|named| &named.what)
    }

    pub(crate) fn report_of(&self, child: &Child) -> Option<&Report> {
        self.reports.get(&child.id).filter(|report| report.mail_offset >= child.mail_offset)
    }
}
