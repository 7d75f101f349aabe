//! A worker for tests that need a process to kill, freeze or signal.
//!
//! Its settings are `name=value` arguments and `REDIS_URL`. It logs to standard error, and prints
//! `ready` and a line for each event: `EVENT NUMBER ATTEMPT UNIX_MILLIS`.

mod handler;
mod leaks;
mod step;

use std::{collections::HashMap, env, error::Error, io, time::Duration};

use rillwork::Worker;
use tokio::{runtime, time};

use self::handler::Actor;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const THREADS: usize = 2;
const POLL: Duration = Duration::from_millis(10);

fn main() -> Result {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let arguments: Vec<_> = env::args().skip(1).collect();
    let mut settings: HashMap<_, _> =
        arguments.iter().filter_map(|each| each.split_once('=')).collect();
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(THREADS)
        // Name lookups leave threads behind, which would look like a leak.
        .thread_keep_alive(POLL)
        .enable_all()
        .build()?;
    if let Some(ending) = settings.remove("leaks") {
        return runtime.block_on(leaks::report(ending));
    }

    let actor = Actor::new(settings.remove("orders").map(Into::into));
    let mut worker = Worker::new(settings.remove("group").unwrap_or("workers")).register(actor);
    for (name, value) in settings {
        worker = match name {
            "name" => worker.name(value),
            "concurrency" => worker.concurrency(value.parse()?),
            "lease" => worker.lease(Duration::from_millis(value.parse()?)),
            "grace" => worker.shutdown_timeout(Duration::from_millis(value.parse()?)),
            _ => return Err(format!("no setting is called {name}").into()),
        };
    }
    let health = worker.health();
    let announce = async {
        while !health.is_ready() {
            time::sleep(POLL).await;
        }
        println!("ready");
        std::future::pending().await
    };
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = worker.run() => outcome,
            never = announce => never,
        }
    });
    // A handler may be blocking a thread.
    runtime.shutdown_background();
    Ok(outcome?)
}
