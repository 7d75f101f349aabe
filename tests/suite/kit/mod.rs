//! The testing kit.

mod recording;
mod runs;
mod server;
mod workflows;

use std::time::Duration;

use rillwork::Job;
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq, Serialize, Deserialize, Job)]
#[job(kind = "double", output = u32)]
struct Double(u32);
