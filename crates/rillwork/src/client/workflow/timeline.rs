//! A job's steps, waits and children, with their times.

use std::{fmt, time::SystemTime};

use bytes::Bytes;

use crate::{
    client::{Client, JobHandle},
    error::{Error, Result},
    job::{
        Journal,
        journal::{Call, Named, SignalEnd, What},
        time::from_unix_millis,
    },
    store::Depth,
};

impl<T> JobHandle<T> {
    /// What the job has done so far, and what it waits for. It is empty for a job with no steps or waits, and in
    /// format 1.
    ///
    /// A job that is done or cancelled keeps its timeline for as long as it is [tracked](crate::Enqueue::track). This
    /// reads all of it, which for a wide fan-out is about 100 bytes a child besides the outputs.
    pub async fn timeline(&self) -> Result<Timeline> {
        let (job, _) = self.follow(Depth::Light).await?;
        let store = self.client.store();
        let journal = store.read_journal(&job.address, self.group.as_deref()).await?;
        Ok(Timeline::new(&self.client, &journal, store.unix_millis()))
    }
}

/// A job's steps and waits. Made by [`JobHandle::timeline`].
#[derive(Debug, Clone)]
pub struct Timeline {
    entries: Vec<TimelineEntry>,
    ended_at: Option<u64>,
    stored_bytes: usize,
}

/// One step, wait or compensation.
#[derive(Debug, Clone)]
pub struct TimelineEntry {
    kind: TimelineKind,
    name: String,
    state: TimelineState,
    started_at: u64,
    order: u32,
    ended_at: Option<u64>,
    until: Option<u64>,
    children: Vec<ChildJob>,
}

/// What sort of thing an entry of a [`Timeline`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimelineKind {
    /// A step that has stored its value.
    Step,
    /// A sleep.
    Sleep,
    /// A wait for a signal.
    Signal,
    /// A signal that no wait has taken.
    UnreadSignal,
    /// A wait for one child or many.
    Call,
    /// A child that is not waited for.
    Spawn,
    /// The end of a race.
    Race,
    /// A job that is enqueued if this one dies or is cancelled.
    Compensation,
}

/// How far an entry of a [`Timeline`] has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimelineState {
    /// The wait is not over, the signal has not been read, or the compensation is ready in case it is needed.
    Open,
    /// It has succeeded, or the compensation has been set off.
    Done,
    /// A child has died, expired or been cancelled.
    Failed,
    /// No signal came in time.
    TimedOut,
    /// The wait lost a race, the signal was passed over for its type, or the job ended while the entry was open.
    Withdrawn,
}

/// A job that another has started.
#[derive(Debug, Clone)]
pub struct ChildJob {
    handle: JobHandle,
    started_at: u64,
    ended_at: Option<u64>,
    error: Option<Error>,
}

impl Timeline {
    pub(crate) fn new(client: &Client, journal: &Journal, now: u64) -> Self {
        let drawing = Drawing { client, journal, now: journal.ended.map_or(now, |(at, _)| at) };
        let mut entries: Vec<_> =
            journal.named.iter().map(|(name, it)| drawing.named(name, it)).collect();
        entries.extend(drawing.signals().chain(drawing.compensations()));
        if let Some((at, _)) = journal.ended {
            for entry in entries.iter_mut().filter(|entry| entry.state == TimelineState::Open) {
                (entry.state, entry.ended_at) =
                    (TimelineState::Withdrawn, entry.ended_at.or(Some(at)));
            }
        }
        entries.sort_by_key(|entry| (entry.order, entry.started_at));
        Self {
            entries,
            ended_at: journal.ended.map(|(at, _)| at),
            stored_bytes: journal.bytes_read,
        }
    }

    /// The entries in the order in which the job stored them, followed by the signals that it has not read.
    pub fn entries(&self) -> &[TimelineEntry] {
        &self.entries
    }

    /// How much had to be read from Redis for it, which includes all values, signals and outputs.
    #[doc(hidden)]
    pub fn stored_bytes(&self) -> usize {
        self.stored_bytes
    }

    /// When the job last ended, unless it has stored more since.
    pub fn ended_at(&self) -> Option<SystemTime> {
        self.ended_at.map(from_unix_millis)
    }
}

struct Drawing<'a> {
    client: &'a Client,
    journal: &'a Journal,
    now: u64,
}

impl Drawing<'_> {
    fn named(&self, name: &Bytes, named: &Named) -> TimelineEntry {
        let point = |kind| TimelineEntry::at(kind, name, (named.at, named.order));
        let mut entry = match &named.what {
            What::Step { took, .. } => TimelineEntry {
                started_at: named.at.saturating_sub((*took).into()),
                ..point(TimelineKind::Step)
            },
            What::Sleep { until } => {
                TimelineEntry { until: Some(*until), ..point(TimelineKind::Sleep) }.ending(
                    (*until <= self.now).then(|| (named.at.max(*until), TimelineState::Done)),
                )
            }
            What::Call(call) => self.call(point(TimelineKind::Call), call),
            What::Spawn { handle } => TimelineEntry {
                children: self.only(handle, named.at),
                ..point(TimelineKind::Spawn)
            },
            What::Race { .. } => point(TimelineKind::Race),
        };
        if let Some(at) = named.withdrawn_at {
            entry = entry.ending(Some((at, TimelineState::Withdrawn)));
        }
        entry
    }

    fn call(&self, entry: TimelineEntry, call: &Call) -> TimelineEntry {
        let children = call.children.iter().flatten().filter_map(|child| {
            let report = self.journal.report_of(child);
            Some(ChildJob {
                handle: self.client.handle(&child.handle()).ok()?,
                started_at: child.at,
                ended_at: report.map(|report| report.at),
                error: report.and_then(|report| report.output(child.id).err()),
            })
        });
        let children: Vec<_> = children.collect();
        let last = children
            .iter()
            .try_fold(entry.started_at, |last, child| Some(last.max(child.ended_at?)));
        let has_failed = children.iter().any(|child| child.error.is_some());
        let end = if has_failed {
            last.or(self.journal.ended.map(|(at, _)| at)).map(|at| (at, TimelineState::Failed))
        } else {
            last.filter(|_| children.len() == call.children.len())
                .map(|at| (at, TimelineState::Done))
        };
        TimelineEntry { children, ..entry }.ending(end)
    }

    fn only(&self, handle: &[u8], started_at: u64) -> Vec<ChildJob> {
        let handle = self.client.handle(&String::from_utf8_lossy(handle)).ok();
        Vec::from_iter(handle.map(|handle| ChildJob {
            handle,
            started_at,
            ended_at: None,
            error: None,
        }))
    }

    fn signals(&self) -> impl Iterator<Item = TimelineEntry> {
        self.journal.signals.iter().flat_map(|(name, signals)| {
            let waits = signals.turns.values().map(move |turn| {
                let end = turn.end.map(|(at, end)| match end {
                    SignalEnd::Took(_) => (at, TimelineState::Done),
                    SignalEnd::TimedOut => (at, TimelineState::TimedOut),
                    SignalEnd::LostRace => (at, TimelineState::Withdrawn),
                });
                let entry = TimelineEntry::at(TimelineKind::Signal, name, (turn.at, turn.order));
                TimelineEntry { until: turn.until, ..entry }.ending(end)
            });
            let unread = signals.unread().iter().map(|signal| (signal, TimelineState::Open));
            let passed_over =
                signals.passed_over().map(|signal| (signal, TimelineState::Withdrawn));
            waits.chain(passed_over.chain(unread).map(move |(signal, state)| TimelineEntry {
                state,
                ..TimelineEntry::at(TimelineKind::UnreadSignal, name, (signal.at, u32::MAX))
            }))
        })
    }

    fn compensations(&self) -> impl Iterator<Item = TimelineEntry> {
        let earlier = self.journal.earlier_compensations.iter().map(|(name, it)| (name, it));
        earlier.chain(&self.journal.compensations).map(move |(name, it)| {
            let children = it.set_off_at.map(|at| self.only(&it.handle, at)).unwrap_or_default();
            let entry = TimelineEntry::at(TimelineKind::Compensation, name, (it.at, it.order));
            TimelineEntry { children, ..entry }
                .ending(it.set_off_at.map(|at| (at, TimelineState::Done)))
        })
    }
}

impl TimelineEntry {
    /// An entry that is done and took no time.
    fn at(kind: TimelineKind, name: &[u8], (at, order): (u64, u32)) -> Self {
        Self {
            kind,
            name: String::from_utf8_lossy(name).into_owned(),
            state: TimelineState::Done,
            started_at: at,
            order,
            ended_at: Some(at),
            until: None,
            children: Vec::new(),
        }
    }

    fn ending(self, end: Option<(u64, TimelineState)>) -> Self {
        let (ended_at, state) = end.unzip();
        Self { ended_at, state: state.unwrap_or(TimelineState::Open), ..self }
    }

    /// What sort of thing it is.
    pub fn kind(&self) -> TimelineKind {
        self.kind
    }

    /// The name that the handler or the signal's sender gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How far it has got.
    pub fn state(&self) -> TimelineState {
        self.state
    }

    /// When it began.
    pub fn started_at(&self) -> SystemTime {
        from_unix_millis(self.started_at)
    }

    /// When it was over.
    pub fn ended_at(&self) -> Option<SystemTime> {
        self.ended_at.map(from_unix_millis)
    }

    /// When a sleep ends, or a wait for a signal times out.
    pub fn until(&self) -> Option<SystemTime> {
        self.until.map(from_unix_millis)
    }

    /// The children of a call in the order given, or the job of a spawn or of a compensation that has been set off.
    pub fn children(&self) -> &[ChildJob] {
        &self.children
    }
}

impl ChildJob {
    /// The child's handle.
    pub fn handle(&self) -> &JobHandle {
        &self.handle
    }

    /// When its parent enqueued it.
    pub fn started_at(&self) -> SystemTime {
        from_unix_millis(self.started_at)
    }

    /// When its parent heard of its end. Only the child of a call reports that.
    pub fn ended_at(&self) -> Option<SystemTime> {
        self.ended_at.map(from_unix_millis)
    }

    /// Why it has given its parent no output.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

impl fmt::Display for TimelineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Step => "step",
            Self::Sleep => "sleep",
            Self::Signal => "signal",
            Self::UnreadSignal => "unread signal",
            Self::Call => "call",
            Self::Spawn => "spawn",
            Self::Race => "race",
            Self::Compensation => "compensation",
        })
    }
}

impl fmt::Display for TimelineState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Withdrawn => "withdrawn",
        })
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::{IDLE_CLIENT, job::journal::damaged_journals, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_journal_that_is_read_has_a_timeline(bytes in damaged_journals()) {
            if let Ok(journal) = Journal::read(bytes.clone(), bytes) {
                let timeline = Timeline::new(&IDLE_CLIENT, &journal, 9);
                assert!(timeline.entries().len() >= journal.named.len());
            }
        }
    }
}
