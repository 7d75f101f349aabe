//! An order, from its reservation to its mail, as one function that outlives its worker.
//!
//! The first worker is a process of its own, which is killed in the middle of order 1. Order 2 is never paid, so its
//! reservation is released.

use std::{env, error::Error, process::Command, time::Duration};

use rillwork::{Client, Context, Job, JobError, JobHandle, JobResult, Worker};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

type Outcome = Result<(), Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize, Job)]
#[job(output = Vec<String>, unique = "{order}")]
struct Fulfil {
    order: u32,
    seconds_to_pay: u64,
}

#[derive(Serialize, Deserialize, Job)]
#[job(output = String)]
struct Ship {
    order: u32,
    warehouse: String,
}

#[derive(Serialize, Deserialize, Job)]
struct Mail {
    tracking: Vec<String>,
}

#[derive(Serialize, Deserialize, Job)]
struct Release {
    order: u32,
}

/// It runs from the top after each wait and after a crash. What is stored is not done again.
async fn fulfil(Fulfil { order, seconds_to_pay }: Fulfil, ctx: Context) -> JobResult<Vec<String>> {
    // First, so that no crash can leave a reservation that nothing would release.
    ctx.on_abort("release", Release { order }).await?;
    let warehouses = ctx.step("reserve", reserve(order)).await?;

    let paid: Option<u32> = ctx.signal("paid").timeout(Duration::from_secs(seconds_to_pay)).await?;
    paid.ok_or_else(|| JobError::permanent("it was not paid in time"))?;

    let parcels = warehouses.into_iter().map(|warehouse| Ship { order, warehouse });
    let tracking = ctx.call_all("ship", parcels).await?;
    ctx.call("mail", Mail { tracking: tracking.clone() }).await?;
    Ok(tracking)
}

async fn reserve(order: u32) -> JobResult<Vec<String>> {
    sleep(Duration::from_millis(50)).await;
    println!("reserved stock for order {order}");
    Ok(vec!["Leeds".to_owned(), "Lyon".to_owned()])
}

async fn ship(Ship { order, warehouse }: Ship, _: Context) -> JobResult<String> {
    sleep(Duration::from_millis(700)).await;
    Ok(format!("{warehouse}-{order}"))
}

fn worker(client: &Client) -> Worker {
    Worker::new("shop")
        .client(client.clone())
        .lease(Duration::from_secs(3))
        .register(fulfil)
        .register(ship)
        .register(async |Mail { tracking }, _: Context| {
            println!("mailed {}", tracking.join(" and "));
            Ok(())
        })
        .register(async |Release { order }, _: Context| {
            println!("released the stock of order {order}");
            Ok(())
        })
}

/// What a payment provider's webhook does. It knows only the order's number, and may be called twice.
async fn on_payment(client: &Client, order: u32, event: &str) -> Outcome {
    let job = client.find_unique::<Fulfil>(&order.to_string()).await?.ok_or("no such order")?;
    println!("the payment of order {order} is {:?}", job.signal("paid", 1250).id(event).await?);
    Ok(())
}

async fn until_it_waits_for<T>(order: &JobHandle<T>, name: &str) -> Outcome {
    loop {
        let status = order.status().await?;
        if let Some(wait) = status.waiting_for().iter().find(|wait| wait.name() == name) {
            println!("it is {} at {wait}", status.state());
            return Ok(());
        }
        sleep(Duration::from_millis(20)).await;
    }
}

async fn pay_and_see_it_ship<T>(client: &Client, order: &JobHandle<T>) -> Outcome {
    until_it_waits_for(order, "paid").await?;
    on_payment(client, 1, "event-81").await?;
    on_payment(client, 1, "event-81").await?;
    until_it_waits_for(order, "ship").await
}

#[tokio::main]
async fn main() -> Outcome {
    let client = Client::from_env().await?;
    if env::args().any(|argument| argument == "--worker") {
        return Ok(worker(&client).run_until(sleep(PATIENCE)).await?);
    }
    let order = client.enqueue(Fulfil { order: 1, seconds_to_pay: 1800 }).await?;
    let mut first_worker = Command::new(env::current_exe()?).arg("--worker").spawn()?;
    let shipping = timeout(PATIENCE, pay_and_see_it_ship(&client, &order)).await;
    first_worker.kill()?;
    first_worker.wait()?;
    shipping??;
    println!("killed the worker");

    worker(&client).run_until(order.result().timeout(PATIENCE).into_future()).await?;
    println!("order 1 has {} parcels", order.result().timeout(PATIENCE).await?.len());

    let unpaid = client.enqueue(Fulfil { order: 2, seconds_to_pay: 1 }).await?;
    worker(&client).drain().await?;
    println!("order 2 is {}", unpaid.status().await?.state());
    Ok(())
}
