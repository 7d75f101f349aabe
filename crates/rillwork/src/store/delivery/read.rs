//! Taking new deliveries.

use std::time::Duration;

use crate::error::Result;
use crate::store::{Command, Entry, Lane, Member, Reply, Store, net::unexpected, script::script};

/// One of the streams of a member.
pub(crate) type Stream<'a> = (&'a Member, Lane);

/// The entries that one stream gave.
pub(crate) struct Found {
    /// The stream's index among those asked for.
    pub(crate) position: usize,
    /// Whether the group's gate was up just after the read, so that the jobs must not start.
    pub(crate) is_gated: bool,
    pub(crate) entries: Vec<Entry>,
}

/// As in `flow/gate.lua`.
fn is_up(gate: Reply) -> bool {
    gate.bytes().is_ok_and(|value| value != "0")
}

impl Store {
    /// Reads up to `count` entries from each stream.
    pub(crate) async fn read(
        &self,
        streams: &[Stream<'_>],
        count: usize,
        block: Option<Duration>,
    ) -> Result<Vec<Found>> {
        let Some((first, _)) = streams.first() else { return Ok(Vec::new()) };
        let mut command = Command::new("XREADGROUP", first.partition.slot)
            .arg("GROUP")
            .args([&first.group, &first.consumer])
            .arg("COUNT")
            // Zero would mean no limit.
            .arg(count.max(1));
        if let Some(block) = block {
            command = command.arg("BLOCK").arg(block).blocking(block);
        }
        let keys = || streams.iter().map(|(member, lane)| member.stream(*lane));
        let command = command.arg("STREAMS").args(keys()).args(streams.iter().map(|_| ">"));

        let gates = Command::new("MGET", first.partition.slot).blocking(block.unwrap_or_default());
        let mut members: Vec<_> = streams.iter().map(|&(member, _)| member).collect();
        members.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let gates = gates.args(members.iter().map(|member| &member.gate));
        let (parts, gates) = Box::pin(self.link.pipeline(&command, &gates)).await?;
        let closed = members
            .into_iter()
            .zip(gates.list()?)
            .filter_map(|(member, gate)| is_up(gate).then_some(member));
        let closed: Vec<_> = closed.collect();

        let mut found = Vec::new();
        for part in parts.list()? {
            let mut part = part.list()?;
            let key = part.bytes()?;
            let stream = keys().zip(streams).enumerate().find(|(_, (known, _))| **known == key);
            let (position, (_, &(member, lane))) =
                stream.ok_or_else(|| unexpected("a stream's name"))?;
            let replies = part.list()?;
            let mut entries = Vec::with_capacity(replies.len());
            for reply in replies {
                entries.push(Entry::parse(reply, &key, lane, 1)?);
            }
            let is_gated = closed.iter().any(|each| std::ptr::eq(*each, member));
            found.push(Found { position, is_gated, entries });
        }
        Ok(found)
    }

    /// Reads an entry from each stream in turn, `most` in all. Also says how many streams it tried.
    pub(crate) async fn sweep(
        &self,
        streams: &[Stream<'_>],
        most: usize,
        wants_hint: bool,
    ) -> Result<(usize, Vec<Found>)> {
        let members: Vec<_> = streams.iter().map(|&(member, _)| member).collect();
        let command =
            Member::call_all(script!("delivery/sweep"), &members).arg(most.max(1)).arg(wants_hint);
        let mut reply =
            self.eval(command.args(streams.iter().map(|(_, lane)| lane.number()))).await?;
        let tried = reply.number()?;
        let found = reply.rows(|mut row| {
            let (position, is_gated): (usize, _) = (row.number()?, row.flag()?);
            let &(member, lane) =
                streams.get(position).ok_or_else(|| unexpected("a stream's number"))?;
            let entries = vec![Entry::parse(row.item()?, member.stream(lane), lane, 1)?];
            Ok(Found { position, is_gated, entries })
        })?;
        Ok((tried, found))
    }
}
