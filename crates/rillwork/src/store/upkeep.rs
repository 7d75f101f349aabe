//! Promoting due jobs, and freeing finished ones. Any worker may do either at any time.

use std::time::Duration;

use super::{Lane, Member, Store, on, script::script};
use crate::error::Result;

pub(crate) struct Promoted {
    pub(crate) next_due: Option<Duration>,
    /// Ids whose job somebody had deleted.
    pub(crate) missing: u64,
}

pub(crate) struct Trimmed {
    /// Where to go on, if there is more to do.
    pub(crate) resume: Option<String>,
    /// A group with no worker that holds entries back, and how many.
    pub(crate) absent_group: Option<(String, u64)>,
}

impl Store {
    pub(crate) async fn promote(&self, member: &Member) -> Result<Promoted> {
        let mut reply =
            self.eval(on(script!("promote"), &member.partition).arg(&member.group)).await?;
        Ok(Promoted { next_due: wait_from(reply.number()?), missing: reply.number()? })
    }

    pub(crate) async fn trim(
        &self,
        member: &Member,
        lane: Lane,
        resume: Option<String>,
    ) -> Result<Trimmed> {
        let command = on(script!("trim"), &member.partition).arg(&member.group).arg(lane.number());
        let mut reply = self.eval(command.args(resume)).await?;
        reply.item()?;
        let (resume, mut absent) = (reply.texts()?.pop(), reply.list()?);
        let absent_group =
            if absent.len() == 0 { None } else { Some((absent.text()?, absent.number()?)) };
        Ok(Trimmed { resume, absent_group })
    }
}

/// The scripts give a wait in microseconds, and -1 for none.
pub(super) fn wait_from(micros: i64) -> Option<Duration> {
    u64::try_from(micros).ok().map(Duration::from_micros)
}
