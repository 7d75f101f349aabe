//! Moves a queue's jobs to another queue and back, again and again, while its workers and the faults go on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rillwork::{Client, ErrorKind};
use testbed::DEADLINE;
use tokio::{sync::watch, time::sleep};

use crate::{
    kinds::Queue,
    workload::{GROUPS, PRIMARY},
};

const DETOUR: &str = "detour";
const PERIOD: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(200);
/// How often a move is tried even past the deadline. On a busy machine one call can outlast the deadline, and a fault
/// that then cuts it short does not show that moves are broken.
const LEAST_TRIES: u32 = 10;

/// Goes on until the sender of `stop` is dropped, and gives the number of jobs that have come back.
pub(crate) async fn move_to_and_fro(client: Client, stop: watch::Receiver<()>) -> Result<u64> {
    let (queue, mut moved) = (Queue::Wide.name(), 0);
    loop {
        sleep(PERIOD).await;
        // A failover can undo a move, so the last move there and back comes after the faults.
        let is_last = stop.has_changed().is_err();
        finish_move(&client, queue, DETOUR).await?;
        moved += finish_move(&client, DETOUR, queue).await?;
        if is_last {
            client.delete_queue(DETOUR).await?;
            return Ok(moved);
        }
    }
}

/// Moves a queue's jobs, and tries again if a fault cuts that short. Gives how many jobs the last try moved.
async fn finish_move(client: &Client, from: &str, to: &str) -> Result<u64> {
    let (start, mut tries) = (Instant::now(), 0);
    loop {
        tries += 1;
        match client.move_queue(from, to).await {
            Ok(moved) => return Ok(moved.jobs()),
            // A wipe has deleted the queue.
            Err(error) if error.kind() == ErrorKind::UnknownQueue => return Ok(0),
            Err(error) if tries >= LEAST_TRIES && start.elapsed() > 4 * DEADLINE => {
                return Err(error).with_context(|| format!("cannot move {from} to {to}"));
            }
            Err(error) => {
                // A wipe while the detour queue is being created can leave it without its primary group.
                if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::UnknownGroup) {
                    let _ = client.create_group(DETOUR, GROUPS[PRIMARY]).await;
                    let _ = client.set_primary_group(DETOUR, GROUPS[PRIMARY]).await;
                }
                sleep(RETRY).await;
            }
        }
    }
}
