//! The fixtures themselves, against real servers and processes.

#![cfg(test)]

mod cluster;
mod process;
mod proxy;
mod sentinel;
mod server;
mod sql;
mod tls;

use std::time::Duration;

#[tokio::test]
#[should_panic(expected = "waiting for: the impossible")]
async fn polling_gives_up_even_on_a_condition_that_hangs() {
    let limit = Duration::from_millis(20);
    testbed::eventually_within("the impossible", limit, async || std::future::pending().await)
        .await;
}
