//! The worker's own thread: it starts the services, waits for a reason to stop, and shuts down.

use std::{future::pending, io, sync::Arc, thread};

use tokio::{runtime, sync::oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{drain, services, shared::Shared, shutdown, signals::Signals};
use crate::error::{Error, ErrorKind, Result};

/// What ends a worker, besides being told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Signal,
    Stopped,
    Drained,
}

/// Dropping this shuts the engine down with no grace period.
pub(super) struct Engine {
    stop: CancellationToken,
    _abandon: DropGuard,
    ended: oneshot::Receiver<Result<()>>,
}

impl Engine {
    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) async fn ended(&mut self) -> Result<()> {
        let died = |_| Err(Error::new(ErrorKind::Setup, "the worker's thread has panicked"));
        (&mut self.ended).await.unwrap_or_else(died)
    }
}

pub(super) fn start(shared: Arc<Shared>, until: Until) -> Result<Engine> {
    let abandon = CancellationToken::new();
    let stop = abandon.child_token();
    let (report, ended) = oneshot::channel();
    let engine = Engine { stop: stop.clone(), _abandon: abandon.clone().drop_guard(), ended };
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let body = move || {
        // A subscriber that the caller has set for its thread alone should see these logs too.
        let is_set = !subscriber.is::<tracing::subscriber::NoSubscriber>();
        let _logging = is_set.then(|| tracing::dispatcher::set_default(&subscriber));
        let halt = Halt(shared);
        let outcome = runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
            let outcome = runtime.block_on(run(&halt.0, until, &stop, &abandon));
            // A name lookup that hangs must not hold up the end.
            runtime.shutdown_background();
            outcome
        });
        drop(halt);
        // The caller may have gone.
        let _ = report.send(outcome.unwrap_or_else(|error| Err(cannot("start a runtime", &error))));
    };
    let thread = thread::Builder::new().name("rillwork-engine".to_owned()).spawn(body);
    thread.map(|_| engine).map_err(|error| cannot("start a thread", &error))
}

async fn run(
    shared: &Arc<Shared>,
    until: Until,
    stop: &CancellationToken,
    abandon: &CancellationToken,
) -> Result<()> {
    let signals = (until == Until::Signal).then(Signals::listen).transpose();
    let mut signals = signals.map_err(|error| cannot("listen for signals", &error))?;
    let work = async {
        services::start(shared).await?;
        tracing::info!(
            group = &*shared.settings.group,
            consumer = &*shared.consumer,
            "the worker has started"
        );
        if until == Until::Drained { drain::wait(shared).await } else { pending().await }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = stop.cancelled() => Ok(()),
        () = next_signal(&mut signals) => Ok(()),
    };
    tokio::select! {
        () = shutdown::run(shared, abandon) => {}
        () = next_signal(&mut signals) => {
            tracing::warn!("stopping at once on a second signal; other workers will take over the jobs");
        }
    }
    outcome
}

async fn next_signal(signals: &mut Option<Signals>) {
    match signals {
        Some(signals) => signals.next().await,
        None => pending().await,
    }
}

/// However the engine ends, no reader or handler goes on without it.
struct Halt(Arc<Shared>);

impl Drop for Halt {
    fn drop(&mut self) {
        shutdown::halt(&self.0);
    }
}

fn cannot(action: &str, error: &io::Error) -> Error {
    Error::new(ErrorKind::Setup, format!("the worker cannot {action}: {error}"))
}
