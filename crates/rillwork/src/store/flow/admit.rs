//! Taking new deliveries from a partition whose gate is up.

use std::time::Duration;

use crate::store::{
    Delivery, Entry, Items, Member, Reply, Store, delivery::wait_from, script::script,
};
use crate::{error::Result, job::EntryId};

pub(crate) struct Admitted {
    pub(crate) is_gated: bool,
    pub(crate) is_limited: bool,
    /// Whether jobs have had to wait for their keys.
    pub(crate) is_contended: bool,
    pub(crate) ask_again: AskAgain,
    pub(crate) expired: u64,
    pub(crate) entries: Vec<Entry>,
    /// Expired jobs that the worker now holds, and has to end.
    pub(crate) apart: Vec<Entry>,
}

/// What admission does with jobs that are past their deadline.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ExpiredJobs {
    End,
    /// The worker gets them like any other.
    LeaveAmong,
    /// The worker gets them besides the others, and they count towards no limit.
    LeaveApart,
}

impl Admitted {
    pub(crate) fn nothing_for(wait: Duration) -> Self {
        let ask_again = AskAgain { awaits_rate: false, after: Some(wait) };
        Self {
            is_gated: true,
            is_limited: true,
            is_contended: false,
            ask_again,
            expired: 0,
            entries: Vec::new(),
            apart: Vec::new(),
        }
    }
}

/// When it pays to ask for more jobs.
pub(crate) struct AskAgain {
    /// Whether the rate is used up until `after`, so that the end of a job cannot bring that forward.
    pub(crate) awaits_rate: bool,
    /// With none, a hint or the end of a job will tell.
    pub(crate) after: Option<Duration>,
}

impl Store {
    /// The `declared` limits take effect only where the server has lost the group's.
    pub(crate) async fn admit(
        &self,
        member: &Member,
        most: usize,
        declared: Option<&str>,
        expired: ExpiredJobs,
    ) -> Result<Admitted> {
        let leaving = match expired {
            ExpiredJobs::End => None,
            ExpiredJobs::LeaveAmong => Some("among"),
            ExpiredJobs::LeaveApart => Some("apart"),
        };
        let declared = declared.or(leaving.map(|_| "")).map(str::to_owned);
        let command = member.call(script!("flow/admit")).arg(most).args(declared);
        let mut reply = self.eval(command.args(leaving)).await?;
        Ok(Admitted {
            is_gated: reply.flag()?,
            is_limited: reply.flag()?,
            is_contended: reply.flag()?,
            ask_again: AskAgain { awaits_rate: reply.flag()?, after: wait_from(reply.number()?) },
            expired: reply.number()?,
            entries: entries_in(&mut reply, member)?,
            apart: reply
                .rows(|mut row| entry(row.item()?, row.entry_id()?, row.item()?, member))?,
        })
    }
}

fn entries_in(reply: &mut Items, member: &Member) -> Result<Vec<Entry>> {
    let (lanes, mut ids, mut contents) = (reply.list()?, reply.list()?, reply.list()?);
    lanes.map(|lane| entry(lane, ids.entry_id()?, contents.item()?, member)).collect()
}

fn entry(lane: Reply, entry: EntryId, contents: Reply, member: &Member) -> Result<Entry> {
    let lane = lane.number()?;
    Entry::with_contents(Delivery { entry, count: 1, lane }, contents, member.stream(lane))
}
