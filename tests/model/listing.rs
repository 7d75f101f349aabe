//! What searches must give after each step.

use rillwork::{JobState, Jobs};

use crate::{
    breach::{Checked, Kind},
    case::{Number, Spec},
    reference::{Phase, State},
    rig::{QUEUE, Rig, TAG},
};

/// A job, its group, and its state. The group is empty for a delayed or blocked job.
type Row = (Number, String, String);

impl Rig<'_> {
    pub(crate) async fn check_searches(&self) -> Checked {
        let (all, mut right) = (self.client.jobs(QUEUE), self.unfinished_and_dead());
        let (found, finished) = self.rows_of(all.clone()).await?;
        Kind::Search.unless_equal("the scan", &found, &right)?;
        if !self.setup.has_history {
            return Kind::Search.unless_equal("the finished jobs", &finished, &Vec::new());
        }
        for group in &self.expected.groups {
            let done = group.jobs_that(|state| state == State::Done);
            let row = |job| (job, group.name.to_owned(), JobState::Done.to_string());
            let missing: Vec<_> =
                done.into_iter().map(row).filter(|row| !finished.contains(row)).collect();
            Kind::Search.unless(missing.is_empty(), || format!("{missing:?} are not kept"))?;
        }
        let erased = finished.iter().find(|row| self.expected.jobs[&row.0].is_erased);
        Kind::Search.unless(erased.is_none(), || format!("{erased:?} is erased, and kept"))?;
        // The jobs that workflows start have no tag.
        right.retain(|row| row.0 < Spec::child_of(0).number);
        Kind::Search.unless_equal("the tag", &self.rows_of(all.tag(TAG)).await?.0, &right)
    }

    /// Runs a search, and splits its rows in two: the unfinished or dead jobs, and the done or cancelled ones.
    async fn rows_of(&self, jobs: Jobs) -> Checked<(Vec<Row>, Vec<Row>)> {
        let page = jobs.limit(1000).await?;
        // Skips jobs that the case does not know, such as the callback of a batch whose enqueue has failed.
        let known = page.iter().filter_map(|job| {
            let group = job.group().unwrap_or_default().to_owned();
            Some((*self.numbers.get(&job.id())?, group, job.state().to_string()))
        });
        let mut rows: Vec<_> = known.collect();
        rows.sort();
        Ok(rows.into_iter().partition(|row| !["done", "cancelled"].contains(&&*row.2)))
    }

    fn unfinished_and_dead(&self) -> Vec<Row> {
        let (queue, mut rows) = (&self.expected, Vec::new());
        let mut add = |job, group: &str, state: JobState| {
            rows.push((job, group.to_owned(), state.to_string()));
        };
        queue.in_phase(Phase::Delayed).into_iter().for_each(|job| add(job, "", JobState::Delayed));
        for job in queue.in_phase(Phase::Blocked).into_iter().filter(|_| !queue.is_in_format_1) {
            add(job, "", JobState::Blocked);
        }
        for group in &queue.groups {
            for (&job, progress) in &group.jobs {
                let state = match progress.state {
                    State::Waiting => JobState::Waiting,
                    State::Running | State::AskedToStop => JobState::Running,
                    State::Retrying => JobState::Retrying,
                    State::Suspended => JobState::Suspended,
                    State::Dead(_) => JobState::Dead,
                    _ => continue,
                };
                add(job, group.name, state);
            }
        }
        rows.sort();
        rows
    }
}
