//! The tests of the whole library are in `suite/`. This crate compiles the programs in the docs.
