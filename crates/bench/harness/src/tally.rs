//! The handler that every contender runs.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, io, mem};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::payload::Payload;

pub(crate) const NAP: Duration = Duration::from_millis(100);

/// What the handler does besides counting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Behaviour {
    #[default]
    Count,
    FailOnce,
    Sleep,
    RecordLateness,
}

/// The handler's shared state, which counts the jobs that succeed.
#[derive(Debug)]
pub struct Tally {
    behaviour: Behaviour,
    /// The count of successes at which `all_succeeded` is notified.
    awaited: AtomicUsize,
    succeeded: AtomicUsize,
    all_succeeded: Notify,
    /// How many jobs, from the start, are also timed on their own.
    opening: usize,
    opening_end: OnceLock<Instant>,
    /// Whether each job has failed once. It is by job id, so that nothing depends on how a contender numbers attempts.
    has_failed: Vec<AtomicBool>,
    epoch: Instant,
    lateness: Mutex<Vec<(usize, f64)>>,
}

impl Tally {
    pub(crate) fn new(behaviour: Behaviour, jobs: usize) -> &'static Self {
        Self::with_opening(behaviour, jobs, 0)
    }

    /// The tally is leaked, so that no contender pays for a reference count per job.
    pub(crate) fn with_opening(behaviour: Behaviour, jobs: usize, opening: usize) -> &'static Self {
        let size_if = |wanted| if behaviour == wanted { jobs } else { 0 };
        Box::leak(Box::new(Self {
            behaviour,
            awaited: jobs.into(),
            succeeded: AtomicUsize::new(0),
            all_succeeded: Notify::new(),
            opening,
            opening_end: OnceLock::new(),
            has_failed: (0..size_if(Behaviour::FailOnce)).map(|_| false.into()).collect(),
            epoch: Instant::now(),
            lateness: Mutex::new(Vec::with_capacity(size_if(Behaviour::RecordLateness))),
        }))
    }

    /// One attempt at a job.
    pub async fn handle(&self, job: Payload) -> io::Result<()> {
        let Payload { id, due, .. } = hint::black_box(job);
        match self.behaviour {
            Behaviour::FailOnce if !self.has_failed[id].swap(true, Relaxed) => {
                return Err(io::Error::other("the first attempt fails"));
            }
            Behaviour::Count | Behaviour::FailOnce => {}
            // Boxed, or the timer would enlarge the future in every other scenario too.
            Behaviour::Sleep => Box::pin(tokio::time::sleep(NAP)).await,
            Behaviour::RecordLateness => {
                let late = self.now() - due;
                self.lateness.lock().unwrap_or_else(PoisonError::into_inner).push((id, late));
            }
        }
        let succeeded = self.succeeded.fetch_add(1, SeqCst) + 1;
        if succeeded == self.opening {
            self.opening_end.get_or_init(Instant::now);
        }
        if succeeded == self.awaited.load(SeqCst) {
            self.all_succeeded.notify_one();
        }
        Ok(())
    }

    /// Seconds since the tally was made.
    pub(crate) fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    pub(crate) async fn all_succeeded(&self) {
        self.all_succeeded.notified().await;
    }

    /// Waits until `count` jobs have succeeded, for a trial that goes in stages.
    pub(crate) async fn reaches(&self, count: usize) {
        self.awaited.store(count, SeqCst);
        while self.succeeded.load(SeqCst) < count {
            self.all_succeeded().await;
        }
    }

    /// When the count of successes reached `opening`.
    pub(crate) fn opening_end(&self) -> Option<Instant> {
        self.opening_end.get().copied()
    }

    pub(crate) fn succeeded(&self) -> usize {
        self.succeeded.load(Relaxed)
    }

    /// Each job's id, and the seconds from its due time to its handler.
    pub(crate) fn take_lateness(&self) -> Vec<(usize, f64)> {
        mem::take(&mut self.lateness.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
