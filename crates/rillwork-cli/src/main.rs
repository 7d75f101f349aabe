//! The `rillwork` command.

fn main() {}
