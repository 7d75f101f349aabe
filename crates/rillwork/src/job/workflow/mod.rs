//! What is stored of a job that waits: its journal, its waits and its ancestors.

pub(crate) mod journal;
pub(super) mod lineage;
pub(super) mod waiting_for;
