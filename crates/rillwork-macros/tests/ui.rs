//! What the compiler says about each mistake.
//!
//! After changing a message or the toolchain, rerun with `TRYBUILD=overwrite` and read the diff.

#[test]
fn each_mistake_is_an_error_at_its_token() {
    // With no passing case, trybuild only checks its copy of the dependencies and builds none of
    // them. So the programs that must compile are an ordinary test, in `accepted/`.
    trybuild::TestCases::new().compile_fail("tests/fail/*.rs");
}
