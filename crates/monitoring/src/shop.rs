//! The *shop*: a set of queues in which every gauge has something to show, and every alert a cause.

use std::{future::pending, time::Duration};

use rillwork::{Client, Context, Job, JobError, JobResult, NewJob, Schedule, Worker};
use serde::{Deserialize, Serialize};
use testbed::Server;
use tokio::time;

use crate::{Outcome, prometheus::now};

pub(crate) const GROUP: &str = "shop";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Serialize, Deserialize, Job)]
#[job(kind = "orders", max_retries = 1, backoff = "0s")]
enum Order {
    Succeed,
    Fail,
    Wait,
    Hang,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "healthy")]
struct Healthy;

async fn handle(order: Order, ctx: Context) -> JobResult {
    match order {
        Order::Succeed => Ok(()),
        Order::Fail => Err(JobError::from("out of stock")),
        Order::Wait => ctx.signal("paid").await,
        Order::Hang => pending().await,
    }
}

/// Adds to the two queues that nobody serves.
pub(crate) async fn add_backlog(client: &Client, jobs: usize) -> Outcome {
    for queue in ["deserted", "paused"] {
        let jobs: Result<Vec<_>, _> = (0..jobs).map(|_| NewJob::json(queue, queue, "1")).collect();
        client.enqueue_all(jobs?).await?;
    }
    Ok(())
}

pub(crate) async fn open(server: &Server, client: &Client) -> Outcome {
    let hour_ago = format!("{:.0}", (now() - HOUR.as_secs_f64()) * 1000.0);
    for queue in ["deserted", "paused", "damaged"] {
        client.create_group(queue, GROUP).await?;
        server.run(&["XADD", &format!("rill:{{{queue}}}:stream"), &hour_ago, "payload", "1"]);
    }
    client.pause("paused", GROUP).await?;
    add_backlog(client, 1000).await?;
    client
        .set_schedule(Schedule::every("report", HOUR, NewJob::json("deserted", "deserted", "1")?))
        .await?;
    server.run(&["ZADD", "rill:{deserted}:schedules", &hour_ago, "report"]);
    server.run(&["SET", "rill:{damaged}:group:shop:dead", "text"]);

    client.create_group("orders", GROUP).await?;
    client.tenant("orders", GROUP, "acme").pause().await?;
    client.enqueue(Order::Succeed).tenant("acme").await?;
    client.enqueue(Order::Succeed).delay(HOUR).await?;
    client.enqueue_all([Order::Wait, Order::Hang]).await?;
    let worker = Worker::new(GROUP).client(client.clone()).register(handle);
    tokio::spawn(worker.register(async |_: Healthy, _: Context| Ok(())).run_until(pending::<()>()));

    let client = client.clone();
    tokio::spawn(async move {
        // A rate needs a rising counter, so jobs keep coming for longer than the checks may take.
        let mut ticks = time::interval(Duration::from_millis(100));
        for _ in 0..3000 {
            ticks.tick().await;
            client.enqueue_all([Order::Succeed, Order::Fail]).await.expect("Redis is up");
        }
    });
    Ok(())
}
