//! Counts tasks, threads and open files around a client's or a worker's life. Only a process that
//! does nothing else can do that.

use std::{fs, time::Duration};

use rillwork::{Client, Worker};
use tokio::{
    runtime::Handle,
    time::{self, Instant},
};

use crate::{
    POLL, Result,
    handler::Actor,
    step::{Act, Step},
};

const HUNG_JOBS: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(20);

/// Prints the counts before, during and after. The worker is `dropped`, `stopped` or `absent`.
pub(crate) async fn report(ending: &str) -> Result {
    let before = census()?;
    println!("{before:?}");
    let client = Client::from_env().await?;
    client.enqueue_all((0..HUNG_JOBS).map(|number| Step(number, Act::Obey))).await?;
    let worker = Worker::new("workers").client(client.clone()).register(Actor::new(None));
    let worker = worker.shutdown_timeout(POLL);
    let mut during = census()?;
    let until_busy = async {
        let pending = || client.xpending("step", "workers");
        while pending().await.is_ok_and(|pending| pending.count() < HUNG_JOBS.into()) {
            time::sleep(POLL).await;
        }
        during = census().unwrap_or_default();
    };
    match ending {
        "stopped" => worker.run_until(until_busy).await?,
        "dropped" => tokio::select! {
            outcome = worker.run_until(std::future::pending::<()>()) => outcome?,
            () = until_busy => {}
        },
        _ => drop((worker, until_busy)),
    }
    drop(client);
    println!("{during:?}");

    let deadline = Instant::now() + PATIENCE;
    while census()? != before && Instant::now() < deadline {
        time::sleep(POLL).await;
    }
    println!("{:?}", census()?);
    Ok(())
}

fn census() -> Result<[usize; 3]> {
    let tasks = Handle::current().metrics().num_alive_tasks();
    Ok([tasks, fs::read_dir("/proc/self/task")?.count(), fs::read_dir("/proc/self/fd")?.count()])
}
