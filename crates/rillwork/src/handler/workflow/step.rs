//! Work whose value is stored, so that it is not done again.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{book::Addition, names::changed_sort};
use crate::{
    error::{Error, Result},
    handler::{Attempt, Context, JobError, JobResult},
    job::{
        JobId,
        journal::{Entry, Event, What},
        payload,
    },
    store::Note,
};

/// The whole journal is read at each resume, so a larger value goes to the job's record, and is read by itself.
const MAX_JOURNALLED_BYTES: usize = 4096;

tokio::task_local! {
    /// The job whose step is being polled.
    static INSIDE_STEP: JobId;
}

pub(super) fn is_inside_step(attempt: &Attempt) -> bool {
    INSIDE_STEP.try_with(|id| *id == attempt.job.id).unwrap_or(false)
}

/// Frees the name of a step that fails or is dropped.
struct UnfinishedStep<'a>(&'a Attempt, &'a str);

impl Drop for UnfinishedStep<'_> {
    fn drop(&mut self) {
        self.0.names().free_step(self.1);
    }
}

impl Context {
    /// Runs `work` and stores its value, or gives the value that an earlier attempt stored.
    ///
    /// ```
    /// # async fn charge() -> std::io::Result<u64> { Ok(7) }
    /// # async fn example(ctx: rillwork::Context) -> rillwork::JobResult {
    /// let receipt: u64 = ctx.step("charge", async { Ok(charge().await?) }).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// A worker that dies between the work and the write leaves the step to run again, and one that has
    /// lost the job cannot write. So a job that is enqueued inside a step may be enqueued twice: use
    /// [`spawn`](Self::spawn) or [`follow_up`](Self::follow_up). Each of a job's steps, 10,000 at most, needs a name
    /// of its own.
    pub async fn step<T, F>(&self, name: &str, work: F) -> JobResult<T>
    where
        T: Serialize + DeserializeOwned + Send,
        F: Future<Output = JobResult<T>>,
    {
        let (attempt, codecs) = (&*self.0, self.client().codecs());
        attempt.names().take_for_step(name).map_err(JobError::permanent)?;
        let (unfinished, busy) = (UnfinishedStep(attempt, name), attempt.busy());
        let in_step = |error: Error| error.context(format_args!("step {name:?}"));
        let value = if let Some(stored) = attempt.stored_step(name).await.map_err(in_step)? {
            let plain = match codecs.decode_value(&stored) {
                Ok(plain) => plain,
                Err(error) => {
                    return Err(attempt.stop_at(attempt.cannot_read(in_step(error)), busy).await);
                }
            };
            let misfit = |error: Error| error.context("its stored value is of another type");
            plain.decode_discreetly().map_err(|error| in_step(misfit(error)))?
        } else {
            let started_at = attempt.now(&attempt.book());
            let value = INSIDE_STEP.scope(self.id(), work).await?;
            let bytes = payload::encode_result(&value, self.client().max_payload())
                .and_then(|bytes| codecs.encode_value(bytes));
            let bytes = bytes.map_err(|error| JobError::permanent(in_step(error)))?;
            attempt.store_step(name, started_at, bytes.into()).await.map_err(in_step)?;
            value
        };
        std::mem::forget(unfinished);
        Ok(value)
    }
}

impl Attempt {
    async fn stored_step(&self, name: &str) -> Result<Option<Bytes>> {
        if self.may_have_earlier_notes() {
            self.read_journal().await?;
        }
        let may_be_in_record = {
            let book = self.book();
            match book.journal.what(name) {
                Some(What::Step { value: Some(value), .. }) => return Ok(Some(value.clone())),
                Some(What::Step { .. }) => true,
                Some(other) => return Err(changed_sort(other, "step")),
                None => {
                    self.may_have_earlier_notes() && book.page().is_some_and(|page| page.has_record)
                }
            }
        };
        if may_be_in_record { self.note(Note::Step(name), None).await } else { Ok(None) }
    }

    async fn store_step(&self, name: &str, started_at: u64, value: Bytes) -> Result<()> {
        let add_entry = |value| {
            let book = &mut *self.book();
            let has_journal = !book.has_no_journal
                && (book.page().is_some()
                    || !self.scope.client.store().was_in_format_1(self.scope.queue()));
            if has_journal {
                let now = self.now(book);
                let took = u32::try_from(now.saturating_sub(started_at)).unwrap_or(u32::MAX);
                book.add(Addition::of(Entry::new(now, name, Event::Step { took, value })));
            }
            has_journal
        };
        if value.len() <= MAX_JOURNALLED_BYTES && add_entry(Some(value.clone())) {
            self.write_journal().await?;
            if !self.book().has_no_journal {
                return Ok(());
            }
        }
        self.note(Note::Step(name), Some(value)).await?;
        add_entry(None);
        Ok(())
    }
}
