//! Moving a queue's jobs to another queue. See `moving.lua`.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::deserted::Deserted;
use crate::store::{
    Delivery, Entry, Items, Lane, Layout, Partition, Plan, Store, on, script::script,
};
use crate::{
    error::Result,
    job::{EntryId, Envelope, JobId, hash_key},
};

/// Where jobs go.
struct Target<'a> {
    layout: &'a Layout,
    key_shards: Option<usize>,
}

/// A job as a page lists it.
struct Listed {
    /// Without its payload, unless its entry has no header.
    job: Envelope,
    lane: u8,
    entry: Bytes,
    is_foreign: bool,
}

impl Store {
    /// Declares a queue that is to get the jobs of `source`, with at least these groups and this many shards.
    pub(crate) async fn declare_like(
        &self,
        queue: &str,
        source: &Layout,
        groups: &[String],
        shards: usize,
    ) -> Result<Layout> {
        let mut plan = Plan::with_shards(shards);
        plan.has_priorities = source.has_priorities;
        let mut layout = self.declare(queue, &plan, None, None).await?;
        for group in groups {
            layout = self.declare(queue, &plan, Some(group), None).await?;
        }
        // Jobs may be on their way to shards that the queue had before it was deleted or lost.
        let mut awaited = BTreeSet::new();
        for partition in &source.partitions {
            let targets = self.outbox_targets(partition).await?;
            awaited.extend(
                targets.iter().filter_map(|(_, base)| layout.home.salt_in(&self.prefix, base)),
            );
        }
        if !awaited.is_empty() {
            layout = self.declare(queue, &plan, None, Some(&layout.with_salts(awaited))).await?;
        }
        Ok(Layout::clone(&layout))
    }

    /// Format 1 does not list the batches, so this scans the server's keys.
    pub(crate) async fn count_waiting_callbacks(&self, partition: &Partition) -> Result<u64> {
        let (mut cursor, mut count) = ("0".to_owned(), 0);
        loop {
            let mut reply =
                self.eval(on(script!("compose/count_callbacks"), partition).arg(cursor)).await?;
            count += reply.number::<u64>()?;
            cursor = reply.text()?;
            if cursor == "0" {
                return Ok(count);
            }
        }
    }

    /// Goes once over every place of every shard, and says how many jobs it has moved.
    pub(crate) async fn move_jobs(
        &self,
        from: &Layout,
        to: &Layout,
        deserted: &Deserted<'_>,
    ) -> Result<u64> {
        let (mut target, mut moved) = (Target { layout: to, key_shards: None }, 0);
        for partition in &from.partitions {
            // An earlier call may have been cut short with jobs on their way.
            self.relay(partition).await?;
            for group in from.groups.iter().map(String::as_str).chain([""]) {
                let is_deserted = deserted.has(partition, group);
                for place in 1.. {
                    let Some(count) = self
                        .move_place((partition, group, place), is_deserted, &mut target)
                        .await?
                    else {
                        break;
                    };
                    moved += count;
                }
            }
        }
        Ok(moved)
    }

    /// Gives nothing once the places are at an end.
    async fn move_place(
        &self,
        (partition, group, place): (&Partition, &str, u8),
        is_deserted: bool,
        target: &mut Target<'_>,
    ) -> Result<Option<u64>> {
        let (mut cursor, mut moved) = (None, 0);
        loop {
            let command =
                on(script!("retiring/move_page"), partition).arg(group.to_owned()).arg(place);
            let mut reply = self.eval(command.args(cursor)).await?;
            if !reply.flag()? {
                return Ok(None);
            }
            let (next, jobs) =
                (reply.texts()?.pop(), reply.rows(|row| Listed::parse(row, partition, group))?);
            let mut command =
                self.once(script!("retiring/move_out"), partition).arg(group.to_owned());
            command =
                command.arg(place).arg(partition.queue.to_string()).arg(u8::from(is_deserted));
            for Listed { job, lane, entry, is_foreign } in &jobs {
                let to = target.partition_for(self, job).await?;
                command = command.arg(job.id).arg(*lane).args([entry, &to.base]);
                command = command.arg(to.start_of_handles()).arg(if *is_foreign {
                    job.to_bytes()
                } else {
                    Bytes::new()
                });
            }
            let mut gone: u64 = 0;
            if !jobs.is_empty() {
                gone = self.eval(command).await?.number()?;
                self.relay(partition).await?;
            }
            moved += gone;
            // A cursor that is a rank has to go back by the jobs that have left.
            cursor = next.map(|next| {
                next.parse().map_or(next, |rank: u64| rank.saturating_sub(gone).to_string())
            });
            if cursor.is_none() {
                return Ok(Some(moved));
            }
        }
    }
}

impl Listed {
    fn parse(mut row: Items, partition: &Partition, group: &str) -> Result<Self> {
        let (lane, entry, contents): (u8, _, _) = (row.number()?, row.bytes()?, row.item()?);
        let on_stream = Lane::try_from(i64::from(lane)).ok().zip(EntryId::parse(&entry));
        let is_foreign = !contents.is_text();
        let job = match on_stream {
            Some((lane, entry)) if is_foreign => {
                Entry::with_contents(
                    Delivery { entry, count: 1, lane },
                    contents,
                    &partition.stream(group, lane),
                )?
                .job
            }
            _ => Envelope::from_value(contents.bytes()?, || JobId::at(0)),
        };
        Ok(Self { job, lane, entry, is_foreign })
    }
}

impl<'a> Target<'a> {
    /// The shard that an enqueue would pick for the job, or else one by its id, so that all groups have it in one.
    async fn partition_for(&mut self, store: &Store, job: &Envelope) -> Result<&'a Partition> {
        let partitions = &self.layout.partitions;
        if job.tenant().is_some() {
            store.expect_format_2(&self.layout.home.queue, "a tenant").await?;
        }
        store.expect_room_for_job(&self.layout.home.queue, job).await?;
        let Some(key) = job.shard_key() else {
            return Ok(&partitions[hash_key(&job.id.to_string()) as usize % partitions.len()]);
        };
        if self.key_shards.is_none() {
            self.key_shards = store.key_shards(self.layout).await?;
        }
        let shard = hash_key(key) as usize % self.key_shards.unwrap_or(1);
        partitions.get(shard).ok_or_else(|| self.layout.shards_are_changing())
    }
}
