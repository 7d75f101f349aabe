//! One attempt at one job, through the executor that a worker uses.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{
    Client, DeadReason, Error, Job, NewJob, Result, WaitingFor,
    client::Recorder,
    handler::{Attempt, AttemptScope, Executor, Interrupt, NextState, Started},
    job::{EntryId, Envelope, JobType, Tag},
    store::{Delivery, Lane, Member, Partition},
};

const GROUP: &str = "test";

/// What a worker would do after an attempt, or how far a [workflow](super::Harness::workflow) has got.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// Acknowledge the job, which had this output.
    Done(T),
    /// Retry it after this long. The text is the error's message.
    Retry(Duration, String),
    /// Run it again after this long, at no cost in attempts.
    Snoozed(Duration),
    /// Make it a dead letter. The text is the error's message.
    Dead(DeadReason, String),
    /// Put it aside until one of these waits is over.
    Suspended(Vec<WaitingFor>),
    /// The test has [cancelled](super::StartWorkflow::cancel_after) it.
    Cancelled,
}

pub(super) fn recorder(client: &Client) -> Result<&Recorder> {
    client.recorder().ok_or_else(|| Error::invalid("this client is not a harness's"))
}

/// A job as it would be stored between attempts.
pub(super) struct Stored {
    pub(super) scope: Arc<AttemptScope>,
    pub(super) job: Envelope,
}

/// An attempt that has been made.
pub(super) struct Made {
    pub(super) attempt: Arc<Attempt>,
    pub(super) next: NextState,
    pub(super) output: Bytes,
}

impl Stored {
    pub(super) fn new(client: &Client, partition: &Partition, job: Envelope) -> Self {
        let group = Arc::from(GROUP);
        let member = Member::new(partition.clone(), &group, &group);
        Self { scope: Arc::new(AttemptScope::new(client.clone(), member, group)), job }
    }

    /// The job that a test gives for the handler of `J`.
    pub(super) fn under_test<J: Job>(client: &Client, job: NewJob) -> Result<Self> {
        let (partition, staged) = client.encode(job)?;
        let mut job = Envelope::from_value(staged.bytes, || staged.id);
        let kind = job.kind(&partition.queue).unwrap_or_default();
        if kind != J::KIND && !JobType::of::<J>().aliases.contains(&kind) {
            return Err(Error::invalid(format!(
                "the handler is for {:?}, and the job is {kind:?}",
                J::KIND
            )));
        }
        // Only a tracked job's output is kept.
        job.extensions.set_number(Tag::TRACK, 1);
        Ok(Self::new(client, &partition, job))
    }

    pub(super) async fn attempt(
        &mut self,
        executor: &Executor,
        is_cancelled: bool,
    ) -> Result<Made> {
        let entry = EntryId { millis: self.job.id.unix_millis(), sequence: 0 };
        let delivery = Delivery { entry, count: 1, lane: Lane::FIRST };
        let attempt = Arc::new(Attempt::new(self.job.clone(), Arc::clone(&self.scope), delivery));
        if is_cancelled {
            attempt.interrupt(Interrupt::WindDown);
        }
        let outcome =
            match poll_fn(|cx| Poll::Ready(executor.start(&attempt, Instant::now(), cx))).await {
                Started::Finished(outcome) => outcome,
                Started::Running(handler) => handler.await,
            };
        attempt.interrupt(Interrupt::Stop);
        let (next, recorder) = (
            NextState::after(outcome, &attempt.job, &executor.options),
            recorder(&self.scope.client)?,
        );
        self.job =
            next.stamp(attempt.job_to_store(), GROUP, self.scope.client.store().unix_millis());
        match &next {
            NextState::Suspended(suspension) => recorder.write(self.job.id, &suspension.write),
            _ => attempt.last_write().iter().for_each(|write| recorder.write(self.job.id, write)),
        }
        let (output, follow_ups) = attempt.take_results();
        if next == NextState::Done {
            for row in &follow_ups {
                recorder.post(row);
            }
        }
        Ok(Made { attempt, next, output })
    }
}

impl Made {
    pub(super) fn outcome<T: DeserializeOwned + 'static>(&self) -> Result<Outcome<T>> {
        Ok(match &self.next {
            NextState::Done => {
                Outcome::Done(self.attempt.scope.client.codecs().decode_output(&self.output)?)
            }
            NextState::HandedBack => Outcome::Snoozed(Duration::ZERO),
            NextState::Snoozed(delay) => Outcome::Snoozed(*delay),
            NextState::Suspended(suspension) => Outcome::Suspended(suspension.waits.clone()),
            NextState::Retrying(delay, failure) => Outcome::Retry(*delay, failure.message()),
            NextState::Dead(reason, failure) => Outcome::Dead(*reason, failure.message()),
        })
    }
}
