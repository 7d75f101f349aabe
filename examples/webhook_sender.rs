//! Webhooks for many shops.
//!
//! Each endpoint gets its events in order, each shop is held to the rate of its plan, and neither a large shop nor one
//! that answers 429 holds up another.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rillwork::{
    Client, Context, Handler, Job, JobError, JobResult, Limits, TenantLimits, Worker, async_trait,
};
use serde::{Deserialize, Serialize};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "webhook", tenant = "{shop}", key = "{endpoint}")]
struct Webhook {
    shop: String,
    endpoint: u32,
    event: u32,
    is_last: bool,
}

struct Sender {
    began: Instant,
    has_been_throttled: AtomicBool,
}

impl Sender {
    /// Stands in for the request. One shop's server is overloaded at first.
    fn post(&self, hook: &Webhook) -> u16 {
        if hook.shop == "touchy" && !self.has_been_throttled.swap(true, Relaxed) {
            429
        } else {
            200
        }
    }
}

#[async_trait]
impl Handler<Webhook> for Sender {
    async fn handle(&self, hook: Webhook, ctx: Context) -> JobResult {
        let (Webhook { shop, event, .. }, seconds) = (&hook, self.began.elapsed().as_secs_f32());
        if self.post(&hook) == 429 {
            println!("{seconds:.1} s: {shop} answers 429, so its jobs wait for a second");
            ctx.pause_tenant(SECOND).await?;
            // This costs no attempt, and the event stays first for its endpoint.
            return Err(JobError::snooze(Duration::ZERO));
        }
        if hook.is_last {
            println!("{seconds:.1} s: {shop} has had event {event}, its last");
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    for (shop, events) in [("giant", 300), ("touchy", 4), ("corner", 4)] {
        let hook = |event| Webhook {
            shop: shop.into(),
            endpoint: event % 2,
            event,
            is_last: event == events,
        };
        client.enqueue_all((1..=events).map(hook)).await?;
    }
    let paid_plan = TenantLimits::new().rate(200, SECOND).weight(3);
    client.tenant("webhook", "senders", "giant").set_limits(paid_plan).await?;

    let free_plan =
        Limits::new().per_tenant_rate(20, SECOND).also_per_tenant_rate(600, 60 * SECOND);
    Worker::new("senders")
        .client(client)
        .limits("webhook", free_plan.per_key_concurrency(1))
        .register(Sender { began: Instant::now(), has_been_throttled: false.into() })
        .drain()
        .await
}
