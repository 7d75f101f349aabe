//! Tests upgrades. Every `Queue` but `Shared` begins in format 1, and is upgraded at its own point among the faults.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rillwork::Client;
use testbed::DEADLINE;
use tokio::time::sleep;

use crate::{kinds::Queue, servers::Servers};

const RETRY: Duration = Duration::from_millis(200);

/// Must come before any program declares a queue.
pub(crate) fn begin_in_format_1(servers: &Servers) -> Result<()> {
    for queue in Queue::ALL.into_iter().filter(|&queue| queue != Queue::Shared) {
        let command = ["HSET", &format!("rill:{{{}}}:meta", queue.name()), "format", "1"];
        // On a cluster, only the primary that has the key's slot accepts the command.
        let mut primaries = servers.primaries().into_iter();
        ensure!(primaries.any(|server| server.try_query::<u8>(&command).is_ok()), "{command:?}");
    }
    Ok(())
}

/// Spreads the upgrades over `length`. An upgrade that a fault cuts short is tried again.
pub(crate) async fn upgrade_in_turn(client: Client, length: Duration) -> Result<()> {
    let gap = length / u32::try_from(Queue::ALL.len() + 1)?;
    for queue in Queue::ALL {
        sleep(gap).await;
        let start = Instant::now();
        while let Err(error) = client.upgrade_queue(queue.name()).await {
            if start.elapsed() > 4 * DEADLINE {
                return Err(error).with_context(|| format!("cannot upgrade {}", queue.name()));
            }
            sleep(RETRY).await;
        }
    }
    Ok(())
}
