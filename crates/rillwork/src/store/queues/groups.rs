//! Deleting a group, and making another one primary. Both go in steps, and can be repeated if they are cut short.

use crate::{
    error::Result,
    store::{Layout, Partition, Setting, Store, on, script::Script, script::script},
};

impl Store {
    /// Deletes the group from a partition, or says how many live workers prevent that.
    pub(crate) async fn delete_group(&self, partition: &Partition, group: &str) -> Result<u64> {
        self.hand_over(script!("queues/delete_group"), partition, group).await
    }

    pub(crate) async fn set_primary(&self, layout: &Layout, primary: &str) -> Result<()> {
        self.settings(&layout.home, "", &[Setting::Primary(primary.to_owned())]).await?;
        for partition in &layout.partitions {
            for group in layout.groups.iter().filter(|group| *group != primary) {
                self.hand_over(script!("queues/hand_over"), partition, group).await?;
            }
        }
        Ok(())
    }

    /// Calls a script until it gives no cursor, and gives the number in its last reply.
    async fn hand_over(
        &self,
        script: &'static Script,
        partition: &Partition,
        group: &str,
    ) -> Result<u64> {
        let mut cursor = "1".to_owned();
        loop {
            let mut reply =
                self.eval(on(script, partition).args([group.to_owned(), cursor])).await?;
            let number = reply.number()?;
            let Some(next) = reply.texts()?.pop() else {
                self.report_to_batches(partition).await;
                self.wind_up(partition).await;
                return Ok(number);
            };
            cursor = next;
        }
    }
}
