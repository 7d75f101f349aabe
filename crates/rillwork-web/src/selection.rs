//! Which jobs a request means.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use rillwork::{JobState, Jobs, Reference};

use crate::{
    problem::{Problem, Result},
    visit::Visit,
};

/// The parameters that choose jobs. `q` is a handle, an id or a tag, as it was pasted.
pub(crate) const PARAMS: [&str; 10] =
    ["q", "queue", "group", "state", "kind", "key", "tenant", "containing", "since", "until"];

pub(crate) struct Selection {
    pub(crate) jobs: Jobs,
    pub(crate) reference: Option<Reference>,
    /// The queues that are left out, since their servers do not answer.
    pub(crate) cut_off: Vec<String>,
}

impl Selection {
    /// Reads the selection from the request. The parameter `asked_at` leaves out jobs that were enqueued after the
    /// confirmation page was shown.
    pub(crate) async fn of(visit: &Visit) -> Result<Self> {
        let ((queue, group), client) = (visit.queue_and_group(), &visit.data().client);
        let (mut jobs, cut_off) = if let Some(queue) = queue {
            (client.jobs(queue), Vec::new())
        } else {
            // The census may be a second old, and so lack a new queue.
            let earlier = &visit.data().census().await?.reach;
            let cut_off = earlier.cut_off().iter().map(|(queue, _)| queue);
            let known: Vec<_> = earlier.queues().iter().chain(cut_off).cloned().collect();
            let reach = client.queues_in_reach(&known).await?;
            let cut_off = reach.cut_off().iter().map(|(queue, _)| queue.clone()).collect();
            (client.jobs_in(reach.queues()), cut_off)
        };
        let mut reference = None;
        if let Some(text) = visit.text("q") {
            jobs = match reference.insert(jobs.resolve(text).await?) {
                Reference::Handle(job) => jobs.job(job),
                Reference::Tag(tag) => jobs.tag(tag),
                _ => jobs.tag(text),
            };
        }
        // A confirmation posts `tag` or `handle` in place of `q`, since `q` could resolve to something else by now.
        jobs = with(jobs, visit.text("tag"), Jobs::tag);
        if let Some(text) = visit.text("handle") {
            let job = client.handle(text)?;
            (jobs, reference) = (jobs.job(&job), Some(Reference::Handle(job)));
        }
        let asked_at = visit.parse::<u64>("asked_at")?;
        let asked_at = asked_at.and_then(|at| UNIX_EPOCH.checked_add(Duration::from_millis(at)));
        let asked_at = asked_at.filter(|_| !matches!(reference, Some(Reference::Handle(_))));
        jobs = with(jobs, group, Jobs::group);
        jobs = with(jobs, visit.parse::<JobState>("state")?, Jobs::state);
        jobs = with(jobs, visit.text("kind"), Jobs::kind);
        jobs = with(jobs, visit.text("key"), Jobs::key);
        jobs = with(jobs, visit.text("tenant"), Jobs::tenant);
        jobs = with(jobs, visit.text("containing"), Jobs::containing);
        jobs = with(jobs, time(visit, "since")?, Jobs::since);
        jobs = with(jobs, time(visit, "until")?.into_iter().chain(asked_at).min(), Jobs::until);
        Ok(Self { jobs, reference, cut_off })
    }
}

fn with<T>(jobs: Jobs, value: Option<T>, set: fn(Jobs, T) -> Jobs) -> Jobs {
    value.into_iter().fold(jobs, set)
}

/// Reads a time parameter. Without an offset it is in UTC, as all times on the dashboard are.
fn time(visit: &Visit, name: &str) -> Result<Option<SystemTime>> {
    let Some(text) = visit.text(name) else { return Ok(None) };
    read_time(text).map(Some).map_err(|_| {
        Problem::bad_request(format!(
            "`{name}` is not valid: write a time such as 2030-01-31 09:00"
        ))
    })
}

fn read_time(text: &str) -> std::result::Result<SystemTime, jiff::Error> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    text.parse::<Timestamp>().or_else(in_utc).and_then(SystemTime::try_from)
}

#[cfg(test)]
mod fuzz {
    use proptest::{prelude::*, sample::select};
    use testbed::fuzz::mutate_text;

    use super::*;

    const TIMES: &[&str] = &["2030-01-31 09:00", "2030-01-31T09:00:07.5+02:00", "-009999-01-31"];

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_time_that_is_read_can_be_written_and_read_again(valid in select(TIMES), seed: u64) {
            if let Ok(time) = read_time(&mutate_text(valid, seed)) {
                assert_eq!(read_time(&Timestamp::try_from(time)?.to_string())?, time);
            }
        }
    }
}
