//! Priorities, limits and pauses: which job may start, and when.
