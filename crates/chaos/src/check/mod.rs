//! Judges a ledger by the rules. Nothing here looks at Redis, at files or at the clock.
//!
//! A *case* is what happened to one job in one group. A follow-up, a callback or an order is *shaken* if a loss came at
//! a time when it could lose or double that work. A record is *sound* if no fault can have undone it.

mod caps;
mod debounce;
mod delivery;
mod erasures;
mod excuse;
mod flow;
mod handles;
mod idempotency;
mod links;
mod orders;
mod outbox;
mod pauses;
mod rewinds;
mod rules;
#[cfg(test)]
mod tests;
mod ticks;
mod uses;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use rillwork::{Cancellation, DeadReason};

use self::excuse::Excuses;
pub(crate) use self::excuse::{Cause, TRANSIT};
use crate::{
    ledger::{Answer, Cancel, Ending, Enqueue, Ledger, Letter, Note, Run, Topic},
    time::Micros,
    workload::{GROUPS, Role},
};

#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) findings: Vec<Finding>,
    /// How many runs were repeated, by what explains it.
    pub(crate) repeats: BTreeMap<Cause, usize>,
    /// How many jobs a group did not finish because a server lost them with all its data.
    pub(crate) wiped: usize,
    /// How many follow-ups and callbacks were shaken, and how many of those never ran.
    pub(crate) shaken: (usize, usize),
    /// How near the runs came to each limit.
    pub(crate) peaks: [(&'static str, usize); 4],
    /// How often the features had something to do, counting a job once for each group.
    pub(crate) uses: Vec<(&'static str, usize)>,
}

impl Verdict {
    /// The features whose rules had nothing to judge, and so passed for no good reason.
    pub(crate) fn unused(&self) -> impl Iterator<Item = &'static str> {
        self.uses.iter().filter(|(_, count)| *count == 0).map(|&(what, _)| what)
    }
}

pub(crate) struct Finding {
    pub(crate) rule: &'static str,
    pub(crate) jobs: Vec<u32>,
    pub(crate) detail: String,
}

/// One job's life in one group.
#[derive(Clone, Copy)]
struct Case<'a> {
    job: u32,
    group: usize,
    enqueue: &'a Enqueue,
    /// In the order of their start.
    runs: &'a [&'a Run],
    /// In the order in which they were written.
    notes: &'a [&'a Note],
    letters: &'a [&'a Letter],
    cancel: Option<&'a Cancel>,
}

impl<'a> Case<'a> {
    fn noted(&self, topic: Topic) -> impl Iterator<Item = &'a Note> + use<'a> {
        self.notes.iter().copied().filter(move |note| note.topic == topic)
    }

    /// The runs that finished the script's last attempt, each with the time of its end.
    fn last_runs(&self) -> impl Iterator<Item = (&'a Run, Micros)> + use<'a> {
        let last = self.enqueue.part.script.last_attempt();
        self.runs.iter().filter_map(move |&run| match run.end {
            Some((end, Ending::Succeeded | Ending::Failed)) if run.attempt == last => {
                Some((run, end))
            }
            _ => None,
        })
    }

    fn is_stored(&self) -> bool {
        matches!(self.enqueue.answer, Answer::Stored { .. })
    }

    fn is_debounced(&self) -> bool {
        matches!(self.enqueue.part.role, Role::Debounced { .. })
    }

    fn is_transacted(&self) -> bool {
        matches!(self.enqueue.part.role, Role::Transacted { .. })
    }

    fn is_idempotent(&self) -> bool {
        matches!(self.enqueue.part.role, Role::Idempotent { .. })
    }

    fn may_be_cancelled(&self) -> bool {
        self.cancel.is_some_and(|cancel| cancel.answer != Some(Cancellation::TooLate))
    }

    fn died_of(&self, reason: DeadReason) -> bool {
        self.letters.iter().any(|letter| letter.reason == reason.as_str())
    }

    /// The earliest that the job can have ended in this group.
    fn first_end(&self) -> Option<Micros> {
        self.last_runs().map(|(_, end)| end).min()
    }

    fn id(&self) -> Option<u64> {
        match self.enqueue.answer {
            Answer::Stored { id } => Some(id),
            _ => self.runs.first().map(|run| run.id),
        }
    }
}

type Cases<'a> = [Case<'a>; GROUPS.len()];

/// The ledger arranged by job, for the rules that relate jobs to each other.
struct Story<'a> {
    ledger: &'a Ledger,
    /// By job number.
    jobs: Vec<Cases<'a>>,
    excuses: Excuses<'a>,
}

impl<'a> Story<'a> {
    fn in_group(&self, group: usize) -> impl Iterator<Item = &Case<'a>> {
        self.jobs.iter().map(move |cases| &cases[group])
    }

    fn among(&self, jobs: &Range<usize>, group: usize) -> impl Iterator<Item = &Case<'a>> {
        self.jobs[jobs.clone()].iter().map(move |cases| &cases[group])
    }

    fn cases(&self) -> impl Iterator<Item = &Case<'a>> {
        self.jobs.iter().flatten()
    }
}

/// The jobs that broke a rule, and how.
type Breach = (Vec<u32>, String);

pub(crate) fn check(ledger: &Ledger) -> Verdict {
    let mut runs: Vec<_> = ledger.runs.iter().collect();
    runs.sort_unstable_by_key(|run| (run.job, run.group, run.start));
    let mut notes: Vec<_> = ledger.notes.iter().collect();
    notes.sort_by_key(|note| (note.run.job, note.run.group, note.at));
    let mut letters: Vec<_> = ledger.letters.iter().collect();
    letters.sort_by_key(|letter| (letter.job, letter.group));
    let cancels: HashMap<_, _> = ledger.cancels.iter().map(|cancel| (cancel.job, cancel)).collect();
    let (mut runs, mut notes, mut letters) = (&runs[..], &notes[..], &letters[..]);
    let cases_of = |(job, enqueue)| {
        std::array::from_fn(|group| Case {
            job,
            group,
            enqueue,
            runs: take_while(&mut runs, |run| (run.job, run.group) == (job, group)),
            notes: take_while(&mut notes, |note| (note.run.job, note.run.group) == (job, group)),
            letters: take_while(&mut letters, |letter| (letter.job, letter.group) == (job, group)),
            cancel: cancels.get(&job).copied(),
        })
    };
    let jobs: Vec<Cases<'_>> = (0..).zip(&ledger.enqueues).map(cases_of).collect();
    judge(&Story { ledger, excuses: Excuses::new(ledger, &jobs), jobs })
}

fn judge(story: &Story<'_>) -> Verdict {
    let (mut verdict, excuses) = (Verdict::default(), &story.excuses);
    for (rule, apply) in rules::OF_THE_WHOLE {
        let finding = |(jobs, detail)| Finding { rule, jobs, detail };
        verdict.findings.extend(apply(story).into_iter().map(finding));
    }
    for cases in &story.jobs {
        for case in cases {
            for (rule, apply) in rules::OF_EACH_JOB {
                if let Some(detail) = apply(case, cases, excuses) {
                    let detail = format!("in {}, {detail}", GROUPS[case.group]);
                    verdict.findings.push(Finding { rule, jobs: vec![case.job], detail });
                }
            }
            for cause in rules::repeats(case, excuses).into_iter().filter_map(|(_, cause)| cause) {
                *verdict.repeats.entry(cause).or_default() += 1;
            }
            verdict.wiped +=
                usize::from(rules::shortfall(case).is_some() && excuses.was_wiped(case));
        }
        if excuses.is_shaken(&cases[0]) && links::is_due(&cases[0], &story.jobs) {
            verdict.shaken.0 += 1;
            verdict.shaken.1 += usize::from(cases.iter().all(|case| case.runs.is_empty()));
        }
    }
    Verdict { peaks: flow::peaks(story), uses: uses::count(story), ..verdict }
}

fn take_while<'a, T>(rest: &mut &'a [T], belongs: impl Fn(&T) -> bool) -> &'a [T] {
    let (taken, left) = rest.split_at(rest.iter().take_while(|item| belongs(item)).count());
    *rest = left;
    taken
}
