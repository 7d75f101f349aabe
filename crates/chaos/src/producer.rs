//! Enqueues the workload, singly and in bulk, at a pace that makes it last as long as the faults.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use rillwork::{Client, Confirm, NewJob};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    ledger::{Answer, Enqueue},
    time::{Micros, SECOND, Span, micros, now},
    workload::{Narrow, Order, Script, Wide, fingerprint},
};

/// The first runs out in an outage, so that some enqueues fail.
const TIMEOUT_SECONDS: [u64; 6] = [1, 10, 10, 10, 10, 10];
const MOST_CALLS: usize = 4096;
const TICK: Duration = Duration::from_millis(5);

/// How long the faults are expected to go on, which each one corrects as it starts.
pub(crate) struct Forecast(Mutex<Option<(Instant, Duration)>>);

impl Forecast {
    pub(crate) fn new(whole: Duration) -> Self {
        Self(Mutex::new(Some((Instant::now(), whole))))
    }

    pub(crate) fn correct(&self, this_fault: Duration, later: Duration) {
        *self.0.lock() = Some((Instant::now() + this_fault, later));
    }

    pub(crate) fn end(&self) {
        *self.0.lock() = None;
    }

    /// Grows while a fault overruns, which saves jobs for the faults that follow.
    fn time_left(&self) -> Micros {
        let Some((due, later)) = *self.0.lock() else { return 0 };
        let this_fault = due.saturating_duration_since(Instant::now()) + due.elapsed() * 8;
        micros(this_fault + later) + SECOND
    }
}

pub(crate) async fn connect(url: &str, confirm: Confirm) -> Result<Vec<Client>> {
    let mut clients = Vec::new();
    for timeout in TIMEOUT_SECONDS.map(Duration::from_secs) {
        clients.push(Client::builder().url(url).timeout(timeout).confirm(confirm).connect().await?);
    }
    Ok(clients)
}

pub(crate) async fn produce(
    clients: Vec<Client>,
    scripts: Vec<Script>,
    mut rng: Rng,
    forecast: Arc<Forecast>,
) -> Result<Vec<Enqueue>> {
    let unsent = |&script| Enqueue { script, call: Span::default(), answer: Answer::NotStored };
    let enqueues = Arc::new(Mutex::new(scripts.iter().map(unsent).collect::<Vec<_>>()));
    let (room, mut calls) = (Arc::new(Semaphore::new(MOST_CALLS)), JoinSet::new());
    let total = u32::try_from(scripts.len())?;
    let (mut next, mut allowed, mut last_tick) = (0, 0.0, now());
    while next < total {
        while f64::from(next) >= allowed {
            sleep(TICK).await;
            let passed = Duration::from_micros(Span::since(last_tick).length());
            let left = Duration::from_micros(forecast.time_left());
            last_tick = now();
            allowed += (f64::from(total) - allowed) * passed.div_duration_f64(passed + left);
        }
        let size = if rng.u32(..100) < 3 { rng.u32(2..64) } else { 1 };
        let jobs = next..total.min(next.saturating_add(size));
        next = jobs.end;

        let orders = jobs.clone().map(|job| (Order::new(job, scripts[job as usize]), rng.bool()));
        let orders: Vec<_> = orders.collect();
        let (client, enqueues) =
            (clients[rng.usize(..clients.len())].clone(), Arc::clone(&enqueues));
        let permit = Arc::clone(&room).acquire_owned().await?;
        calls.spawn(async move {
            let from = now();
            let answers = call(&client, orders).await;
            record(&mut enqueues.lock(), jobs, Span::since(from), answers);
            drop(permit);
        });
        while let Some(ended) = calls.try_join_next() {
            ended?;
        }
    }
    calls.join_all().await;
    Ok(std::mem::take(&mut enqueues.lock()))
}

fn record(enqueues: &mut [Enqueue], jobs: Range<u32>, call: Span, answers: Vec<Answer>) {
    for (job, answer) in jobs.zip(answers) {
        let enqueue = &mut enqueues[job as usize];
        (enqueue.call, enqueue.answer) = (call, answer);
    }
}

/// Each order comes with whether it goes to the sharded queue.
async fn call(client: &Client, mut orders: Vec<(Order, bool)>) -> Vec<Answer> {
    if orders.len() > 1 {
        return in_bulk(client, orders).await;
    }
    let (order, wide) = orders.remove(0);
    let delay = order.script.delay();
    let outcome = match (wide, delay) {
        (true, None) => client.enqueue(Wide(order)).await,
        (true, Some(delay)) => client.enqueue(Wide(order)).delay(delay).await,
        (false, None) => client.enqueue(Narrow(order)).await,
        (false, Some(delay)) => client.enqueue(Narrow(order)).delay(delay).await,
    };
    vec![match outcome {
        Ok(handle) => stored(handle.id()),
        Err(error) if error.maybe_stored() => Answer::MaybeStored,
        Err(_) => Answer::NotStored,
    }]
}

async fn in_bulk(client: &Client, orders: Vec<(Order, bool)>) -> Vec<Answer> {
    let mut answers = vec![Answer::NotStored; orders.len()];
    let jobs = orders.into_iter().map(|(order, wide)| {
        let delay = order.script.delay();
        let job = if wide { NewJob::new(Wide(order)) } else { NewJob::new(Narrow(order)) };
        delay.into_iter().fold(job, NewJob::delay)
    });
    match client.enqueue_all(jobs).await {
        Ok(handles) => return handles.iter().map(|handle| stored(handle.id())).collect(),
        Err(error) => {
            error.stored().iter().for_each(|&(index, id)| answers[index] = stored(id));
            error.maybe_stored().iter().for_each(|&index| answers[index] = Answer::MaybeStored);
        }
    }
    answers
}

fn stored(id: rillwork::JobId) -> Answer {
    Answer::Stored { id: fingerprint(id) }
}
