//! Schedules, retention and rewinding.
