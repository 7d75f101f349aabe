//! What a job costs in commands and allocations.
