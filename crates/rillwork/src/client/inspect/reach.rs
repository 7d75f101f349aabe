//! What can be read while part of a cluster is down.

use crate::{
    client::Client,
    error::{Error, Result},
    store::Reachable,
};

impl Client {
    /// Like [`queues`](Self::queues), but sets apart those with a shard on a primary that does not answer within a
    /// second while others do. So a [survey](Self::survey) of the rest does not wait for that one.
    ///
    /// The list of queues is on one primary too. Without that, this goes by the names that are `known` from an
    /// earlier call. If there are none, it searches up to 200,000 keys of each other primary, with `SCAN`.
    pub async fn queues_in_reach(&self, known: &[String]) -> Result<QueuesInReach> {
        self.store().reachable(known).await.map(QueuesInReach)
    }
}

/// The queues, by whether their servers answer. Made by [`Client::queues_in_reach`].
#[derive(Debug, Clone)]
pub struct QueuesInReach(Reachable);

impl QueuesInReach {
    /// Those whose servers all answer.
    pub fn queues(&self) -> &[String] {
        &self.0.queues
    }

    /// The others, each with the reason.
    pub fn cut_off(&self) -> &[(String, Error)] {
        &self.0.cut_off
    }

    /// An error for each primary that does not answer.
    pub fn outages(&self) -> &[Error] {
        &self.0.outages
    }

    /// Whether the list of queues could be read. If not, there may be more queues than these.
    pub fn is_complete(&self) -> bool {
        self.0.is_complete
    }
}
