//! `jobs cancel`, `run`, `replay` and `erase`.

use std::{
    collections::HashSet,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{TryStreamExt, future};
use rillwork::{FoundJob, JobState, Jobs, Reference};
use serde_json::json;

use super::{
    list::every_job,
    selection::{Filter, Selection},
};
use crate::{
    failure::{Exit, Result},
    output::{counted, progress},
    session::Session,
    stop::Stop,
};

#[derive(Clone, Copy)]
pub(super) enum Change {
    Cancel,
    Run,
    Replay,
    Erase,
}

impl Change {
    /// The verb for the confirmation prompt, for the progress bar, and for the final report.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Cancel => ["cancel, for every group,", "Cancelling", "Cancelled"],
            Self::Run => ["run now", "Starting", "Started"],
            Self::Replay => ["replay", "Replaying", "Replayed"],
            Self::Erase => [
                "erase, for every group, with no way back and no compensations,",
                "Erasing",
                "Erased",
            ],
        }
    }

    fn changes(self, job: &FoundJob) -> bool {
        match self {
            Self::Cancel => !job.state().has_ended(),
            Self::Run => matches!(job.state(), JobState::Delayed | JobState::Retrying),
            Self::Replay => job.state() == JobState::Dead,
            Self::Erase => true,
        }
    }

    async fn apply(self, jobs: Jobs) -> rillwork::Result<u64> {
        match self {
            Self::Cancel => jobs.cancel().await,
            Self::Run => jobs.run_now().await,
            Self::Replay => jobs.replay().await,
            Self::Erase => jobs.erase().await,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// Every job, with no filter
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Target {
    pub(super) async fn change(self, session: &Session, change: Change) -> Result {
        let Self { all, selection } = self;
        if all != (selection.filter == Filter::default()) {
            return Err(Exit::Usage
                .because("choose the jobs either with filters such as --tag, or with --all"));
        }
        let [verb, doing, done] = change.words();
        let reference = selection.reference(&session.client).await?;
        if let Some(Reference::Tag(tag)) = &reference {
            // `--find` guesses what its text is. Once the tag's jobs were gone, repeating the command could match other
            // jobs.
            let message = format!(
                "no job has that id or handle; to change those with a tag, use --tag {tag:?}"
            );
            return Err(Exit::Usage.because(message));
        }
        let mut jobs = selection.narrow(selection.unfiltered(&session.client), reference.as_ref());
        let total = Some(jobs.estimate().await?);
        let mut which = if all { "all jobs" } else { "the jobs that match" }.to_owned();
        if session.will_ask() && reference.is_none() {
            // The user confirms only what was counted, so jobs enqueued while the prompt is open are left alone.
            let now = session.client.server_time().await? + Duration::from_millis(1);
            jobs = jobs.until(selection.filter.until.map_or(now, |until| until.min(now)));
            let found = every_job(jobs.clone().limit(1000), "Counting".into(), Rc::default());
            // A job is listed once for each group, but is cancelled or erased only once.
            let is_for_each_group = matches!(change, Change::Run | Change::Replay);
            let mut seen = HashSet::new();
            let tally = |count: u64, job: FoundJob| {
                let is_new = change.changes(&job) && (is_for_each_group || seen.insert(job.id()));
                future::ok(count + u64::from(is_new))
            };
            which = format!("{which} ({} listed)", found.try_fold(0, tally).await?);
        }
        session.confirm(&format!("{verb} {which} in {}", selection.place()))?;

        let (bar, changed, stop) =
            (progress(doing, total), Arc::new(AtomicU64::new(0)), Stop::listen()?);
        let counter = Arc::clone(&changed);
        let jobs = jobs.on_progress(move |progress| {
            bar.set_position(progress.scanned() % bar.length().unwrap_or(1).max(1));
            counter.store(progress.found(), Relaxed);
        });
        let count = tokio::select! {
            count = change.apply(jobs) => count?,
            () = stop.asked() => {
                let so_far = counted(changed.load(Relaxed), "job");
                let message = format!("stopped after at least {so_far}; run it again for the rest");
                return Err(Exit::Interrupted.because(message));
            }
        };
        let value = json!({ done.to_lowercase(): count });
        session.out.outcome(&format!("{done} {}.", counted(count, "job")), &value)
    }
}
