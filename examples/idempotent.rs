//! A handler that is safe to run twice.
//!
//! A worker can die after a job's effect and before Redis hears of it, and then the job runs again.
//! The job's id is the same in every run, so the effect is recorded under it, in the same step.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use rillwork::{Client, Context, Handler, Job, JobId, JobResult, Worker, async_trait};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "deposit", backoff = "100ms")]
struct Deposit {
    cents: u64,
}

/// Stands in for a database, where the lock would be a transaction and the set a unique column.
#[derive(Default)]
struct Bank(Mutex<Account>);

#[derive(Default)]
struct Account {
    cents: u64,
    applied: HashSet<JobId>,
}

impl Bank {
    /// Says whether the deposit is new.
    fn deposit(&self, id: JobId, cents: u64) -> bool {
        let mut account = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = account.applied.insert(id);
        if is_new {
            account.cents += cents;
        }
        is_new
    }

    fn balance(&self) -> u64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).cents
    }
}

#[async_trait]
impl Handler<Deposit> for Bank {
    async fn handle(&self, job: Deposit, ctx: Context) -> JobResult {
        let outcome = if self.deposit(ctx.id(), job.cents) { "applied" } else { "already applied" };
        println!("{} cents, attempt {}: {outcome}", job.cents, ctx.attempt());
        // Failing after the effect repeats the job, just as a crash here would.
        if ctx.attempt() == 1 {
            Err("the connection broke after the commit".into())
        } else {
            Ok(())
        }
    }
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    client.enqueue_all([500, 250].map(|cents| Deposit { cents })).await?;

    let bank = Arc::new(Bank::default());
    Worker::new("tellers").client(client).register(Arc::clone(&bank)).drain().await?;
    println!("balance: {} cents", bank.balance());
    Ok(())
}
