//! Taking new deliveries.

use std::time::Duration;

use super::{Command, Entry, Lane, Seat, Store, net::unexpected, script::script};
use crate::error::Result;

/// One of the streams of a seat.
pub(crate) type Stream<'a> = (&'a Seat, Lane);

/// Entries, by the index of their stream among those asked for.
pub(crate) type Found = Vec<(usize, Vec<Entry>)>;

impl Store {
    /// Reads up to `count` entries from each stream.
    pub(crate) async fn read(
        &self,
        streams: &[Stream<'_>],
        count: usize,
        block: Option<Duration>,
    ) -> Result<Found> {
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
        let keys = || streams.iter().map(|(seat, lane)| seat.stream(*lane));
        let command = command.arg("STREAMS").args(keys()).args(streams.iter().map(|_| ">"));

        let mut found = Vec::new();
        for part in self.call(&command).await?.list()? {
            let mut part = part.list()?;
            let key = part.bytes()?;
            let stream = keys().zip(streams).enumerate().find(|(_, (known, _))| **known == key);
            let (index, (_, &(_, lane))) = stream.ok_or_else(|| unexpected("a stream's name"))?;
            let replies = part.list()?;
            let mut entries = Vec::with_capacity(replies.len());
            for reply in replies {
                entries.push(Entry::parse(reply, &key, lane, 1)?);
            }
            found.push((index, entries));
        }
        Ok(found)
    }

    /// Reads an entry from each stream in turn, `most` in all. Also says how many streams it tried.
    pub(crate) async fn sweep(
        &self,
        streams: &[Stream<'_>],
        most: usize,
        wants_hint: bool,
    ) -> Result<(usize, Found)> {
        let seats: Vec<_> = streams.iter().map(|&(seat, _)| seat).collect();
        let command = Seat::call_all(script!("sweep"), &seats).arg(most.max(1)).arg(wants_hint);
        let mut reply =
            self.eval(command.args(streams.iter().map(|(_, lane)| lane.number()))).await?;
        let tried = reply.number()?;
        let found = reply.rows(|mut row| {
            let index: usize = row.number()?;
            let &(seat, lane) =
                streams.get(index).ok_or_else(|| unexpected("a stream's number"))?;
            Ok((index, vec![Entry::parse(row.item()?, seat.stream(lane), lane, 1)?]))
        })?;
        Ok((tried, found))
    }
}
