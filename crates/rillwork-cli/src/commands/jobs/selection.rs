//! The filters that choose which jobs to list or change.

use std::time::SystemTime;

use rillwork::{Client, JobState, Jobs, Reference};

use crate::{
    failure::{Exit, Result},
    parse,
    scope::Scope,
};

#[derive(clap::Args)]
pub(super) struct Selection {
    #[command(flatten)]
    pub(super) scope: Scope,
    #[command(flatten)]
    pub(super) filter: Filter,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filter {
    /// Only the job with this handle or id, or those with this tag, as it was copied
    #[arg(long, value_name = "TEXT", value_parser = parse::name)]
    find: Option<String>,
    /// Only those with this tag, which needs no scan. May be repeated
    #[arg(long = "tag", value_name = "TAG", value_parser = parse::name)]
    tags: Vec<String>,
    /// Only those in one of these states: waiting, running, delayed, retrying, suspended, blocked, done, dead or
    /// cancelled
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<JobState>,
    /// Only jobs of this kind
    #[arg(long, value_parser = parse::name)]
    kind: Option<String>,
    /// Only those with this key
    #[arg(long, value_parser = parse::name)]
    key: Option<String>,
    /// Only those for this tenant
    #[arg(long, value_parser = parse::name, allow_negative_numbers = true)]
    tenant: Option<String>,
    /// Only those enqueued at this time or later
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    since: Option<SystemTime>,
    /// Only those enqueued before this time
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    pub(super) until: Option<SystemTime>,
    /// Only those with this text, in any case, in their payload or an error
    #[arg(long, value_name = "TEXT", value_parser = parse::name)]
    containing: Option<String>,
}

impl Selection {
    pub(super) fn place(&self) -> String {
        let queue = self.scope.queues.queue.as_ref();
        let queues = queue.map_or("every queue".to_owned(), |queue| format!("{queue:?}"));
        match &self.scope.group {
            Some(group) => format!("the group {group:?} of {queues}"),
            None => queues,
        }
    }

    /// All the jobs of the scope's queues.
    pub(super) fn unfiltered(&self, client: &Client) -> Jobs {
        self.scope.queues.queue.as_ref().map_or_else(|| client.all_jobs(), |it| client.jobs(it))
    }

    /// Works out whether the text of `--find` names a job or a tag.
    pub(super) async fn reference(&self, client: &Client) -> Result<Option<Reference>> {
        let Some(text) = &self.filter.find else { return Ok(None) };
        let reference = self.unfiltered(client).resolve(text).await?;
        if let (Reference::Handle(job), Some(queue)) = (&reference, &self.scope.queues.queue)
            && job.queue() != queue
        {
            let message = format!("that job is of the queue {:?}, not {queue:?}", job.queue());
            return Err(Exit::NotFound.because(message));
        }
        Ok(Some(reference))
    }

    pub(super) fn narrow(&self, mut jobs: Jobs, reference: Option<&Reference>) -> Jobs {
        fn with<T>(
            jobs: Jobs,
            values: impl IntoIterator<Item = T>,
            set: fn(Jobs, T) -> Jobs,
        ) -> Jobs {
            values.into_iter().fold(jobs, set)
        }
        let filter = &self.filter;
        jobs = match reference {
            Some(Reference::Handle(job)) => jobs.job(job),
            Some(Reference::Tag(tag)) => jobs.tag(tag),
            _ => with(jobs, &filter.find, Jobs::tag),
        };
        jobs = with(jobs, &filter.tags, Jobs::tag);
        jobs = with(jobs, filter.states.clone(), Jobs::state);
        jobs = with(jobs, self.scope.group.as_deref(), Jobs::group);
        jobs = with(jobs, filter.kind.as_deref(), Jobs::kind);
        jobs = with(jobs, &filter.key, Jobs::key);
        jobs = with(jobs, &filter.tenant, Jobs::tenant);
        jobs = with(jobs, filter.since, Jobs::since);
        jobs = with(jobs, filter.until, Jobs::until);
        with(jobs, &filter.containing, Jobs::containing)
    }
}
