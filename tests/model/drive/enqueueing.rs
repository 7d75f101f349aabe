//! Adding jobs: by an enqueue, in a batch and as follow-ups.

use std::time::UNIX_EPOCH;

use rillwork::{ErrorKind, JobHandle, JobId, NewJob};

use crate::{
    breach::{Checked, Kind},
    case::{Deadline, Number, Setup, Spec, Uniqueness},
    reference::{Intake, Phase},
    rig::{HOUR, Item, QUEUE, Rig, TAG},
};

/// Applies a `Spec`'s options. It is a macro because `Enqueue` and `NewJob` have the same setters but share no trait.
macro_rules! with_options {
    ($job:expr, $spec:expr, $setup:expr) => {{
        let job = $job.priority($spec.priority);
        let job = if $setup.has_history { job.tag(TAG) } else { job };
        let job = if $spec.is_delayed { job.delay(HOUR) } else { job };
        let job = if $spec.is_tracked { job.track() } else { job };
        let job = if let Some(tenant) = $spec.tenant { job.tenant(tenant) } else { job };
        let job = if let Some(key) = $spec.key { job.key(key) } else { job };
        let job = match $spec.unique {
            Some((Uniqueness::UntilEnded, key)) => job.unique(key),
            Some((Uniqueness::UntilStarted, key)) => job.unique(key).unique_until_started(),
            Some((Uniqueness::ForAnHour, key)) => job.unique(key).unique_for(HOUR),
            Some((Uniqueness::Debounced, key)) => job.unique(key).debounce(HOUR),
            None => job,
        };
        match $spec.deadline {
            Some(Deadline::Passed) => job.expires_at(UNIX_EPOCH + HOUR),
            Some(Deadline::InAnHour) => job.expires_in(HOUR),
            None => job,
        }
    }};
}

pub(super) fn new_job(spec: &Spec, setup: Setup) -> NewJob {
    with_options!(NewJob::new(Item(spec.number)), spec, setup)
}

impl Rig<'_> {
    pub(super) async fn enqueue(&mut self, spec: Spec) -> Checked {
        let reply = loop {
            match with_options!(self.client.enqueue(Item(spec.number)), spec, self.setup).await {
                Err(error) if error.kind() != ErrorKind::QueueFull && self.excuses_error() => {
                    if error.maybe_stored() && self.adopt_strangers(&[spec]).await? > 0 {
                        return Ok(());
                    }
                }
                reply => break reply,
            }
        };
        let intake = match reply {
            Ok(handle) => self.note_handle(spec.number, handle),
            Err(error) if error.kind() == ErrorKind::QueueFull => Intake::Full,
            Err(error) => return Err(error.into()),
        };
        let expected = self.expected.enqueue(spec, self.expected.room() > 0);
        Kind::Reply.unless_equal("the enqueue", &intake, &expected)
    }

    /// Keeps the handle that an enqueue returned, and says whether the job was stored or was a duplicate.
    pub(super) fn note_handle(&mut self, job: Number, handle: JobHandle) -> Intake {
        if handle.is_duplicate() {
            let first = self.numbers.get(&handle.id()).copied().unwrap_or_default();
            self.handles.insert(first, handle);
            return Intake::DuplicateOf(first);
        }
        self.remember(job, handle);
        Intake::Stored
    }

    /// Enqueues a batch. A call that fails is not repeated, and the jobs that it has stored run without a callback.
    pub(super) async fn enqueue_batch(&mut self, jobs: &[Spec], callback: Spec) -> Checked {
        let room = self.expected.room();
        let setup = self.setup;
        let new_job = move |spec: &Spec| new_job(spec, setup);
        let sent = self.client.enqueue_all(jobs.iter().map(new_job)).then(new_job(&callback)).await;
        let stored = match sent {
            Ok(batch) => {
                for (spec, handle) in jobs.iter().zip(batch.jobs()) {
                    self.remember(spec.number, handle.clone());
                    self.expected.enqueue(*spec, true);
                }
                self.remember(callback.number, batch.callback().clone());
                self.expected.seal_batch(jobs, callback);
                jobs.len()
            }
            Err(error) => {
                let is_full = error.cause().kind() == ErrorKind::QueueFull && room < jobs.len();
                if !self.excuses_error() && !is_full {
                    return Err(rillwork::Error::from(error).into());
                }
                let (stored, surely) = (self.adopt_strangers(jobs).await?, error.stored().len());
                let possible = surely..=surely + error.maybe_stored().len();
                Kind::Reply
                    .unless(possible.contains(&stored), || format!("{stored} after {error}"))?;
                stored
            }
        };
        Kind::Reply.unless(stored <= room, || format!("{stored} jobs got into room for {room}"))
    }

    /// Adds the follow-ups of a successful attempt to the reference, and finds their handles.
    pub(super) async fn expect_follow_ups(&mut self, jobs: &[Spec], ids: &[JobId]) -> Checked {
        self.settle().await?;
        self.redis.disarm();
        for (&spec, &id) in jobs.iter().zip(ids) {
            match self.expected.enqueue(spec, true) {
                Intake::DuplicateOf(first) => self.follow_duplicate(spec, first).await?,
                Intake::Stored => self.remember(spec.number, self.find(id).await?),
                Intake::Full => {}
            }
        }
        Ok(())
    }

    /// Fetches the handle of `first` again after a debounced duplicate. A handle says whether its job is tracked, and
    /// the duplicate can change that.
    pub(super) async fn follow_duplicate(&mut self, spec: Spec, first: Number) -> Checked {
        if spec.is_debounced() && self.expected.jobs[&first].phase == Phase::Delayed {
            self.remember(first, self.find(self.handles[&first].id()).await?);
        }
        Ok(())
    }

    /// Finds which of these jobs a failed call has stored, adds them to the reference, and says how many there are.
    async fn adopt_strangers(&mut self, jobs: &[Spec]) -> Checked<usize> {
        self.redis.disarm();
        let strangers = self.places().strangers;
        for &id in &strangers {
            let handle = self.find(id).await?;
            let item = handle.job().await?.map(|job| job.decode::<Item>()).transpose()?;
            let spec = item.and_then(|item| jobs.iter().find(|spec| spec.number == item.0));
            let spec = spec.filter(|spec| !self.handles.contains_key(&spec.number));
            let spec =
                spec.ok_or_else(|| Kind::Double.because("a failed call left an extra job"))?;
            self.remember(spec.number, handle);
            let intake = self.expected.enqueue(*spec, true);
            Kind::Reply.unless_equal("a failed enqueue", &Intake::Stored, &intake)?;
        }
        Ok(strangers.len())
    }

    pub(super) async fn find(&self, id: JobId) -> Checked<JobHandle> {
        let handle = self.client.find(QUEUE, id).await?;
        handle.ok_or_else(|| Kind::Lost.because("a job that was just stored cannot be found"))
    }

    pub(super) fn remember(&mut self, job: Number, handle: JobHandle) {
        self.numbers.insert(handle.id(), job);
        self.handles.insert(job, handle);
    }
}
