//! A worker process, which is this program started again. It has a worker, a consumer that pulls, and in the primary
//! group two more workers for the orders.

use std::{
    fs::File,
    panic,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail};
use rillwork::{Client, ClientBuilder, Consumer, ErrorKind, Health, Schedule, Worker};
use tokio::{runtime, sync::watch, task::JoinSet, time::sleep};

use crate::{
    keys,
    kinds::{
        Batched, CRON_EXPRESSION, CRON_NAME, MAX_BATCH, Pulled, Queue, TICK_INTERVAL, Tick,
        with_kind,
    },
    stamp::{self, Stamp},
    workers::{
        actor::{Actor, SCRIPTED},
        effects::Effects,
        fulfilment::with_orders,
        journal::Journal,
    },
    workload::{GROUPS, LEASE, PRIMARY},
};

pub(crate) const COMMAND: &str = "worker";

const CONCURRENCY: usize = 64;
/// Shorter than the slowest jobs, so that a shutdown has some to stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(200);
const BATCH_WAIT: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) fn main(args: &[&str]) -> Result<()> {
    let &[url, group, number, dir] = args else { bail!("expected URL GROUP NUMBER DIR") };
    let dir = PathBuf::from(dir);
    let log = Mutex::new(File::create(dir.join(format!("w{number}.log")))?);
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(log).init();
    // Anything on standard error fails the run, so the panics that a script calls for are not printed.
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if panic.payload().downcast_ref() != Some(&SCRIPTED) {
            print(panic);
        }
    }));

    let journal = Journal::open(&dir, number.parse()?)?;
    runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(async {
        let actor = Arc::new(Actor { journal, effects: Effects::open(&dir), dir });
        let client = connect(Client::builder().url(url)).await?;
        let member = || {
            let worker = Worker::new(group).name(format!("w{number}")).client(client.clone());
            worker.lease(LEASE).shutdown_timeout(SHUTDOWN_TIMEOUT)
        };
        let (mut shops, (close_shops, closing)) = (JoinSet::new(), watch::channel(()));
        if group == GROUPS[PRIMARY] {
            for builder in [keys::sealing(url)?, keys::lacking_the_new(url)?] {
                let shop = member().client(connect(builder).await?).concurrency(CONCURRENCY);
                let (shop, mut closing) =
                    (with_orders(shop.middleware(stamp::check), &actor), closing.clone());
                shops.spawn(shop.run_until(async move { closing.changed().await }));
            }
        }
        let worker = with_handlers(member(), &actor);
        let (health, mut consumer) = (worker.health(), None);
        let pulling = async { pull(consumer.insert(join(&health, member).await), &actor).await };
        tokio::select! {
            outcome = worker.run() => outcome?,
            Some(outcome) = shops.join_next() => outcome??,
            () = pulling => {}
        }
        drop(close_shops);
        if let Some(consumer) = consumer {
            consumer.close().await?;
        }
        Ok(shops.join_all().await.into_iter().collect::<rillwork::Result<()>>()?)
    })
}

fn with_handlers(worker: Worker, actor: &Arc<Actor>) -> Worker {
    let mut worker = worker
        .concurrency(CONCURRENCY)
        .middleware(stamp::check)
        .schedule(Schedule::every("pulse", TICK_INTERVAL, Tick))
        .schedule(Schedule::cron(CRON_NAME, CRON_EXPRESSION, Tick))
        .register::<Tick>(Arc::clone(actor));
    for queue in Queue::ALL {
        let actor = Arc::clone(actor);
        worker = match queue {
            Queue::Pulled => worker,
            Queue::Batched => worker.register_batch::<Batched>(actor, MAX_BATCH, BATCH_WAIT),
            _ => with_kind!(queue, Kind => worker.register::<Kind>(actor)),
        };
        if let Some(limits) = queue.limits() {
            worker = worker.limits(queue.name(), limits);
        }
    }
    worker
}

/// Starts the consumer that pulls, once the worker is ready. Until the worker listens for SIGTERM, that signal would
/// end the process at once, with any job that was pulled.
async fn join(worker: &Health, member: impl Fn() -> Worker) -> Consumer<Pulled> {
    loop {
        if worker.is_ready()
            && let Ok(consumer) = member().pull().await
        {
            return consumer;
        }
        sleep(RETRY_AFTER).await;
    }
}

/// Goes on until it is dropped.
async fn pull(consumer: &Consumer<Pulled>, actor: &Arc<Actor>) {
    // A task of its own keeps a job's panic from ending the loop.
    let mut task = JoinSet::new();
    loop {
        match consumer.next(LEASE).await {
            Ok(Some(job)) => {
                let actor = Arc::clone(actor);
                task.spawn(async move { actor.take_pulled(job).await });
                task.join_next().await;
            }
            Ok(None) => {}
            Err(_) => sleep(RETRY_AFTER).await,
        }
    }
}

/// Tries until Redis is available, since a worker may be started in an outage.
async fn connect(builder: ClientBuilder) -> rillwork::Result<Client> {
    loop {
        match builder.clone().middleware(Stamp).connect().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                sleep(RETRY_AFTER).await;
            }
            outcome => return outcome,
        }
    }
}
