//! Measures rillwork against its peers and against itself. See `cargo xtask bench --help`.

mod hundred_kinds;
mod one_kind;

use std::process::ExitCode;

fn main() -> ExitCode {
    harness::main::<one_kind::OneKind, hundred_kinds::HundredKinds>()
}
