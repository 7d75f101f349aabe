//! Enqueues the workload, singly and in bulk, at a pace that makes it last as long as the faults.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use rillwork::{BulkError, Client, Confirm, ErrorKind, JobHandle, NewJob};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    check::TRANSIT,
    clients::{follower::Follower, operator::Operator, repeater::Repeater, stager::Stager},
    episodes::Workload,
    keys,
    kinds::with_kind,
    ledger::{Answer, Enqueue, Repetition},
    stamp::Stamp,
    time::{Micros, SECOND, Span, micros, now},
    workload::{Order, Part, Role, fingerprint},
};

/// Each client's timeout. The first is short enough to run out in an outage, so that some enqueues fail.
const TIMEOUT_SECONDS: [u64; 6] = [1, 10, 10, 10, 10, 10];
const MOST_CALLS: usize = 4096;
/// How many of the encore's calls may be in flight, since nothing else paces them. Sent all at once, they would take
/// longer than the delays within which they are meant to arrive.
const MOST_ENCORE_CALLS: usize = 8;
const TICK: Duration = Duration::from_millis(5);
/// The pause between the jobs of a debounced series, which shows whether each one restarts the delay.
const SERIES_GAP: Duration = Duration::from_millis(100);

/// How long the faults are expected to go on: when the present one should end, and how long the later ones should take.
/// Each fault corrects it as it starts. It is `None` once they are over.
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

    /// How much longer than expected the present fault has taken.
    pub(super) fn overrun(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |(due, _)| due.elapsed())
    }

    /// The time over which to spread the remaining jobs, or 0 once the faults are over. It grows while a fault
    /// overruns, which saves jobs for the faults that follow.
    pub(super) fn time_left(&self) -> Micros {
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

pub(crate) async fn connect_sealing(url: &str, confirm: Confirm) -> Result<Client> {
    let builder = keys::sealing(url)?.timeout(Duration::from_secs(TIMEOUT_SECONDS[1]));
    Ok(builder.confirm(confirm).middleware(Stamp).connect().await?)
}

pub(crate) async fn produce(
    clients: Vec<Client>,
    Workload { parts, calls, encore }: Workload,
    mut rng: Rng,
    forecast: Arc<Forecast>,
    follower: Arc<Follower>,
    operator: Arc<Operator>,
    stager: Arc<Stager>,
) -> Result<(Vec<Enqueue>, Vec<Repetition>)> {
    let repeater = Arc::new(Repeater::new(clients.clone(), Arc::clone(&forecast)));
    let unsent = |&part| Enqueue { part, call: Span::default(), answer: Answer::Staged };
    let enqueues = Arc::new(Mutex::new(parts.iter().map(unsent).collect::<Vec<_>>()));
    let (room, mut tasks) = (Arc::new(Semaphore::new(MOST_CALLS)), JoinSet::new());
    let encore_room = Arc::new(Semaphore::new(MOST_ENCORE_CALLS));
    let total = f64::from(u32::try_from(encore)?);
    let (mut allowed, mut last_tick) = (0.0, now());
    for (jobs, scene) in calls {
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
        let is_encore = jobs.start >= encore;
        // Scenes and the encore skip the client with the short timeout: they test nothing if their enqueue gives up.
        let client = &clients[rng.usize(usize::from(scene.is_some() || is_encore)..clients.len())];
        let call = Call {
            client: client.clone(),
            follower: Arc::clone(&follower),
            enqueues: Arc::clone(&enqueues),
            first,
            parts: parts[jobs.clone()].to_vec(),
        };
        // A scene mostly waits, so it takes none of the encore's few permits, which would hold up the other calls.
        let room = if is_encore && scene.is_none() { &encore_room } else { &room };
        let permit = Arc::clone(room).acquire_owned().await?;
        let (operator, stager) = (Arc::clone(&operator), Arc::clone(&stager));
        let repeater = Arc::clone(&repeater);
        tasks.spawn(async move {
            let (_permit, part) = (permit, call.parts[0]);
            match (scene, part.role) {
                (Some(scene), _) => operator.play(scene, (part, jobs), call.make()).await,
                (_, Role::Debounced { .. }) => call.make_in_turn().await,
                (_, Role::Freed { .. }) => call.make_around_freeing().await,
                (_, Role::Transacted { .. }) => call.stage(&stager).await,
                (_, Role::Idempotent { pause_millis }) => {
                    call.repeat(&repeater, Duration::from_millis(pause_millis)).await
                }
                _ => call.make().await,
            }
        });
        while let Some(ended) = tasks.try_join_next() {
            ended??;
        }
    }
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok((std::mem::take(&mut enqueues.lock()), repeater.finish()))
}

/// Gives a part's options to an `Enqueue` or a `NewJob`, which share no trait.
macro_rules! with_options {
    ($job:expr, $part:expr) => {{
        let mut job = $job.priority($part.priority);
        if let Some(delay) = $part.script.delay() {
            let is_debounced = matches!($part.role, Role::Debounced { .. });
            job = if is_debounced { job.debounce(delay) } else { job.delay(delay) };
        }
        if let Some(key) = $part.key_name() {
            job = job.key(key);
        }
        if let Some(tenant) = $part.tenant() {
            job = job.tenant(tenant);
        }
        if let Some(key) = $part.role.unique_key() {
            job = job.unique(key);
        }
        match $part.role {
            Role::UniqueUntilStarted { .. } => job.unique_until_started(),
            Role::Expiring { after_millis } => job.expires_in(Duration::from_millis(after_millis)),
            _ => job,
        }
    }};
}

/// One enqueue, of jobs with consecutive numbers.
#[derive(Clone)]
struct Call {
    client: Client,
    follower: Arc<Follower>,
    enqueues: Arc<Mutex<Vec<Enqueue>>>,
    first: u32,
    parts: Vec<Part>,
}

impl Call {
    async fn make(&self) -> Result<()> {
        let from = now();
        let answers = self.send().await?;
        self.record(Span::since(from), answers);
        Ok(())
    }

    async fn stage(&self, stager: &Stager) -> Result<()> {
        let (from, mut jobs) = (now(), self.new_jobs().into_iter());
        let (mut answers, mut committed) = (Vec::new(), Vec::new());
        for parts in self.parts.chunk_by(|a, b| a.role == b.role) {
            let commits = matches!(parts[0].role, Role::Transacted { commits: true, .. });
            let ids = stager.transact(jobs.by_ref().take(parts.len()).collect(), commits).await?;
            if commits {
                answers.extend(ids.iter().map(|id| Answer::Stored { id: fingerprint(id) }));
                committed.extend(ids);
            } else {
                answers.extend(ids.iter().map(|_| Answer::RolledBack));
            }
        }
        let to = stager.wait_until_sent(&committed).await;
        self.record(Span { from, to }, answers);
        Ok(())
    }

    async fn repeat(&self, repeater: &Repeater, pause: Duration) -> Result<()> {
        let (from, mut is_followed) = (now(), false);
        let named = |handle: &JobHandle| Answer::Stored { id: fingerprint(handle.id()) };
        let read = |outcome: Result<Vec<JobHandle>, BulkError>| match outcome {
            Ok(handles) if is_followed => Ok(handles.iter().map(named).collect()),
            Ok(handles) => {
                is_followed = true;
                self.all_stored(&handles)
            }
            Err(error) => Ok(self.partly_stored(&error, false)),
        };
        let answers = repeater.send(self.first, pause, || self.new_jobs(), read).await?;
        self.record(Span::since(from), answers);
        Ok(())
    }

    fn record(&self, span: Span, answers: Vec<Answer>) {
        for (enqueue, answer) in self.enqueues.lock()[self.first as usize..].iter_mut().zip(answers)
        {
            (enqueue.call, enqueue.answer) = (span, answer);
        }
    }

    async fn make_one(&self, first: u32, part: Part) -> Result<()> {
        Self { first, parts: vec![part], ..self.clone() }.make().await
    }

    async fn make_in_turn(&self) -> Result<()> {
        for (first, &part) in (self.first..).zip(&self.parts) {
            self.make_one(first, part).await?;
            sleep(SERIES_GAP).await;
        }
        Ok(())
    }

    /// Enqueues a job, frees its unique key, and enqueues a second job with that key. The second is not sent if the
    /// freeing failed.
    async fn make_around_freeing(&self) -> Result<()> {
        let (holder, successor) = (self.parts[0], self.parts[1]);
        self.make_one(self.first, holder).await?;
        let (queue, key) = (holder.queue.name(), holder.role.unique_key().unwrap_or_default());
        if self.client.free_unique_in(queue, queue, &key).await.is_ok() {
            return self.make_one(self.first + 1, successor).await;
        }
        let unsent =
            Enqueue { part: successor, call: Span::since(now()), answer: Answer::NotStored };
        self.enqueues.lock()[self.first as usize + 1] = unsent;
        Ok(())
    }

    fn new_jobs(&self) -> Vec<NewJob> {
        let new_job = |(job, part): (u32, &Part)| {
            let order = Order::new(job, *part);
            with_options!(with_kind!(part.queue, Kind => NewJob::new(Kind(order))), part)
        };
        (self.first..).zip(&self.parts).map(new_job).collect()
    }

    async fn send(&self) -> Result<Vec<Answer>> {
        if let [part] = self.parts[..] {
            return Ok(vec![self.singly(part).await?]);
        }
        let mut jobs = self.new_jobs();
        let is_batch = self.parts.iter().any(|part| matches!(part.role, Role::Callback { .. }));
        let outcome = match jobs.pop_if(|_| is_batch) {
            None => self.client.enqueue_all(jobs).await,
            Some(callback) => {
                let batch = self.client.enqueue_all(jobs).then(callback).await;
                batch.map(|batch| batch.jobs().iter().chain([batch.callback()]).cloned().collect())
            }
        };
        match outcome {
            Ok(handles) => self.all_stored(&handles),
            Err(error) => Ok(self.partly_stored(&error, is_batch)),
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

    fn all_stored(&self, handles: &[JobHandle]) -> Result<Vec<Answer>> {
        handles.iter().enumerate().map(|(index, handle)| self.stored(index, handle)).collect()
    }

    fn partly_stored(&self, error: &BulkError, is_batch: bool) -> Vec<Answer> {
        let is_full = error.cause().kind() == ErrorKind::QueueFull;
        let mut answers =
            vec![if is_full { Answer::Full } else { Answer::NotStored }; self.parts.len()];
        for &(index, id) in error.stored() {
            answers[index] = Answer::Stored { id: fingerprint(id) };
        }
        error.maybe_stored().iter().for_each(|&index| answers[index] = Answer::MaybeStored);
        // A callback is in neither `stored` nor `maybe_stored`, and its own request comes after all the jobs.
        let last = answers.len() - 1;
        if is_batch && error.failed_at() == last && error.cause().maybe_stored() {
            answers[last] = Answer::MaybeStored;
        }
        answers
    }
}
