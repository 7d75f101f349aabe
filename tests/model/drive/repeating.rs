//! Enqueueing with an idempotency key: the key's first use, a repeat, and its reuse for another request.

use std::collections::BTreeMap;

use rillwork::{BulkError, ErrorKind, JobHandle};

use super::enqueueing::new_job;
use crate::{
    breach::{Checked, Kind},
    case::{Number, Spec},
    reference::{Intake, Request},
    rig::{HOUR, Rig},
};

const BODY: &[u8] = b"the request";

impl Rig<'_> {
    pub(super) async fn enqueue_once(&mut self, jobs: &[Spec]) -> Checked {
        let Some(first) = jobs.first().map(|job| job.number) else { return Ok(()) };
        self.expected.requests.insert(first, Request::new(jobs));
        self.repeat(first).await
    }

    pub(super) async fn repeat(&mut self, first: Number) -> Checked {
        if !self.expected.requests.contains_key(&first) {
            return Ok(());
        }
        let mut handles: BTreeMap<_, _> = match self.call_with_key(first, BODY).await? {
            Ok(handles) => handles.into_iter().enumerate().collect(),
            Err(error) if error.cause().kind() == ErrorKind::QueueFull => {
                error.handles(&self.client).into_iter().collect()
            }
            Err(error) => return Err(rillwork::Error::from(error).into()),
        };
        for (position, intake) in self.expected.request(first).into_iter().enumerate() {
            let job = self.expected.requests[&first].0[position].0.number;
            self.check_answer(job, handles.remove(&position), intake)?;
        }
        Ok(())
    }

    /// Reuses the key with another body, and expects a refusal. The jobs are the same, so that only the body differs.
    pub(super) async fn reuse_key(&mut self, first: Number) -> Checked {
        if !self.expected.requests.contains_key(&first) {
            return Ok(());
        }
        let refusal = self.call_with_key(first, b"another request").await?.err();
        let refusal = refusal
            .map(|error| (error.cause().kind(), error.stored().len() + error.maybe_stored().len()));
        Kind::Reply.unless_equal("the refusal", &refusal, &Some((ErrorKind::KeyReused, 0)))
    }

    /// Makes the call, and repeats it if the failing command made it fail. The error must not deny a job that an
    /// earlier call has taken.
    async fn call_with_key(
        &self,
        first: Number,
        body: &[u8],
    ) -> Checked<Result<Vec<JobHandle>, BulkError>> {
        let (key, Request(jobs)) = (format!("key {{{first}}}"), &self.expected.requests[&first]);
        loop {
            let new_jobs: Vec<_> = jobs.iter().map(|(spec, _)| new_job(spec, self.setup)).collect();
            match self.client.enqueue_all(new_jobs).once(&key, body, HOUR).await {
                Err(error) if !is_a_refusal(&error) && self.excuses_error() => {
                    let is_denied = |position| {
                        !error.maybe_stored().contains(&position)
                            && error.stored().iter().all(|&(stored, _)| stored != position)
                    };
                    let denied = (0..).zip(jobs).find(|&(at, job)| job.1 && is_denied(at));
                    Kind::Reply.unless(denied.is_none(), || format!("{denied:?} after {error}"))?;
                }
                reply => return Ok(reply),
            }
        }
    }

    /// Checks the call's answer for one job. `intake` is `None` if an earlier call has taken the job.
    fn check_answer(
        &mut self,
        job: Number,
        handle: Option<JobHandle>,
        intake: Option<Intake>,
    ) -> Checked {
        let answer = handle.as_ref().map(|handle| (handle.to_string(), handle.is_duplicate()));
        let Some(intake) = intake else {
            let what = format_args!("the handle of job {job} in a repeat");
            return Kind::Reply.unless_equal(what, &answer.as_ref(), &self.answers.get(&job));
        };
        self.answers.extend(answer.map(|answer| (job, answer)));
        let found = handle.map_or(Intake::Full, |handle| self.note_handle(job, handle));
        Kind::Reply.unless_equal(format_args!("the enqueue of job {job}"), &found, &intake)
    }
}

fn is_a_refusal(error: &BulkError) -> bool {
    matches!(error.cause().kind(), ErrorKind::QueueFull | ErrorKind::KeyReused)
}
