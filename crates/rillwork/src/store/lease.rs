//! Showing that a worker is alive, and leaving.

use std::time::Duration;

use super::{
    Delivery, Lane, Member, Outcomes, Reply, Start, Store, script::script, upkeep::wait_from,
};
use crate::{error::Result, job::EntryId};

/// What a heartbeat learns about a partition on which the group is registered.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct Report {
    /// When the group was registered. It changes when the server loses its data.
    pub(crate) epoch: u64,
    pub(crate) has_abandoned_jobs: bool,
    pub(crate) next_due: Option<Duration>,
    pub(crate) to_trim: Vec<Lane>,
    pub(crate) layout_version: usize,
    pub(crate) has_peers: bool,
    pub(crate) has_priorities: bool,
    pub(crate) is_gated: bool,
    pub(crate) is_paused: bool,
    pub(crate) has_outbox_rows: bool,
    /// This worker's jobs that somebody has cancelled.
    pub(crate) cancelled: Vec<(Lane, EntryId)>,
    pub(crate) next_tick: Option<Duration>,
}

/// What Redis has as pending for one member.
#[derive(Default)]
pub(crate) struct Holdings {
    pub(crate) epoch: u64,
    pub(crate) deliveries: Vec<Delivery>,
}

impl Store {
    /// Gives a report for each member, or none where the group must be registered again. `counts`
    /// has a numbered batch of outcomes for each member that has any.
    pub(crate) async fn heartbeat(
        &self,
        members: &[&Member],
        lease: Duration,
        counts: &[Option<(u64, Outcomes)>],
    ) -> Result<Vec<Option<Report>>> {
        let counts = counts.iter().map(|counts| {
            counts.map_or_else(String::new, |(batch, Outcomes { done, failed, dead })| {
                format!("{batch} {done} {failed} {dead}")
            })
        });
        let mut reply = self
            .eval(Member::call_all(script!("heartbeat"), members).arg(lease).args(counts))
            .await?;
        self.clock.set(reply.number()?);
        reply.rows(|mut row| {
            let epoch = row.number()?;
            if epoch == 0 {
                return Ok(None);
            }
            Ok(Some(Report {
                epoch,
                has_abandoned_jobs: row.flag()?,
                next_due: wait_from(row.number()?),
                to_trim: row.list()?.map(Reply::number).collect::<Result<_>>()?,
                layout_version: row.number()?,
                has_peers: row.flag()?,
                has_priorities: row.flag()?,
                is_gated: row.flag()?,
                is_paused: row.flag()?,
                has_outbox_rows: row.flag()?,
                cancelled: row.rows(|mut job| Ok((job.number()?, job.entry_id()?)))?,
                next_tick: wait_from(row.number()?),
            }))
        })
    }

    /// Renews each member's deliveries that have been idle for `min_idle`, and lists them all. Those
    /// made after the call began may be left out.
    pub(crate) async fn renew(
        &self,
        members: &[&Member],
        min_idle: Duration,
    ) -> Result<Vec<Holdings>> {
        let mut all: Vec<Holdings> = members.iter().map(|_| Holdings::default()).collect();
        let (mut first, mut lane, mut start) = (0, Lane::REDO, Start::Oldest);
        let mut end = "+".to_owned();
        while let (Some(members), Some(rest)) = (members.get(first..), all.get_mut(first..)) {
            let command = Member::call_all(script!("renew"), members).arg(min_idle);
            let mut reply =
                self.eval(command.arg(lane.number()).arg(start.text()).arg(end)).await?;
            let more = reply.flag()?;
            let rows = reply.rows(|mut row| {
                let (index, lane) = (row.number::<usize>()?, row.number()?);
                Ok((index, Delivery { lane, entry: row.entry_id()?, count: row.number()? }))
            })?;
            for (holdings, epoch) in rest.iter_mut().zip(reply.list()?) {
                holdings.epoch = epoch.number()?;
            }
            end = reply.text()?;
            for &(index, delivery) in &rows {
                rest.get_mut(index).into_iter().for_each(|own| own.deliveries.push(delivery));
            }
            let Some((index, last)) = rows.last().filter(|_| more) else { break };
            (first, lane, start) = (first + index, last.lane, Start::After(last.entry));
        }
        Ok(all)
    }

    /// Removes the worker wherever it holds nothing, and says whether that was everywhere.
    pub(crate) async fn leave(&self, members: &[&Member]) -> Result<bool> {
        Ok(!self.eval(Member::call_all(script!("leave"), members)).await?.flag()?)
    }
}
