//! Measures rillwork against its peers, its release and itself. See `cargo xtask bench --help`.
//!
//! `release/Cargo.toml` builds this source on the released library too, so it can use only what
//! that has.

mod crowds;
mod hundred_kinds;
mod one_kind;
mod passages;

use std::process::ExitCode;

use crate::crowds::Crowds;
use crate::hundred_kinds::HundredKinds;
use crate::one_kind::OneKind;
use crate::passages::Passages;

fn main() -> ExitCode {
    harness::main::<OneKind, HundredKinds, Crowds, Passages>()
}
