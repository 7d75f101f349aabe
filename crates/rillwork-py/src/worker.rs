//! One run of the library's worker, whose handlers pass each attempt to Python.
//!
//! The *engine* is the Rust side of the worker, which keeps leases and stops handlers. It tells Python's event loop of
//! each start and stop through a mailbox.

use std::{
    os::fd::RawFd,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use pyo3::{exceptions::PyRuntimeError, prelude::*, types::PyDict};
use rillwork::{Context, Health, JobResult, Limits};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::{
    attempt::Attempt,
    call::Call,
    client::Client,
    data::Data,
    job::Kind,
    lock::Mutex,
    mailbox::Mailbox,
    options::{Given, apply_all},
    runtime::{Owned, Runtime},
};

/// An attempt with its number in this run, and the position of its kind.
type Started = (u64, usize, Attempt);

enum Event {
    Started(Started),
    /// The engine has cut this attempt short.
    Stopped(u64),
}

/// What all of a run's handlers share.
struct Bridge {
    runtime: &'static Runtime,
    events: Arc<Mailbox<Event>>,
    attempts: AtomicU64,
    /// Keeps `shut_down` waiting until the engine has ended, since the engine drops its handlers last.
    _running: TaskTrackerToken,
}

impl Bridge {
    async fn run(
        self: Arc<Self>,
        kind: usize,
        payload: Data,
        ctx: Context,
    ) -> JobResult<Option<Data>> {
        let (number, over) = (self.attempts.fetch_add(1, Relaxed), CancellationToken::new());
        let (attempt, outcome) = Attempt::new(self.runtime, ctx, payload, over.clone());
        let mut end = End { events: &self.events, number, over, is_cut_short: true };
        self.events.post(Event::Started((number, kind, attempt)));
        let outcome = outcome.await;
        end.is_cut_short = false;
        outcome.unwrap_or_else(|_| Err("the handler's task was destroyed".into()))
    }
}

/// The engine stops a handler by dropping its future, and this tells Python.
struct End<'a> {
    events: &'a Mailbox<Event>,
    number: u64,
    over: CancellationToken,
    is_cut_short: bool,
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.over.cancel();
        if self.is_cut_short {
            self.events.post(Event::Stopped(self.number));
        }
    }
}

struct Run {
    unstarted: Mutex<Option<rillwork::Worker>>,
    events: Arc<Mailbox<Event>>,
    stop: CancellationToken,
    health: Health,
}

#[pyclass(frozen, module = "rillwork._native")]
pub(crate) struct Worker(Owned<Run>);

#[pymethods]
impl Worker {
    #[new]
    fn new(
        client: &Client,
        group: String,
        kinds: Vec<Bound<'_, Kind>>,
        settings: &Bound<'_, PyDict>,
        limits: Vec<(String, Bound<'_, PyDict>)>,
        shares: Vec<(String, Bound<'_, PyDict>)>,
    ) -> PyResult<Self> {
        let (runtime, client) = client.get(settings.py())?;
        let mut worker = apply_all(rillwork::Worker::new(group).client(client), settings, setting)?;
        for (queue, options) in limits {
            worker = declare_limits(worker, &queue, &options)?;
        }
        for (queue, options) in shares {
            worker = set_share(worker, &queue, &options)?;
        }
        let events = Arc::new(Mailbox::new()?);
        let bridge = Arc::new(Bridge {
            runtime,
            events: Arc::clone(&events),
            attempts: 0.into(),
            _running: runtime.workers.token(),
        });
        for (position, kind) in kinds.iter().enumerate() {
            let bridge = Arc::clone(&bridge);
            let handler = move |payload, ctx| Arc::clone(&bridge).run(position, payload, ctx);
            worker = worker.register_kind(kind.get().0, handler);
        }
        let (health, stop) = (worker.health(), CancellationToken::new());
        Ok(Self(runtime.own(Run { unstarted: Mutex::new(Some(worker)), events, stop, health })))
    }

    /// Cancelling the call shuts the worker down with no grace period.
    fn start(&self, drains: bool) -> PyResult<Call> {
        let (runtime, run) = (self.0.runtime, self.0.get()?);
        let worker = run.unstarted.lock().take();
        let worker = worker.ok_or_else(|| PyRuntimeError::new_err("the run has started"))?;
        let stop = run.stop.clone().cancelled_owned();
        let work = async move {
            if drains { worker.drain_until(stop).await } else { worker.run_until(stop).await }
        };
        let until_exit = runtime.exiting.run_until_cancelled(Box::pin(work));
        Ok(Call::spawn(runtime, async { until_exit.await.unwrap_or(Ok(())) }))
    }

    fn stop(&self) -> PyResult<()> {
        self.0.get().map(|run| run.stop.cancel())
    }

    fn is_stopping(&self) -> PyResult<bool> {
        self.0.get().map(|run| run.stop.is_cancelled())
    }

    /// Why the worker cannot work, if it cannot.
    fn trouble(&self) -> PyResult<Option<String>> {
        Ok(self.0.get()?.health.check().err().map(|error| error.to_string()))
    }

    fn fileno(&self) -> PyResult<RawFd> {
        Ok(self.0.get()?.events.fileno())
    }

    /// The attempts to start, and the numbers of those to stop.
    fn take(&self) -> PyResult<(Vec<Started>, Vec<u64>)> {
        let (mut started, mut stopped) = (Vec::new(), Vec::new());
        for event in self.0.get()?.events.take() {
            match event {
                Event::Started(attempt) => started.push(attempt),
                Event::Stopped(number) => stopped.push(number),
            }
        }
        Ok((started, stopped))
    }
}

fn setting(
    worker: rillwork::Worker,
    name: &str,
    given: &Given<'_>,
) -> PyResult<Option<rillwork::Worker>> {
    Ok(Some(match name {
        "concurrency" => worker.concurrency(given.count()?),
        "name" => worker.name(given.text()?),
        "lease" => worker.lease(given.duration()?),
        "shutdown_timeout" => worker.shutdown_timeout(given.duration()?),
        "unhandled_timeout" => worker.unhandled_timeout(given.duration()?),
        "undecodable_timeout" => worker.undecodable_timeout(given.duration()?),
        "ignore" => given.texts()?.into_iter().fold(worker, rillwork::Worker::ignore),
        _ => return Ok(None),
    }))
}

fn set_share(
    worker: rillwork::Worker,
    queue: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<rillwork::Worker> {
    apply_all(worker, options, |worker, name, given| {
        Ok(match name {
            "weight" => Some(worker.queue_weight(queue, given.count()?)),
            "slots" => Some(worker.queue_slots(queue, given.count()?)),
            _ => None,
        })
    })
}

fn declare_limits(
    worker: rillwork::Worker,
    queue: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<rillwork::Worker> {
    let limits = apply_all(None::<Limits>, options, |limits, name, given| {
        Ok(limit(limits.unwrap_or_default(), name, given)?.map(Some))
    })?;
    Ok(limits.into_iter().fold(worker, |worker, limits| worker.limits(queue, limits)))
}

fn limit(limits: Limits, name: &str, given: &Given<'_>) -> PyResult<Option<Limits>> {
    type SetRate = fn(Limits, u32, std::time::Duration) -> Limits;
    let one = |limits, given: &Given<'_>, set: SetRate| {
        let (count, period) = given.pair()?;
        PyResult::Ok(set(limits, count.count()?, period.duration()?))
    };
    let each = |set: SetRate| {
        given.0.try_iter()?.try_fold(limits, |limits, rate| one(limits, &Given(rate?), set))
    };
    Ok(Some(match name {
        "rate" => one(limits, given, Limits::rate)?,
        "also_rates" => each(Limits::also_rate)?,
        "burst" => limits.burst(given.count()?),
        "concurrency" => limits.concurrency(given.count()?),
        "per_key_rate" => one(limits, given, Limits::per_key_rate)?,
        "per_key_concurrency" => limits.per_key_concurrency(given.count()?),
        "per_tenant_rate" => one(limits, given, Limits::per_tenant_rate)?,
        "also_per_tenant_rates" => each(Limits::also_per_tenant_rate)?,
        "per_tenant_concurrency" => limits.per_tenant_concurrency(given.count()?),
        "strict_priority" => limits.strict_priority(given.duration()?),
        _ => return Ok(None),
    }))
}
