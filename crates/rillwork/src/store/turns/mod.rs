//! Fair scheduling: a round robin over a group's tenants, and over each tenant's keys.
//!
//! A new job is *filed*: it leaves its stream for the *line* of its tenant and key. It is *handed out* to a worker when
//! its turn comes. Start at `books.lua`, which describes the queues that decide who is next. `line/` and
//! `tenant/` keep the records of each, and `order/` has the queues and priorities that both use.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use crate::{
    error::Result,
    job::{EntryId, JobId, time},
    store::{Command, Member, Partition, Store, on, script::script},
};

/// A plain success of a job that has a key or a tenant, on the first redo lane.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EndedTurn {
    pub(crate) id: JobId,
    pub(crate) entry: EntryId,
}

impl EndedTurn {
    pub(in crate::store) fn add_all(turns: &[Self], command: Command) -> Command {
        let mut text = BytesMut::with_capacity(turns.len() * (16 + EntryId::USUAL_TEXT_BYTES));
        let mut piece = |write: &dyn Fn(&mut BytesMut)| -> Bytes {
            write(&mut text);
            text.split().freeze()
        };
        let ids =
            turns.iter().map(|turn| piece(&|text| text.extend_from_slice(turn.id.as_bytes())));
        let command = command.args(ids);
        command.args(turns.iter().map(|turn| piece(&|text| turn.entry.write(text))))
    }
}

#[derive(Debug, Clone)]
pub(crate) enum TenantChange {
    /// The tenant's own limits, in their stored form.
    Limits(String),
    PauseFor(Duration),
    Resume,
}

/// Part of a tenant's counts on one partition. A tenant may have several rows.
pub(crate) struct TenantRow {
    pub(crate) name: String,
    pub(crate) waiting: u64,
    pub(crate) running: u64,
    pub(crate) oldest_waiting: Option<Duration>,
    pub(crate) paused_for: Duration,
    pub(crate) limits: String,
}

impl Store {
    pub(crate) async fn end_turns(&self, member: &Member, turns: &[EndedTurn]) -> Result<()> {
        self.eval(EndedTurn::add_all(turns, member.call(script!("turns/finish")))).await.map(drop)
    }

    pub(crate) async fn change_tenant(
        &self,
        partition: &Partition,
        group: &str,
        tenant: &str,
        change: TenantChange,
    ) -> Result<()> {
        let command =
            on(script!("turns/tenant/steer"), partition).args([group, tenant].map(str::to_owned));
        let command = match change {
            TenantChange::Limits(text) => command.arg("limits").arg(text),
            TenantChange::PauseFor(time) => command.arg("pause_for").arg(time.min(time::MAX_DELAY)),
            TenantChange::Resume => command.arg("resume"),
        };
        self.eval(command).await.map(drop)
    }

    /// Gives `take` the rows of one tenant, or of all. Of the jobs that are not filed yet it reads only so many pages,
    /// and says whether those were all.
    pub(crate) async fn count_tenants(
        &self,
        (partition, group, only): (&Partition, &str, Option<&str>),
        mut unfiled_pages: usize,
        mut take: impl FnMut(TenantRow),
    ) -> Result<bool> {
        let mut cursor = "0".to_owned();
        loop {
            let names = [group, only.unwrap_or_default()].map(str::to_owned);
            let mut reply = self
                .eval(on(script!("turns/tenant/census"), partition).args(names).arg(cursor))
                .await?;
            let (is_at_entries, next) = (reply.flag()?, reply.texts()?.pop());
            let rows = reply.rows(|mut row| {
                Ok(TenantRow {
                    waiting: row.number()?,
                    running: row.number()?,
                    oldest_waiting: u64::try_from(row.number::<i64>()?)
                        .ok()
                        .map(Duration::from_millis),
                    paused_for: Duration::from_millis(row.number()?),
                    name: String::from_utf8_lossy(&row.bytes()?).into_owned(),
                    limits: row.text()?,
                })
            })?;
            rows.into_iter().for_each(&mut take);
            unfiled_pages = unfiled_pages.saturating_sub(is_at_entries.into());
            match next {
                Some(next) if !is_at_entries || unfiled_pages > 0 => cursor = next,
                next => return Ok(next.is_none()),
            }
        }
    }

    /// Files the group's unread entries, so that a job which is filed next is behind all that came before it. Jobs may
    /// come faster than they can be filed, so it stops at the client's timeout.
    pub(in crate::store) async fn file_new_entries(
        &self,
        partition: &Partition,
        group: &str,
    ) -> Result<()> {
        let end = Instant::now() + self.timeout.unwrap_or_default();
        let command = || on(script!("turns/catch_up"), partition).arg(group.to_owned());
        while self.eval(command()).await?.flag()? && Instant::now() < end {}
        Ok(())
    }
}
