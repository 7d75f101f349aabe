//! Takes random steps on a real queue and on a reference, and compares them after each.
//! `docs/internals/model-test.md` says what is checked, and how to read a failure.

#![cfg(test)]

mod breach;
mod case;
mod check;
mod draw;
mod drive;
mod listing;
mod reference;
mod rig;
mod search;
mod shrink;

use self::{rig::Topology, search::Search};

#[tokio::test]
async fn a_queue_agrees_with_the_reference_on_a_sound_server() {
    Search::new(Topology::Standalone, 40, false).run().await;
}

#[tokio::test]
async fn a_queue_agrees_with_the_reference_under_sentinel() {
    Search::new(Topology::Sentinel, 3, false).run().await;
}

#[tokio::test]
async fn a_queue_agrees_with_the_reference_on_a_cluster() {
    Search::new(Topology::Cluster, 6, false).run().await;
}

#[tokio::test]
async fn a_queue_agrees_with_the_reference_when_commands_fail() {
    let search = Search::new(Topology::Standalone, 20, true);
    search.run().await;
    assert!(search.redis.has_ever_failed(), "no command was made to fail");
}
