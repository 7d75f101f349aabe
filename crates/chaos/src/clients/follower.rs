//! Uses jobs' handles as an application would: to cancel, to await a result, and to ask for a status.

use std::{
    mem,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use rillwork::{Client, ErrorKind, JobHandle, JobState};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    kinds::Queue,
    ledger::{Cancel, Fate, Word},
    time::{Span, now},
    workload::{GROUPS, PRIMARY, Part, Role},
};

/// How long a result may still take after the end of the run. A waiter that has missed the pub/sub message finds the
/// result only when it next polls.
const GRACE: Duration = Duration::from_secs(5);
/// How long to keep asking while Redis is unavailable. Moving a slot with a large backlog can take minutes.
const PATIENCE: Duration = Duration::from_mins(5);

type Heard = (Option<Cancel>, Vec<Word>);

pub(crate) struct Follower {
    client: Client,
    is_over: watch::Sender<bool>,
    tasks: Mutex<JoinSet<Heard>>,
}

impl Follower {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, is_over: watch::Sender::new(false), tasks: Mutex::default() }
    }

    /// Follows a job that is tracked or is to be cancelled. The handle is rebuilt from its text, on another client than
    /// the one that enqueued the job.
    pub(crate) fn follow<T>(&self, job: usize, part: Part, handle: &JobHandle<T>) -> Result<()> {
        if part.queue == Queue::Tracked || matches!(part.role, Role::Cancelled { .. }) {
            let (job, handle) = (job.try_into()?, self.client.handle(&handle.to_string())?);
            self.tasks.lock().spawn(follow(job, part, handle, self.is_over.subscribe()));
        }
        Ok(())
    }

    /// Asks for the statuses, and gives all that the handles have said. Call it once every job has had time to end.
    pub(crate) async fn finish(&self) -> (Vec<Cancel>, Vec<Word>) {
        self.is_over.send_replace(true);
        let tasks = mem::take(&mut *self.tasks.lock());
        let (cancels, words): (Vec<_>, Vec<_>) = tasks.join_all().await.into_iter().unzip();
        (cancels.into_iter().flatten().collect(), words.concat())
    }
}

async fn follow(
    job: u32,
    part: Part,
    handle: JobHandle<u64>,
    mut is_over: watch::Receiver<bool>,
) -> Heard {
    let (mut cancel, mut words) = (None, Vec::new());
    if let Role::Cancelled { after_millis } = part.role {
        sleep(Duration::from_millis(after_millis)).await;
        let from = now();
        let answer = handle.cancel().await.ok();
        cancel = Some(Cancel { job, call: Span::since(from), answer });
    }
    if part.queue != Queue::Tracked {
        return (cancel, words);
    }
    let mut hear = |group, source, fate| words.push(Word { job, group, source, at: now(), fate });
    let mut over = async || drop(is_over.wait_for(|&is_over| is_over).await);
    let fate = tokio::select! {
        fate = ask(|| result(&handle)) => fate,
        () = async { over().await; sleep(GRACE).await } => Fate::Unfinished,
    };
    hear(PRIMARY, "result", fate);
    over().await;
    for (group, name) in GROUPS.iter().enumerate() {
        let handle = handle.in_group(name);
        hear(group, "status", ask(|| status(&handle)).await);
    }
    (cancel, words)
}

pub(super) async fn ask<F: Future<Output = rillwork::Result<Fate>>>(
    question: impl Fn() -> F,
) -> Fate {
    let start = Instant::now();
    loop {
        return match question().await.map_err(|error| error.kind()) {
            Ok(fate) => fate,
            Err(ErrorKind::Unavailable) if start.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(100)).await;
                continue;
            }
            Err(ErrorKind::JobDied) => Fate::Dead,
            Err(ErrorKind::JobCancelled) => Fate::Cancelled,
            Err(ErrorKind::UnknownJob | ErrorKind::UnknownQueue | ErrorKind::UnknownGroup) => {
                Fate::Unknown
            }
            Err(kind) => Fate::Error(kind),
        };
    }
}

pub(super) async fn result(handle: &JobHandle<u64>) -> rillwork::Result<Fate> {
    Ok(Fate::Done { output: Some(handle.result().await?) })
}

async fn status(handle: &JobHandle<u64>) -> rillwork::Result<Fate> {
    Ok(match handle.status().await?.state() {
        JobState::Done => Fate::Done { output: None },
        JobState::Dead => Fate::Dead,
        JobState::Cancelled => Fate::Cancelled,
        JobState::Unknown => Fate::Unknown,
        _ => Fate::Unfinished,
    })
}
