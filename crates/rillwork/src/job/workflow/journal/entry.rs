//! The entries of a journal and of a mail, as bytes. See `docs/internals/redis-layout.md`.

use bytes::{Buf, BufMut, Bytes};

use crate::{
    error::{Error, ErrorKind, Result},
    job::{Format, JobId, Priority},
};

const STEP: u8 = 1;
const SLEEP: u8 = 2;
const SIGNAL_AWAITED: u8 = 3;
const SIGNAL_ENDED: u8 = 4;
const CHILDREN: u8 = 5;
const SPAWNED: u8 = 6;
const ARMED: u8 = 7;
const RACE_WON: u8 = 8;
// Scripts write these three, by the numbers in `store/workflow/mail.lua`.
const ENDED: u8 = 9;
const SIGNAL: u8 = 10;
const REPORT: u8 = 11;
const WITHDRAWN: u8 = 12;

/// Stored in place of a signal's number for a wait that took none.
const TIMED_OUT: u32 = u32::MAX;
const LOST_RACE: u32 = u32::MAX - 1;

/// One thing that has happened to a workflow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) at: u64,
    pub(crate) name: Bytes,
    pub(crate) event: Event,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Event {
    /// A value that is too large for the journal is in the job's record.
    Step {
        took: u32,
        value: Option<Bytes>,
    },
    Sleep {
        until: u64,
    },
    /// `turn` numbers the waits for one name, from 0.
    SignalAwaited {
        turn: u32,
        until: Option<u64>,
    },
    SignalEnded {
        turn: u32,
        end: SignalEnd,
    },
    Children(Children),
    Spawned {
        handle: Bytes,
    },
    /// A compensation has been stored, by `on_abort`.
    Armed {
        replay: u32,
        size: u32,
        handle: Bytes,
    },
    /// The winner's position, and its sort and name.
    RaceWon {
        winner: u32,
        label: Bytes,
    },
    /// A sleep or a call has lost a race.
    Withdrawn,
    /// The job has ended, with one of the codes that a report starts with.
    Ended {
        code: u8,
    },
    Signal {
        format: Format,
        value: Bytes,
    },
    /// A child has ended. The entry's name is the child's id.
    Report {
        body: Bytes,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignalEnd {
    /// With the number of the signal among those of its name.
    Took(u32),
    TimedOut,
    LostRace,
}

/// Some of a call's children, which are on one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Children {
    /// How many the whole call has.
    pub(crate) total: u32,
    pub(crate) replay: u32,
    /// Reports before this place in the mail are of an earlier replay.
    pub(crate) mail_offset: u64,
    /// The start of their handles, which names the partition.
    pub(crate) place: Bytes,
    /// Each with its position in the call.
    pub(crate) jobs: Vec<(u32, JobId, Priority)>,
}

impl Entry {
    pub(crate) fn new(at: u64, name: &str, event: Event) -> Self {
        Self { at, name: Bytes::copy_from_slice(name.as_bytes()), event }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u8(0);
        out.put_uint(self.at, 6);
        out.put_uint(self.name.len() as u64, 2);
        out.put_u32(0);
        let length_end = out.len();
        out.put_slice(&self.name);
        let body_start = out.len();
        out[start] = self.event.write(out);
        let length = u32::try_from(out.len() - body_start).unwrap_or(u32::MAX);
        out[length_end - 4..length_end].copy_from_slice(&length.to_be_bytes());
    }

    /// Takes the first entry off `bytes`.
    pub(crate) fn read(bytes: &mut Bytes) -> Result<Self> {
        let mut frame = || {
            let (kind, at) = (bytes.try_get_u8().ok()?, bytes.try_get_uint(6).ok()?);
            let (name, body) = (bytes.try_get_u16().ok()?, bytes.try_get_u32().ok()?);
            Some((kind, at, take(bytes, name.into())?, take(bytes, body.try_into().ok()?)?))
        };
        let damaged = || Error::new(ErrorKind::Decode, "the job's journal is damaged");
        let (kind, at, name, body) = frame().ok_or_else(damaged)?;
        if !(STEP..=WITHDRAWN).contains(&kind) {
            let message = "the job's journal has an entry of a later release";
            return Err(Error::new(ErrorKind::Decode, message));
        }
        Ok(Self { at, name, event: Event::read(kind, body).ok_or_else(damaged)? })
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

impl Event {
    /// Writes the body, and gives the kind.
    fn write(&self, out: &mut Vec<u8>) -> u8 {
        match self {
            Self::Step { took, value } => {
                out.put_u32(*took);
                out.put_slice(value.as_deref().unwrap_or_default());
                STEP
            }
            Self::Sleep { until } => {
                out.put_uint(*until, 6);
                SLEEP
            }
            Self::SignalAwaited { turn, until } => {
                out.put_u32(*turn);
                if let Some(until) = until {
                    out.put_uint(*until, 6);
                }
                SIGNAL_AWAITED
            }
            Self::SignalEnded { turn, end } => {
                out.put_u32(*turn);
                out.put_u32(match end {
                    SignalEnd::Took(number) => *number,
                    SignalEnd::TimedOut => TIMED_OUT,
                    SignalEnd::LostRace => LOST_RACE,
                });
                SIGNAL_ENDED
            }
            Self::Children(children) => {
                children.write(out);
                CHILDREN
            }
            Self::Spawned { handle } => {
                out.put_slice(handle);
                SPAWNED
            }
            Self::Armed { replay, size, handle } => {
                out.put_u32(*replay);
                out.put_u32(*size);
                out.put_slice(handle);
                ARMED
            }
            Self::RaceWon { winner, label } => {
                out.put_u32(*winner);
                out.put_slice(label);
                RACE_WON
            }
            Self::Withdrawn => WITHDRAWN,
            Self::Ended { code } => {
                out.put_u8(*code);
                ENDED
            }
            Self::Signal { format, value } => {
                out.put_u8(*format as u8);
                out.put_slice(value);
                SIGNAL
            }
            Self::Report { body } => {
                out.put_slice(body);
                REPORT
            }
        }
    }

    fn read(kind: u8, mut body: Bytes) -> Option<Self> {
        Some(match kind {
            // No value is empty, since even `()` takes a byte.
            STEP => Self::Step {
                took: body.try_get_u32().ok()?,
                value: Some(body).filter(|value| !value.is_empty()),
            },
            SLEEP => Self::Sleep { until: body.try_get_uint(6).ok()? },
            SIGNAL_AWAITED => Self::SignalAwaited {
                turn: body.try_get_u32().ok()?,
                until: body.try_get_uint(6).ok(),
            },
            SIGNAL_ENDED => Self::SignalEnded {
                turn: body.try_get_u32().ok()?,
                end: match body.try_get_u32().ok()? {
                    TIMED_OUT => SignalEnd::TimedOut,
                    LOST_RACE => SignalEnd::LostRace,
                    number => SignalEnd::Took(number),
                },
            },
            CHILDREN => Self::Children(Children::read(body)?),
            SPAWNED => Self::Spawned { handle: body },
            ARMED => Self::Armed {
                replay: body.try_get_u32().ok()?,
                size: body.try_get_u32().ok()?,
                handle: body,
            },
            RACE_WON => Self::RaceWon { winner: body.try_get_u32().ok()?, label: body },
            WITHDRAWN => Self::Withdrawn,
            ENDED => Self::Ended { code: body.try_get_u8().ok()? },
            SIGNAL => {
                let format = Format::of_signal(body.try_get_u8().ok()?);
                Self::Signal { format, value: body }
            }
            _ => Self::Report { body },
        })
    }
}

impl Children {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u32(self.total);
        out.put_u32(self.replay);
        out.put_uint(self.mail_offset, 4);
        out.put_uint(self.place.len() as u64, 2);
        out.put_slice(&self.place);
        for (position, id, priority) in &self.jobs {
            out.put_u32(*position);
            out.put_slice(id.as_bytes());
            out.put_u8(priority.rank());
        }
    }

    fn read(mut body: Bytes) -> Option<Self> {
        let (total, replay) = (body.try_get_u32().ok()?, body.try_get_u32().ok()?);
        let (mail_offset, place) = (body.try_get_u32().ok()?.into(), body.try_get_u16().ok()?);
        let (place, mut jobs) = (take(&mut body, place.into())?, Vec::new());
        while body.has_remaining() {
            let (position, id) = (body.try_get_u32().ok()?, body.try_get_u128().ok()?);
            let priority = Priority::from_rank(body.try_get_u8().ok()?.into())?;
            jobs.push((position, JobId::from_bytes(id.to_be_bytes()), priority));
        }
        Some(Self { total, replay, mail_offset, place, jobs })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::{collection::vec, option, prelude::*};
    use testbed::fuzz::mutate;

    use super::*;
    use crate::{
        job::{Journal, journal::MAX_CHILDREN},
        seeded,
    };

    fn events() -> impl Strategy<Value = Event> {
        let (bytes, time) = (|| vec(any::<u8>(), 1..40).prop_map(Bytes::from), || 0..1_u64 << 48);
        let ends = prop_oneof![
            (0..1000_u32).prop_map(SignalEnd::Took),
            Just(SignalEnd::TimedOut),
            Just(SignalEnd::LostRace)
        ];
        let jobs = vec(
            (0..9_u32, any::<[u8; 16]>().prop_map(JobId::from_bytes), Just(Priority::Low)),
            0..5,
        );
        prop_oneof![
            (any::<u32>(), option::of(bytes()))
                .prop_map(|(took, value)| Event::Step { took, value }),
            time().prop_map(|until| Event::Sleep { until }),
            (any::<u32>(), option::of(time()))
                .prop_map(|(turn, until)| Event::SignalAwaited { turn, until }),
            (any::<u32>(), ends).prop_map(|(turn, end)| Event::SignalEnded { turn, end }),
            (any::<[u32; 3]>(), bytes(), jobs).prop_map(
                |([total, replay, offset], place, jobs)| {
                    Event::Children(Children {
                        // A journal makes room for them all, which takes time.
                        total: total % 1000,
                        replay,
                        mail_offset: offset.into(),
                        place,
                        jobs,
                    })
                }
            ),
            bytes().prop_map(|handle| Event::Spawned { handle }),
            (any::<u32>(), any::<u32>(), bytes()).prop_map(|(replay, size, handle)| Event::Armed {
                replay,
                size,
                handle
            }),
            any::<u32>().prop_map(|winner| Event::RaceWon { winner, label: "sleep".into() }),
            Just(Event::Withdrawn),
            any::<u8>().prop_map(|code| Event::Ended { code }),
            bytes().prop_map(|value| Event::Signal { format: Format::Json, value }),
            bytes().prop_map(|body| Event::Report { body }),
        ]
    }

    pub(crate) fn damaged_journals() -> impl Strategy<Value = Bytes> {
        (vec((events(), "[ab]"), 0..5), any::<u64>()).prop_map(|(events, seed)| {
            let (id, mut valid) = (JobId::from_bytes([7; 16]), Vec::new());
            let jobs = vec![(0, id, Priority::Low)];
            let call = Children { total: 2, replay: 0, mail_offset: 0, place: "q~0~".into(), jobs };
            Entry::new(5, "call", Event::Children(call)).write(&mut valid);
            let report = Event::Report { body: "\x01exhausted no".into() };
            Entry::new(6, &id.to_string(), report).write(&mut valid);
            for (event, name) in events {
                Entry::new(7, &name, event).write(&mut valid);
            }
            Bytes::from(mutate(&valid, seed))
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzz_an_entry_round_trips_and_only_whole(event in events(), name in "[ab]{0,2}", cut: prop::sample::Index) {
            let (entry, mut bytes) = (Entry::new(7, &name, event), Vec::new());
            entry.write(&mut bytes);
            let mut bytes = Bytes::from(bytes);
            prop_assert!(Entry::read(&mut bytes.slice(..cut.index(bytes.len()))).is_err());
            prop_assert_eq!(Entry::read(&mut bytes).unwrap(), entry);
            prop_assert!(bytes.is_empty());
        }

        #[test]
        fn fuzz_a_damaged_journal_is_read_or_refused(bytes in damaged_journals()) {
            let mut rest = bytes.clone();
            while let Ok(entry) = Entry::read(&mut rest) {
                let mut again = Vec::new();
                entry.write(&mut again);
                assert_eq!(Entry::read(&mut again.into()).unwrap(), entry);
            }
            match Journal::read(bytes.clone(), bytes) {
                Ok(journal) => assert!(journal.children <= MAX_CHILDREN),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Decode),
            }
        }
    }
}
