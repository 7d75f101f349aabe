//! Makes one call several times with an idempotency key: after each error, and again after it has succeeded.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rillwork::{BulkError, Client, JobHandle, NewJob};
use tokio::time::sleep;

use super::producer::Forecast;
use crate::{
    ledger::{Answer, Repetition},
    time::{Span, now},
};

/// For how long Redis remembers an idempotency key, which is longer than any run.
const WINDOW: Duration = Duration::from_hours(24);
const MOST_CALLS: usize = 8;
const SUCCESSES: usize = 2;
const AFTER_AN_ERROR: Duration = Duration::from_millis(200);

pub(crate) struct Repeater {
    clients: Vec<Client>,
    forecast: Arc<Forecast>,
    repetitions: Mutex<Vec<Repetition>>,
}

impl Repeater {
    pub(crate) fn new(clients: Vec<Client>, forecast: Arc<Forecast>) -> Self {
        Self { clients, forecast, repetitions: Mutex::default() }
    }

    /// Sends `jobs`, numbered from `first`, until `SUCCESSES` calls have succeeded or `MOST_CALLS` were made. `read`
    /// turns a call's outcome into an answer for each job, and `pause` is the wait after a success. Gives what all the
    /// calls together have said of each job.
    pub(super) async fn send(
        &self,
        first: u32,
        pause: Duration,
        jobs: impl Fn() -> Vec<NewJob>,
        mut read: impl FnMut(Result<Vec<JobHandle>, BulkError>) -> anyhow::Result<Vec<Answer>>,
    ) -> anyhow::Result<Vec<Answer>> {
        let unsent = |(job, _)| Repetition { job, calls: Vec::new() };
        let mut repetitions: Vec<_> = (first..).zip(jobs()).map(unsent).collect();
        let (key, mut successes) = (format!("call-{{{first}}}"), 0);
        // Each call comes from another client, which picks its own shards.
        let clients = self.clients.iter().cycle().skip(first as usize % self.clients.len());
        for client in clients.take(MOST_CALLS) {
            let from = now();
            let outcome = client.enqueue_all(jobs()).once(&key, b"the request", WINDOW).await;
            let (call, is_success) = (Span::since(from), outcome.is_ok());
            for (repetition, answer) in repetitions.iter_mut().zip(read(outcome)?) {
                repetition.calls.push((call, answer));
            }
            successes += usize::from(is_success);
            if successes == SUCCESSES {
                break;
            }
            // A pause lets a fault come between two calls. After the last fault it would only draw out the run.
            if self.forecast.time_left() > 0 {
                sleep(if is_success { pause } else { AFTER_AN_ERROR }).await;
            }
        }
        let answers = repetitions.iter().map(Repetition::answer).collect();
        self.repetitions.lock().append(&mut repetitions);
        Ok(answers)
    }

    pub(crate) fn finish(&self) -> Vec<Repetition> {
        std::mem::take(&mut self.repetitions.lock())
    }
}
