//! Enqueues the workload, singly and in bulk, at a pace that makes it last as long as the faults.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use rillwork::{BulkError, Client, Confirm, JobHandle, NewJob};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    check::TRANSIT,
    episodes::Workload,
    follower::Follower,
    kinds::with_kind,
    ledger::{Answer, Enqueue},
    stamp::Stamp,
    time::{Micros, SECOND, Span, micros, now},
    workload::{Order, Part, Role, fingerprint},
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
        let builder = Client::builder().url(url).timeout(timeout).confirm(confirm);
        clients.push(builder.middleware(Stamp).connect().await?);
    }
    Ok(clients)
}

pub(crate) async fn produce(
    clients: Vec<Client>,
    Workload { parts, calls, encore }: Workload,
    mut rng: Rng,
    forecast: Arc<Forecast>,
    follower: Arc<Follower>,
) -> Result<Vec<Enqueue>> {
    let unsent = |&part| Enqueue { part, call: Span::default(), answer: Answer::Staged };
    let enqueues = Arc::new(Mutex::new(parts.iter().map(unsent).collect::<Vec<_>>()));
    let (room, mut tasks) = (Arc::new(Semaphore::new(MOST_CALLS)), JoinSet::new());
    let total = f64::from(u32::try_from(encore)?);
    let (mut allowed, mut last_tick) = (0.0, now());
    for jobs in calls {
        let first = u32::try_from(jobs.start)?;
        if jobs.start == encore {
            while forecast.time_left() > 0 {
                sleep(TICK).await;
            }
            sleep(Duration::from_micros(TRANSIT)).await;
        }
        while jobs.start < encore && f64::from(first) >= allowed {
            sleep(TICK).await;
            let passed = Duration::from_micros(Span::since(last_tick).length());
            let left = Duration::from_micros(forecast.time_left());
            last_tick = now();
            allowed += (total - allowed) * passed.div_duration_f64(passed + left);
        }
        let call = Call {
            client: clients[rng.usize(..clients.len())].clone(),
            follower: Arc::clone(&follower),
            first,
            parts: parts[jobs.clone()].to_vec(),
        };
        let (enqueues, permit) = (Arc::clone(&enqueues), Arc::clone(&room).acquire_owned().await?);
        tasks.spawn(async move {
            let from = now();
            let answers = call.make().await?;
            let span = Span::since(from);
            for (enqueue, answer) in enqueues.lock()[jobs].iter_mut().zip(answers) {
                (enqueue.call, enqueue.answer) = (span, answer);
            }
            drop(permit);
            anyhow::Ok(())
        });
        while let Some(ended) = tasks.try_join_next() {
            ended??;
        }
    }
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(std::mem::take(&mut enqueues.lock()))
}

/// Gives a part's options to an `Enqueue` or a `NewJob`, which share no trait.
macro_rules! with_options {
    ($job:expr, $part:expr) => {{
        let mut job = $job.priority($part.priority);
        if let Some(delay) = $part.script.delay() {
            job = job.delay(delay);
        }
        if let Some(key) = $part.key {
            job = job.key(format!("key-{key}"));
        }
        if let Role::Unique { key } = $part.role {
            job = job.unique(format!("unique-{key}"));
        }
        job
    }};
}

/// One enqueue, of jobs with consecutive numbers.
struct Call {
    client: Client,
    follower: Arc<Follower>,
    first: u32,
    parts: Vec<Part>,
}

impl Call {
    async fn make(&self) -> Result<Vec<Answer>> {
        if let [part] = self.parts[..] {
            return Ok(vec![self.singly(part).await?]);
        }
        let new_job = |(job, part): (u32, &Part)| {
            let order = Order::new(job, *part);
            with_options!(with_kind!(part.queue, Kind => NewJob::new(Kind(order))), part)
        };
        let mut jobs: Vec<_> = (self.first..).zip(&self.parts).map(new_job).collect();
        let is_batch = self.parts.iter().any(|part| matches!(part.role, Role::Callback { .. }));
        let outcome = match jobs.pop_if(|_| is_batch) {
            None => self.client.enqueue_all(jobs).await,
            Some(callback) => {
                let batch = self.client.enqueue_all(jobs).then(callback).await;
                batch.map(|batch| batch.jobs().iter().chain([batch.callback()]).cloned().collect())
            }
        };
        match outcome {
            Ok(handles) => handles
                .iter()
                .enumerate()
                .map(|(index, handle)| self.stored(index, handle))
                .collect(),
            Err(error) => Ok(self.partly_stored(&error)),
        }
    }

    async fn singly(&self, part: Part) -> Result<Answer> {
        let order = Order::new(self.first, part);
        with_kind!(part.queue, Kind => {
            match with_options!(self.client.enqueue(Kind(order)), part).await {
                Ok(handle) => self.stored(0, &handle),
                Err(error) if error.maybe_stored() => Ok(Answer::MaybeStored),
                Err(_) => Ok(Answer::NotStored),
            }
        })
    }

    fn stored<T>(&self, index: usize, handle: &JobHandle<T>) -> Result<Answer> {
        let id = fingerprint(handle.id());
        if handle.is_duplicate() {
            return Ok(Answer::Duplicate { id });
        }
        self.follower.follow(self.first as usize + index, self.parts[index], handle)?;
        Ok(Answer::Stored { id })
    }

    fn partly_stored(&self, error: &BulkError) -> Vec<Answer> {
        let mut answers = vec![Answer::NotStored; self.parts.len()];
        for &(index, id) in error.stored() {
            answers[index] = Answer::Stored { id: fingerprint(id) };
        }
        error.maybe_stored().iter().for_each(|&index| answers[index] = Answer::MaybeStored);
        answers
    }
}
