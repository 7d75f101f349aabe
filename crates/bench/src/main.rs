//! Measures rillwork against its peers, its release and itself. See `cargo xtask bench --help`.
//!
//! `release/Cargo.toml` builds this source on the released library too. So apart from `workflows` and `outbox`, it can
//! use only what the release has.

mod crowds;
mod hundred_kinds;
mod one_kind;
#[cfg(not(feature = "released"))]
mod outbox;
mod passages;
#[cfg(not(feature = "released"))]
mod workflows;

use std::process::ExitCode;

use crate::crowds::Crowds;
use crate::hundred_kinds::HundredKinds;
use crate::one_kind::OneKind;
use crate::passages::Passages;

fn main() -> ExitCode {
    #[cfg(feature = "released")]
    let (workflows, outbox) = (None, None);
    #[cfg(not(feature = "released"))]
    let (workflows, outbox) = (
        Some(harness::WorkflowTrials::of::<workflows::Flows>()),
        Some(harness::OutboxTrials::of::<outbox::MailOutbox, OneKind>()),
    );
    harness::main::<OneKind, HundredKinds, Crowds, Passages>(workflows, outbox)
}
