//! `dead replay` and `dead purge`.

use futures_util::TryStreamExt;
use rillwork::{DeadLetters, JobId, Replay};
use serde_json::json;

use super::Filter;
use crate::{
    failure::{Exit, Result},
    output::{counted, notice, progress},
    parse,
    scope::GroupChoice,
    session::Session,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sweep {
    Replay(Option<Replay>),
    Purge,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct Way {
    /// Go on from a job's steps and waits, even if its compensations have undone them
    #[arg(long)]
    resume: bool,
    /// Forget a job's steps, waits and signals, and run it from the start
    #[arg(long)]
    restart: bool,
}

impl Way {
    pub(super) fn chosen(&self) -> Option<Replay> {
        self.resume.then_some(Replay::Resume).or(self.restart.then_some(Replay::Restart))
    }
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The queue, or one job's handle
    #[arg(value_name = "HANDLE|QUEUE", value_parser = parse::name)]
    handle_or_queue: String,
    /// The jobs' ids
    #[arg(value_name = "ID")]
    ids: Vec<JobId>,
    #[command(flatten)]
    group: GroupChoice,
    /// Every dead letter of the group
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Selection {
    pub(super) async fn run(self, session: &Session, sweep: Sweep) -> Result {
        let Self { handle_or_queue: mut queue, mut ids, group, all, filter } = self;
        if let Ok(handle) = session.client.handle::<()>(&queue) {
            handle.queue().clone_into(&mut queue);
            ids.push(handle.id());
        }
        ids.sort_unstable();
        ids.dedup();
        if ids.is_empty() == (filter.is_empty() && !all) {
            return Err(Exit::Usage.because(
                "choose the dead letters either by id, or with --all or filters such as --error",
            ));
        }
        let group = group.on(&session.client, &queue).await?;
        let dead = session.client.dead_letters(&queue, &group);
        let work = Work { session, sweep, dead, queue, group };
        let count = if ids.is_empty() {
            work.matching(filter).await
        } else {
            work.by_id(&ids).await.map(|count| (count, 0))
        };
        work.report(count?)
    }
}

struct Work<'a> {
    session: &'a Session,
    sweep: Sweep,
    dead: DeadLetters,
    queue: String,
    group: String,
}

impl Work<'_> {
    /// Checks every id first, so that a mistyped one changes nothing.
    async fn by_id(&self, ids: &[JobId]) -> Result<u64> {
        for &id in ids {
            let Some(letter) = self.dead.get(id).await? else {
                return Err(Exit::NotFound.because(format!(
                    "the group {:?} has no dead letter {id}, so nothing has changed",
                    self.group
                )));
            };
            if self.sweep == Sweep::Replay(None) && letter.is_compensated() {
                return Err(Exit::Refused.because(format!(
                    "job {id} was compensated, which may have undone its steps, so nothing has changed; add --resume \
                     or --restart"
                )));
            }
        }
        if matches!(self.sweep, Sweep::Purge | Sweep::Replay(Some(Replay::Restart))) {
            self.confirm(&counted(ids.len(), "dead letter"))?;
        }
        let mut count = 0;
        for &id in ids {
            count += u64::from(match self.sweep {
                Sweep::Replay(None) => self.dead.replay(id).await?,
                Sweep::Replay(Some(how)) => self.dead.replay_as(id, how).await?,
                Sweep::Purge => self.dead.purge(id).await?,
            });
        }
        Ok(count)
    }

    /// Returns how many letters it changed, and how many workflows it skipped because their steps may have been undone.
    async fn matching(&self, mut filter: Filter) -> Result<(u64, u64)> {
        let total = Some(self.session.client.stats(&self.queue, &self.group).await?.dead());
        if self.session.will_ask() {
            let letters = filter.clone().letters(self.dead.clone(), progress("Counting", total));
            let tally = async |(count, _), letter: rillwork::DeadLetter| {
                Ok((count + 1, Some(letter.died_at())))
            };
            let (count, newest) = letters.try_fold((0_u64, None), tally).await?;
            if count == 0 {
                return Ok((0, 0));
            }
            // The user confirms only what was counted, so jobs that die while the prompt is open are left alone.
            filter.until = newest;
            self.confirm(&counted(count, "dead letter"))?;
        } else {
            self.confirm(if filter.is_empty() { "every dead letter" } else { "dead letters" })?;
        }
        let (bar, sweep) = match self.sweep {
            Sweep::Replay(how) => (
                progress("Replaying", total),
                self.dead.replay_all_as(how.unwrap_or(Replay::Resume)),
            ),
            Sweep::Purge => (progress("Purging", total), self.dead.purge_all()),
        };
        let (is_plain, mut wanted, mut compensated) = (self.sweep == Sweep::Replay(None), 0_u64, 0);
        let sweep = sweep.filter(|letter| {
            bar.inc(1);
            let is_wanted = filter.accepts(letter);
            wanted += u64::from(is_wanted);
            compensated += u64::from(is_wanted && letter.is_compensated());
            is_wanted && !(is_plain && letter.is_compensated())
        });
        let count = sweep.await?;
        Ok((count, wanted.saturating_sub(count).min(compensated)))
    }

    fn confirm(&self, letters: &str) -> Result {
        let verb = match self.sweep {
            Sweep::Replay(Some(Replay::Restart)) => "forget the steps of, and restart,",
            Sweep::Replay(_) => "replay",
            Sweep::Purge => "delete",
        };
        self.session.confirm(&format!("{verb} {letters} of {:?} on {:?}", self.group, self.queue))
    }

    fn report(&self, (count, skipped): (u64, u64)) -> Result {
        let (verb, field) = match self.sweep {
            Sweep::Replay(_) => ("Replayed", "replayed"),
            Sweep::Purge => ("Purged", "purged"),
        };
        let mut value = json!({ "queue": self.queue, "group": self.group, field: count });
        if let Sweep::Replay(how) = self.sweep {
            value["skipped"] = skipped.into();
            let advice = how.map_or(
                "add --resume or --restart",
                |_| "try again once their children have ended",
            );
            if skipped > 0 {
                notice(&format!("Skipped {}; {advice}.", counted(skipped, "compensated job")));
            }
        }
        self.session.out.outcome(&format!("{verb} {}.", counted(count, "dead letter")), &value)
    }
}
