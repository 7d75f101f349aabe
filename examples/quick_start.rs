//! A success, a retry, a delay and a dead letter, and then a look at the queue.

use std::time::Duration;

use rillwork::{Client, Context, Handler, Job, JobError, JobResult, Worker, async_trait};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "welcome", max_retries = 2, backoff = "200ms")]
struct Welcome {
    to: String,
}

struct Mailer;

/// Lets `main` look at the queue while the last job is running.
static LAST_JOB_STARTED: Notify = Notify::const_new();

#[async_trait]
impl Handler<Welcome> for Mailer {
    async fn handle(&self, job: Welcome, ctx: Context) -> JobResult {
        println!("welcome {}, attempt {}", job.to, ctx.attempt());
        match job.to.as_str() {
            "flaky@example.com" if ctx.attempt() == 1 => Err("the mail server is busy".into()),
            "nobody" => Err(JobError::permanent("that is not an address")),
            "later@example.com" => {
                LAST_JOB_STARTED.notify_one();
                ctx.cancelled().await;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    let welcome = |to: &str| Welcome { to: to.into() };
    client.enqueue_all(["ada@example.com", "flaky@example.com", "nobody"].map(welcome)).await?;
    client.enqueue(welcome("later@example.com")).delay(Duration::from_secs(1)).await?;

    let mut report = Ok(());
    let worker = Worker::new("mailers").client(client.clone()).register(Mailer);
    let until_reported = async {
        LAST_JOB_STARTED.notified().await;
        report = show_queue(&client).await;
    };
    worker.run_until(until_reported).await?;
    report
}

async fn show_queue(client: &Client) -> rillwork::Result<()> {
    println!("\nxpending: {} job", client.xpending("welcome", "mailers").await?.count());
    for entry in client.xpending("welcome", "mailers").entries().await? {
        println!("  {}, held by {}", entry.decode::<Welcome>()?.to, entry.consumer());
    }

    let stats = client.stats("welcome", "mailers").await?;
    println!(
        "stats: {} waiting, {} running, {} delayed, {} dead",
        stats.waiting(),
        stats.running(),
        stats.delayed(),
        stats.dead()
    );
    for letter in client.dead_letters("welcome", "mailers").list().await? {
        println!("  dead: {} ({})", letter.decode::<Welcome>()?.to, letter.error());
    }
    Ok(())
}
