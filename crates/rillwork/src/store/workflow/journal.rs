//! Reading and writing journals.

use std::collections::HashMap;

use bytes::{BufMut, Bytes};

use crate::{
    error::Result,
    job::{JobId, Journal, Priority, WaitingFor},
    store::{
        Address, Command, Delivery, FollowUp, Items, Member, Reply, Store, net::unexpected, on,
        script::script,
    },
};

/// The due time of a job that only an event can wake, as in `delivery/waitlist.lua`.
pub(crate) const NEVER: u64 = (1 << 48) - 1;

/// The most that one row of the outbox bundles, as in `compose/outbox.lua`.
const BUNDLE_ROWS: u8 = 250;
const BUNDLE_BYTES: usize = 128 * 1024;

/// A change that Redis makes atomically with a write to the journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Makes the job a workflow of this group, whose keys do not expire. It comes first, and has the write refused
    /// unless Redis has as much mail as the attempt has read.
    Claim { mail_seen: u64 },
    /// Enqueues a job.
    Post(FollowUp),
    /// Expects a child's report, under the token that the children of one call share. `place` is the start of its
    /// handle, which names its partition.
    Await { id: JobId, token: String, replay: u32, priority: Priority, place: Bytes },
    /// Has the children of this token cancelled.
    Withdraw(String),
    /// Has the children looked at now, since some may have ended without their reports arriving.
    Check,
    /// Stores a compensation: a job to enqueue if this one dies or is cancelled.
    Arm(FollowUp),
    /// Counts a signal as read.
    Take,
}

impl Effect {
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Post(job) | Self::Arm(job) => job.weight(),
            _ => 16,
        }
    }
}

/// Effects as `writing.lua` reads them. The children of one place share an effect, and so do the rows for one target.
#[derive(Default)]
struct Encoder<'a> {
    /// Each has its number and two strings.
    effects: Vec<(u8, Vec<u8>, Vec<u8>)>,
    /// The positions in `effects` to which more children or rows can be added.
    awaits: HashMap<(&'a str, u32, Priority, &'a Bytes), usize>,
    posts: HashMap<&'a Bytes, usize>,
}

impl<'a> Encoder<'a> {
    fn put(&mut self, number: u8, first: &[u8], second: &[u8]) {
        self.effects.push((number, first.to_vec(), second.to_vec()));
    }

    fn add(&mut self, effect: &'a Effect) {
        match effect {
            Effect::Claim { mail_seen } => self.put(1, mail_seen.to_string().as_bytes(), b""),
            Effect::Post(job) => self.post(job),
            Effect::Await { id, token, replay, priority, place } => {
                let next = self.effects.len();
                let position =
                    *self.awaits.entry((token, *replay, *priority, place)).or_insert(next);
                if position == next {
                    let start = format!("{token} {replay} {} ", priority.rank());
                    self.put(3, &[start.as_bytes(), place].concat(), b"");
                }
                self.effects[position].2.put_slice(&id.to_ascii());
            }
            Effect::Withdraw(token) => self.put(4, token.as_bytes(), b""),
            Effect::Check => self.put(5, b"", b""),
            Effect::Arm(job) => self.put(6, &job.target, &job.row),
            Effect::Take => self.put(7, b"", b""),
        }
    }

    /// Adds a row to its target's bundle. The effect's first string is the number of rows and their target.
    fn post(&mut self, job: &'a FollowUp) {
        let has_room = |&position: &usize| {
            let (_, head, rows) = &self.effects[position];
            head[0] < BUNDLE_ROWS && rows.len() + job.row.len() <= BUNDLE_BYTES
        };
        let open = self.posts.get(&job.target).copied().filter(has_room);
        let position = open.unwrap_or(self.effects.len());
        if open.is_none() {
            self.put(2, &[&[0], &*job.target].concat(), b"");
        }
        self.posts.insert(&job.target, position);
        let (_, head, rows) = &mut self.effects[position];
        head[0] += 1;
        rows.put_uint(job.row.len() as u64, 4);
        rows.put_slice(&job.row);
    }

    fn finish(self) -> Bytes {
        let mut out = Vec::new();
        for (number, first, second) in self.effects {
            out.put_u8(number);
            out.put_uint(first.len() as u64, 2);
            out.put_slice(&first);
            out.put_uint(second.len() as u64, 4);
            out.put_slice(&second);
        }
        out.into()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct JournalWrite {
    /// The journal's length before this write.
    pub(crate) offset: u64,
    pub(crate) entries: Bytes,
    pub(crate) effects: Vec<Effect>,
}

impl JournalWrite {
    /// Roughly the bytes that the write takes, for sizing a batch.
    pub(crate) fn weight(&self) -> usize {
        self.entries.len() + self.effects.iter().map(Effect::weight).sum::<usize>()
    }

    fn effects(&self) -> Bytes {
        let mut encoder = Encoder::default();
        self.effects.iter().for_each(|effect| encoder.add(effect));
        encoder.finish()
    }

    pub(in crate::store) fn add_to(&self, command: Command) -> Command {
        command.arg(self.offset).arg(&self.entries).arg(self.effects())
    }
}

/// Why a job is suspended, and what wakes it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Suspension {
    pub(crate) due: u64,
    /// The tokens of its waits, as `suspending.lua` takes them.
    pub(crate) awaits: String,
    pub(crate) mail_seen: u64,
    pub(crate) waits: Vec<WaitingFor>,
    /// What the attempt has not stored yet.
    pub(crate) write: JournalWrite,
}

#[derive(Debug, Clone)]
pub(crate) struct JournalRequest {
    pub(crate) delivery: Delivery,
    pub(crate) id: JobId,
    pub(crate) ask: Ask,
}

#[derive(Debug, Clone)]
pub(crate) enum Ask {
    Read { offset: usize, mail_offset: usize },
    Write(std::sync::Arc<JournalWrite>),
}

#[derive(Debug)]
pub(crate) enum Answer {
    Written,
    NotHeld,
    /// The journal is not as long as the write says, mail is missing, or the job waits in another group.
    Conflict,
    /// The queue's format or the user's rights allow no journal, so steps have to go to the job's record.
    NoJournal,
    Again,
    Page(Box<JournalPage>),
}

#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct JournalPage {
    /// The server's time.
    pub(crate) now: u64,
    pub(crate) keeps_journals: bool,
    pub(crate) format: u32,
    /// The group in which the job may wait.
    pub(crate) owner: String,
    pub(crate) is_claimed: bool,
    pub(crate) replay: u32,
    pub(crate) has_record: bool,
    pub(crate) is_last: bool,
    pub(crate) journal: Bytes,
    pub(crate) mail: Bytes,
}

impl Answer {
    fn parse(reply: Reply, now: u64) -> Result<Self> {
        if reply.is_list() {
            return Ok(Self::Page(Box::new(JournalPage::parse(reply.list()?, now)?)));
        }
        Ok(match reply.number::<u8>()? {
            0 => Self::Written,
            1 => Self::NotHeld,
            2 => Self::Conflict,
            3 => Self::NoJournal,
            4 => Self::Again,
            _ => return Err(unexpected("an answer about a journal")),
        })
    }
}

impl JournalPage {
    fn parse(mut row: Items, now: u64) -> Result<Self> {
        Ok(Self {
            now,
            keeps_journals: row.flag()?,
            format: row.number()?,
            owner: row.text()?,
            is_claimed: row.flag()?,
            replay: row.number()?,
            has_record: row.flag()?,
            is_last: row.flag()?,
            journal: row.bytes()?,
            mail: row.bytes()?,
        })
    }
}

impl Store {
    /// Gives an answer for each request, and whether the outbox has grown.
    pub(crate) async fn journals(
        &self,
        member: &Member,
        requests: &[&JournalRequest],
    ) -> Result<(Vec<Answer>, bool)> {
        let mut command = member.call(script!("workflow/journal"));
        for JournalRequest { delivery, id, ask } in requests {
            command = delivery.add_to(command).arg(*id);
            command = match ask {
                Ask::Read { offset, mail_offset } => {
                    command.arg(*offset).arg("read").arg(*mail_offset).arg("")
                }
                Ask::Write(write) => {
                    command.arg(write.offset).arg("write").arg(&write.entries).arg(write.effects())
                }
            };
        }
        let mut reply = self.eval(command).await?;
        let (now, has_outbox_rows) = (reply.number()?, reply.flag()?);
        let answers = reply.list()?.map(|answer| Answer::parse(answer, now));
        Ok((answers.collect::<Result<_>>()?, has_outbox_rows))
    }

    /// A job's journal for this group, or else for the one in which it waits.
    pub(crate) async fn read_journal(&self, job: &Address, group: Option<&str>) -> Result<Journal> {
        let (mut journal, mut mail) = (Vec::new(), Vec::new());
        loop {
            let command = on(script!("workflow/timeline"), &job.partition)
                .args([group.unwrap_or("").to_owned(), job.local.id.to_string()]);
            let mut reply = self.eval(command.arg(journal.len()).arg(mail.len())).await?;
            let is_last = reply.flag()?;
            journal.extend_from_slice(&reply.bytes()?);
            mail.extend_from_slice(&reply.bytes()?);
            if is_last {
                return Journal::read(journal.into(), mail.into());
            }
        }
    }
}
