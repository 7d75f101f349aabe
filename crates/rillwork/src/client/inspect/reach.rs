//! What can be read while part of a cluster is down.

use crate::{
    client::Client,
    error::{Error, Result},
    store::Reachable,
};

impl Client {
    /// Like [`queues`](Self::queues), but separates the queues that cannot be reached while part of a cluster is down.
    ///
    /// A queue is cut off if it has a shard on a primary that does not answer within a second while others do. A
    /// [survey](Self::survey) of the remaining queues then does not wait for that primary.
    ///
    /// The list of queues is itself on one primary. If that one is down, this uses the `known` names from an earlier
    /// call. If there are none, it searches up to 200,000 keys of each other primary, with `SCAN`.
    #[doc(hidden)]
    pub async fn queues_in_reach(&self, known: &[String]) -> Result<QueuesInReach> {
        self.store().reachable(known).await.map(QueuesInReach)
    }
}

/// The queues, by whether their servers answer. Made by [`Client::queues_in_reach`].
#[derive(Debug, Clone)]
pub struct QueuesInReach(Reachable);

impl QueuesInReach {
    /// The queues whose servers all answer.
    pub fn queues(&self) -> &[String] {
        &self.0.queues
    }

    /// The queues that cannot be reached, each with the reason.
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
