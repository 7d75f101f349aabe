//! Freeing finished entries, which any worker may do at any time.

use crate::{
    error::Result,
    store::{Lane, Member, Store, on, script::script},
};

pub(crate) struct Trimmed {
    /// Where to go on, if there is more to do.
    pub(crate) resume: Option<String>,
    /// A group with no worker that holds entries back, and how many.
    pub(crate) absent_group: Option<(String, u64)>,
}

impl Store {
    /// Drops some of the finished jobs and tags that are no longer wanted, and says whether there may be more.
    pub(crate) async fn expire(&self, member: &Member) -> Result<bool> {
        let command = on(script!("retention/expire"), &member.partition).arg(&member.group);
        self.eval(command).await?.flag()
    }

    pub(crate) async fn trim(
        &self,
        member: &Member,
        lane: Lane,
        resume: Option<String>,
    ) -> Result<Trimmed> {
        let command =
            on(script!("retention/trim"), &member.partition).arg(&member.group).arg(lane.number());
        let mut reply = self.eval(command.args(resume)).await?;
        reply.item()?;
        let (resume, mut absent) = (reply.texts()?.pop(), reply.list()?);
        let absent_group =
            if absent.len() == 0 { None } else { Some((absent.text()?, absent.number()?)) };
        Ok(Trimmed { resume, absent_group })
    }
}
