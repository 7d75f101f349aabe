//! The cap on a queue's backlog.

use crate::{
    error::Result,
    store::{Partition, Store, on, script::script},
};

impl Store {
    pub(crate) async fn backlog_cap(&self, home: &Partition) -> Result<Option<u64>> {
        let cap: i64 = self.eval(on(script!("flow/backlog_cap"), home)).await?.number()?;
        Ok(cap.try_into().ok())
    }

    pub(crate) async fn set_backlog_cap(&self, home: &Partition, cap: Option<u64>) -> Result<()> {
        let cap = cap.map(|cap| cap.to_string()).unwrap_or_default();
        self.eval(on(script!("flow/backlog_cap"), home).arg(cap)).await.map(drop)
    }
}
