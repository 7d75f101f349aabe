use std::time::{Duration, SystemTime};

use rillwork::{Backoff, NewJob, Priority};

use super::input::Checked;
use crate::{failure::Result, parse};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Urgency {
    High,
    Normal,
    Low,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job options")]
pub(super) struct JobOptions {
    /// Run no sooner than this long from now
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    delay: Option<Duration>,
    /// Run no sooner than this time
    #[arg(long, value_name = "TIME", conflicts_with = "delay", value_parser = parse::time)]
    at: Option<SystemTime>,
    /// How urgent the jobs are within their queue
    #[arg(long, ignore_case = true, default_value = "normal")]
    priority: Urgency,
    /// Whom the jobs are for. Tenants take turns
    #[arg(long, value_parser = parse::name, allow_negative_numbers = true)]
    tenant: Option<String>,
    /// Take the tenant from this field of each payload
    #[arg(long, value_name = "FIELD", conflicts_with = "tenant", value_parser = parse::name)]
    pub(super) tenant_field: Option<String>,
    /// The key, for limits on each key
    #[arg(long, value_parser = parse::name)]
    key: Option<String>,
    /// Take the key from this field of each payload
    #[arg(long, value_name = "FIELD", conflicts_with = "key", value_parser = parse::name)]
    pub(super) key_field: Option<String>,
    /// Add a tag, by which `jobs` finds the jobs. May be repeated
    #[arg(long = "tag", value_name = "TAG", value_parser = parse::name)]
    tags: Vec<String>,
    /// Take a tag from this field of each payload. May be repeated
    #[arg(long = "tag-field", value_name = "FIELD", value_parser = parse::name)]
    pub(super) tag_fields: Vec<String>,
    /// Store nothing while a job of this kind with this unique key has not ended
    #[arg(long, value_name = "KEY", group = "unique_key", value_parser = parse::name)]
    pub(super) unique: Option<String>,
    /// Take the unique key from this field of each payload
    #[arg(long, value_name = "FIELD", group = "unique_key", value_parser = parse::name)]
    pub(super) unique_field: Option<String>,
    /// Hold the unique key for this long, whether or not the job has ended
    #[arg(long, value_name = "DURATION", requires = "unique_key", value_parser = parse::duration)]
    unique_for: Option<Duration>,
    /// Hold the unique key only until the job has started
    #[arg(long, requires = "unique_key", conflicts_with_all = ["unique_for", "debounce"])]
    unique_until_started: bool,
    /// Delay the job by this long, and replace a delayed job that has its unique key
    #[arg(long, value_name = "DURATION", requires = "unique_key", conflicts_with_all = ["unique_for", "delay", "at"], value_parser = parse::duration)]
    debounce: Option<Duration>,
    /// Run a debounced job this long after its first enqueue, though duplicates keep coming
    #[arg(long, value_name = "DURATION", requires = "debounce", value_parser = parse::duration)]
    debounce_at_most: Option<Duration>,
    /// Give up if the job has not started this long after it was due
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    expires_in: Option<Duration>,
    /// Give up if the job has not started by this time
    #[arg(long, value_name = "TIME", conflicts_with = "expires_in", value_parser = parse::time)]
    expires_at: Option<SystemTime>,
    /// Keep a record of how the job ended for a day
    #[arg(long)]
    track: bool,
    /// Keep that record for this long
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    track_for: Option<Duration>,
    /// Set a header. May be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse::header)]
    headers: Vec<(String, String)>,
    /// Override the job type's number of retries
    #[arg(long, value_name = "COUNT", value_parser = parse::count::<u32>)]
    max_retries: Option<u32>,
    /// Override the wait before the first retry, which then doubles
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    backoff: Option<Duration>,
    /// Override how long one attempt may run
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    timeout: Option<Duration>,
}

impl JobOptions {
    pub(super) fn job(&self, queue: &str, kind: &str, input: Checked) -> Result<NewJob> {
        fn with<T>(job: NewJob, value: Option<T>, set: fn(NewJob, T) -> NewJob) -> NewJob {
            value.into_iter().fold(job, set)
        }
        let mut job = match input.exported {
            Some(exported) => exported.into_job(queue, input.json)?,
            None => NewJob::json(queue, kind, input.json)?.priority(match self.priority {
                Urgency::High => Priority::High,
                Urgency::Normal => Priority::Normal,
                Urgency::Low => Priority::Low,
            }),
        };
        job = with(job, self.delay, NewJob::delay);
        job = with(job, self.at, NewJob::at);
        job = with(job, input.tenant.or_else(|| self.tenant.clone()), NewJob::tenant);
        job = with(job, input.key.or_else(|| self.key.clone()), NewJob::key);
        job = with(job, input.unique.or_else(|| self.unique.clone()), NewJob::unique);
        job = input.tags.iter().chain(&self.tags).fold(job, NewJob::tag);
        job = with(job, self.unique_for, NewJob::unique_for);
        job = with(job, self.debounce, NewJob::debounce);
        job = with(job, self.debounce_at_most, NewJob::debounce_at_most);
        job = if self.unique_until_started { job.unique_until_started() } else { job };
        job = with(job, self.expires_in, NewJob::expires_in);
        job = with(job, self.expires_at, NewJob::expires_at);
        job = if self.track { job.track() } else { job };
        job = with(job, self.track_for, NewJob::track_for);
        job = with(job, self.max_retries, NewJob::max_retries);
        job = with(job, self.backoff.map(Backoff::exponential), NewJob::backoff);
        job = with(job, self.timeout, NewJob::timeout);
        Ok(self.headers.iter().fold(job, |job, (name, value)| job.header(name, value)))
    }
}
