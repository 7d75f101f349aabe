//! The steps of an erasure that reach beyond the job's own keys. Start at `erasure.lua`.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    error::Result,
    job::{Envelope, JobId, Tag},
    store::{Command, Lane, Layout, Partition, Store, net::slot_of, on, script::script},
};

const ID_BYTES: usize = 36;

impl Store {
    /// Overwrites what any of these jobs have reported to parents. The reports may still be in the outbox.
    pub(crate) async fn erase_reports(
        &self,
        partition: &Partition,
        jobs: impl Iterator<Item = &Envelope>,
    ) -> Result<()> {
        let mut families = BTreeMap::<_, Vec<JobId>>::new();
        for job in jobs {
            let parent = job.extensions.get(Tag::AWAITED);
            if let Some((id, base)) = parent.and_then(|it| it.split_at_checked(ID_BYTES)) {
                let parent = [id, base].map(Bytes::copy_from_slice);
                families.entry(parent).or_default().push(job.id);
            }
        }
        if !families.is_empty() {
            self.relay(partition).await?;
        }
        for ([parent, base], children) in families {
            let mut offset = Some(0_u64);
            while let Some(start) = offset {
                let command = Command::script(script!("erasing/reports"), slot_of(&base), 1);
                let command = command.args([&base, &parent]).arg(start);
                let mut reply =
                    self.eval(command.args(children.iter().map(JobId::to_string))).await?;
                offset = reply.number::<i64>()?.try_into().ok();
            }
        }
        Ok(())
    }

    /// Deletes the copies that jobs have left behind on the groups' redo lanes.
    pub(crate) async fn scrub(&self, layout: &Layout, partition: &Partition) -> Result<()> {
        for group in &layout.groups {
            for lane in Lane::in_use(layout.has_priorities).iter().filter(|lane| !lane.is_first()) {
                let mut cursor = None;
                loop {
                    let command = on(script!("erasing/scrub"), partition).arg(group.clone());
                    let mut reply = self.eval(command.arg(lane.number()).args(cursor)).await?;
                    reply.item()?;
                    cursor = reply.texts()?.pop();
                    if cursor.is_none() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
