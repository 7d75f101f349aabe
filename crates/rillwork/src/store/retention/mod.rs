//! Finished entries: freeing them, and reading kept ones again.

mod rewind;
mod trim;
