//! Freeing finished entries, which any worker may do at any time.

use std::collections::BTreeMap;

use crate::{
    error::Result,
    store::{Lane, Member, Store, on, on_parent, script::script},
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
        let command = || on(script!("retention/expire"), &member.partition).arg(&member.group);
        let mut reply = self.eval(command()).await?;
        let (has_more, mut families) = (reply.flag()?, BTreeMap::<_, Vec<_>>::new());
        for (child, parent) in
            reply.rows(|mut row| Ok((row.item().and(row.bytes())?, row.bytes()?)))?
        {
            families.entry(parent).or_default().push(child);
        }
        let mut released = Vec::new();
        for (parent, children) in families {
            let Some(question) = on_parent(script!("retention/has_mail"), &parent) else {
                continue;
            };
            if !self.eval(question).await?.flag()? {
                released.extend(children);
            }
        }
        if !released.is_empty() {
            self.eval(command().args(released)).await?;
        }
        Ok(has_more)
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
