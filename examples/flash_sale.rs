//! A flash sale, levelled by a rate limit.
//!
//! Buyers get their answer as soon as Redis has the order. The stock database then sees 20 orders a
//! second, however many workers there are.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rillwork::{Client, Context, Handler, Job, JobResult, Limits, Worker, async_trait};
use serde::{Deserialize, Serialize};

/// A buyer who clicks twice has one order.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "purchase", unique = "{buyer}")]
struct Purchase {
    buyer: u32,
}

const STOCK: u32 = 30;

struct Shop {
    opened: Instant,
    orders: AtomicU32,
}

#[async_trait]
impl Handler<Purchase> for Shop {
    async fn handle(&self, job: Purchase, _: Context) -> JobResult {
        let number = self.orders.fetch_add(1, Relaxed) + 1;
        if number.is_multiple_of(10) {
            let answer = if number <= STOCK { "sold" } else { "sold out" };
            let seconds = self.opened.elapsed().as_secs_f32();
            println!("{seconds:.1} s: order {number}, from buyer {}: {answer}", job.buyer);
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    let opened = Instant::now();
    let clicks = client.enqueue_all((1..=40).chain(1..=5).map(|buyer| Purchase { buyer })).await?;
    let repeats = clicks.iter().filter(|click| click.is_duplicate()).count();
    println!(
        "{} clicks, {repeats} of them repeats, taken in {:.0?}",
        clicks.len(),
        opened.elapsed()
    );

    Worker::new("shop")
        .client(client)
        .limits("purchase", Limits::new().rate(20, Duration::from_secs(1)))
        .register(Shop { opened, orders: AtomicU32::new(0) })
        .drain()
        .await
}
