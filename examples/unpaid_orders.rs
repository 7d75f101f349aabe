//! Unpaid orders, closed after a delay.
//!
//! A payment cancels the closing. Closings have a high priority, since they free stock, and so they
//! overtake the newsletters that share their queue.

use std::time::Duration;

use rillwork::{Client, Context, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

const TIME_TO_PAY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "close-order", queue = "orders", priority = "high")]
struct CloseOrder {
    order: u32,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "newsletter", queue = "orders", priority = "low")]
struct Newsletter;

async fn close(job: CloseOrder, _: Context) -> JobResult {
    // A real shop checks here that the order is still unpaid, since a cancel can come too late.
    println!("closed order {}", job.order);
    Ok(())
}

async fn send(_: Newsletter, _: Context) -> JobResult {
    sleep(Duration::from_millis(50)).await;
    Ok(())
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    client.enqueue_all((0..50).map(|_| Newsletter)).await?;
    for order in 1..=3 {
        let closing = client.enqueue(CloseOrder { order }).delay(TIME_TO_PAY).await?;
        if order == 2 {
            closing.cancel().await?;
            println!(
                "order {order} is paid, and its closing is {}",
                closing.status().await?.state()
            );
        }
    }

    Worker::new("clerks")
        .client(client)
        .concurrency(1)
        .register(close)
        .register(send)
        .drain()
        .await?;
    println!("sent the last newsletter");
    Ok(())
}
