//! The loops that a worker runs. Each is a [`Service`], and none can die quietly.

pub(super) mod admitter;
pub(super) mod heartbeat;
mod hints;
mod membership;
mod promoter;
pub(super) mod quarantine;
mod reader;
mod relayer;
mod renewer;
mod rescuer;
mod scheduler;
mod settler;
pub(super) mod trimmer;
mod watchdog;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time;
use tokio_util::sync::CancellationToken;

use super::{shared::Shared, source::Source, team::Team};
use crate::{
    error::{Error, ErrorKind, Result},
    handler::panic_message,
    store::Pauses,
};

const LONGEST_RETRY: Duration = Duration::from_millis(500);

trait Service: Send + 'static {
    /// Completes "the worker cannot ...".
    const PURPOSE: &'static str;

    /// Waits until there is something to do.
    fn wait(&mut self, shared: &Arc<Shared>) -> impl Future<Output = ()> + Send;

    /// Makes one pass. After a failure it is called again without waiting for work.
    fn tick(&mut self, shared: &Arc<Shared>) -> impl Future<Output = Result<()>> + Send;
}

fn serve<S: Service>(shared: &Arc<Shared>, service: S) -> impl Future<Output = ()> + use<S> {
    serve_until(shared, service, &CancellationToken::new())
}

fn serve_until<S: Service>(
    shared: &Arc<Shared>,
    mut service: S,
    end: &CancellationToken,
) -> impl Future<Output = ()> + use<S> {
    let (shared, mut health, ended) = (Arc::clone(shared), shared.health.reporter(), end.clone());
    let serving = async move {
        loop {
            service.wait(&shared).await;
            let mut pauses = Pauses::up_to(LONGEST_RETRY);
            while let Err(error) = tick(&mut service, &shared).await {
                // Shutdown ends a blocked read by closing its connection, which is no trouble.
                if ended.is_cancelled() {
                    return;
                }
                health.failed(&error.context(format_args!("the worker cannot {}", S::PURPOSE)));
                time::sleep(pauses.next()).await;
            }
            health.succeeded();
        }
    };
    end.clone().run_until_cancelled_owned(serving).map(drop)
}

async fn tick(service: &mut impl Service, shared: &Arc<Shared>) -> Result<()> {
    AssertUnwindSafe(service.tick(shared)).catch_unwind().await.unwrap_or_else(|panic| {
        Err(Error::new(ErrorKind::Server, format!("it panicked: {}", panic_message(&*panic))))
    })
}

/// Fails if a queue cannot be used and waiting would not help.
pub(super) async fn start(shared: &Arc<Shared>) -> Result<()> {
    // First, so that the first heartbeat finds them.
    match scheduler::declare(shared).await {
        Err(error) if error.is_transient() => shared.redeclare_schedules.notify_one(),
        declared => declared?,
    }
    tokio::spawn(serve(shared, scheduler::Declarer));
    membership::start(shared).await?;
    tokio::spawn(serve(shared, hints::Hints::new(shared)));
    tokio::spawn(serve(shared, watchdog::Watchdog::default()));
    tokio::spawn(serve(shared, quarantine::Warden::default()));
    Ok(())
}

fn start_team(shared: &Arc<Shared>, team: &Arc<Team>) {
    if !shared.settings.pulls {
        shared.runtime.spawn(serve_until(shared, reader::Reader::new(team), &shared.reading));
    }
    tokio::spawn(serve_until(shared, heartbeat::Heartbeat(Arc::clone(team)), &shared.beating));
    tokio::spawn(serve(shared, renewer::Renewer(Arc::clone(team))));
    tokio::spawn(serve(shared, rescuer::Rescuer::new(team)));
}

fn start_source(shared: &Arc<Shared>, source: &Arc<Source>) {
    if !shared.settings.pulls {
        tokio::spawn(serve_until(shared, admitter::Admitter::new(source), &shared.reading));
    }
    tokio::spawn(serve_until(shared, scheduler::Scheduler(Arc::clone(source)), &shared.reading));
    tokio::spawn(serve(shared, relayer::Relayer(Arc::clone(source))));
    tokio::spawn(serve(shared, settler::Acker::new(source)));
    tokio::spawn(serve(shared, settler::Mover::new(source)));
    tokio::spawn(serve(shared, promoter::Promoter(Arc::clone(source))));
    tokio::spawn(serve(shared, trimmer::Trimmer::new(source)));
}

/// Waits for a condition in this process, on paths too rare to be worth a signal on the hot one.
pub(super) async fn poll_until(mut condition: impl FnMut() -> bool) {
    let mut pause = Duration::from_millis(1);
    while !condition() {
        time::sleep(pause).await;
        pause = (pause + pause / 4).min(Duration::from_millis(20));
    }
}
