use std::time::Duration;

use rillwork::Job;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
#[job(backoff = Duration::from_secs(1))]
struct NotABackoff;

fn main() {}
