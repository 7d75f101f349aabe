//! The CPU time and memory that a process has used: this process, unless another is named.

use std::fs;

use rustix::time::{ClockId, clock_gettime};

/// CPU seconds, over all threads.
pub(super) fn cpu() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The most memory that was ever resident, in MB. `None` except on Linux.
pub(super) fn peak_memory() -> Option<f64> {
    memory("self", "VmHWM:")
}

/// The memory that is resident now, in MB. `None` except on Linux.
pub(super) fn resident_memory(process: u32) -> Option<f64> {
    memory(&process.to_string(), "VmRSS:")
}

fn memory(process: &str, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    let kibibytes: f64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}
