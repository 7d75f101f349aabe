//! The model test: takes random steps on a real queue and on the *reference*, a model of a queue in memory, and
//! compares the two after each step. `docs/internals/model-test.md` says what is checked, and how to read a failure.
//!
//! A *case* is a queue's setup and a list of steps. The *rig* holds the real queue and the reference, and a *breach* is
//! a difference between them. A step may have a *failing command*: one Redis command inside its scripts that is made to
//! fail.
//!
//! A job's *first entry* is the stream entry with which it first becomes ready to run. An entry is *freed* when it is
//! removed from its stream, and is *kept* until then. *Upkeep* is the workers' periodic background work, which includes
//! freeing entries. A *letter* is a dead letter.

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
