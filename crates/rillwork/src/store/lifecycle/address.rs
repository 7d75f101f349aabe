//! A job's *address*: all that it takes to find the job. Its text is the handle that users see.

use std::{fmt, sync::Arc};

use crate::store::{Command, Delivery, Lane, Partition, Store};
use crate::{
    error::{Error, Result},
    job::{EntryId, Envelope, JobId, Priority, Tag, name},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) partition: Arc<Partition>,
    pub(crate) local: LocalAddress,
}

/// The part of an address that applies within a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LocalAddress {
    pub(crate) id: JobId,
    pub(crate) priority: Priority,
    pub(crate) is_tracked: bool,
    /// The job's first entry, if its enqueue made one.
    pub(crate) entry: Option<EntryId>,
}

impl LocalAddress {
    /// The address of a stored job, which is at `delivery` if it is on a stream.
    pub(crate) fn of(job: &Envelope, delivery: Option<Delivery>) -> Self {
        let here = delivery.filter(|delivery| delivery.lane.is_first() && !job.has_no_entry);
        Self {
            id: job.id,
            priority: job.priority,
            is_tracked: job.extensions.get(Tag::TRACK).is_some(),
            entry: here.map(|delivery| delivery.entry).or_else(|| job.origin()),
        }
    }

    /// Reads `ID~PRIORITY~TRACKED~ENTRY`, as `header.address_of` in the scripts writes it.
    pub(in crate::store) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('~');
        let id = parts.next()?.parse().ok()?;
        let priority = Priority::from_rank(parts.next()?.parse().ok()?)?;
        let is_tracked =
            ["0", "1"].iter().position(|flag| parts.clone().next() == Some(flag))? == 1;
        let entry = match parts.nth(1).unwrap_or_default() {
            "" => None,
            entry => Some(EntryId::parse(entry.as_bytes())?),
        };
        parts.next().is_none().then_some(Self { id, priority, is_tracked, entry })
    }

    /// Adds the job's id, and the lane and the id of its first entry.
    pub(in crate::store) fn add_to(&self, command: Command) -> Command {
        let entry = self.entry.map(|entry| entry.to_string()).unwrap_or_default();
        command.arg(self.id).arg(Lane::first_of(self.priority).number()).arg(entry)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LocalAddress { id, priority, is_tracked, entry } = self.local;
        f.write_str(&self.partition.start_of_handles())?;
        write!(f, "{id}~{}~{}", priority.rank(), u8::from(is_tracked))?;
        entry.map_or(Ok(()), |entry| write!(f, "~{entry}"))
    }
}

impl Store {
    pub(crate) fn parse_address(&self, text: &str) -> Result<Address> {
        let parse = || {
            let (queue, rest) = text.trim().split_once('~')?;
            let (shard, local) = rest.split_once('~')?;
            name::check_queue(queue).ok()?;
            let partition = Partition::parse(&self.prefix, queue, shard)?;
            Some(Address { partition: Arc::new(partition), local: LocalAddress::parse(local)? })
        };
        parse().ok_or_else(|| {
            Error::invalid(if text.trim().parse::<JobId>().is_ok() {
                "this text is a job's id, which does not say where the job is; use its handle"
            } else {
                "this text is not a job's handle"
            })
        })
    }
}
