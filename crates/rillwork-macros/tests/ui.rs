//! What the compiler says about each mistake.
//!
//! After changing a message or the toolchain, rerun with `TRYBUILD=overwrite` and read the diff.

#[test]
fn each_mistake_is_an_error_at_its_token() {
    // With no passing case, trybuild only checks its copy of the dependencies and builds none of
    // them. So the programs that must compile are an ordinary test, in `accepted/`.
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/fail/*.rs");
    // The compiler's own wording changes between releases, and these were recorded with this one.
    if rustversion::cfg!(stable(1.95)) {
        cases.compile_fail("tests/fail/compiler_worded/*.rs");
    }
}
