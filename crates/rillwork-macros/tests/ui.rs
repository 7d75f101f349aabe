//! What the compiler accepts, and what it says about the rest.
//!
//! After changing a message or the toolchain, rerun with `TRYBUILD=overwrite` and read the diff.

#[test]
fn ui() {
    let cases = trybuild::TestCases::new();
    // Each passing case links a binary, so there is only one.
    cases.pass("tests/pass/main.rs");
    cases.compile_fail("tests/fail/*.rs");
}
