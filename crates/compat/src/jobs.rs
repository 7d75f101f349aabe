//! A job's payload is its *name*: words with dots between that say how it behaves, as in `task.high.flaky.7`.
//!
//! The first word is its queue. Other words are options or behaviour, and the rest tell jobs apart.
//!
//! | Word | The job |
//! |---|---|
//! | `high`, `low`, `key=K`, `unique=K` | has that option |
//! | `soon`, `later` | is delayed for a moment, or for an hour |
//! | `flaky`, `stuck` | fails once, and is retried after a moment, or after an hour |
//! | `broken`, `doomed=GATE` | fails for good: always, or while the gate is shut |
//! | `held=GATE` | runs until the gate opens |
//! | `lead` | has a follow-up |
//! | `total=N`, `failed=N` | is a callback, and expects that of its batch |
//! | `unwanted` | is tracked, so that its cancellation stays on record |

use std::time::Duration;

use rillwork::{Backoff, Job, NewJob, Priority};
use serde::{Deserialize, Serialize};

pub(crate) const GROUP: &str = "workers";
pub(crate) const QUEUES: [&str; 4] = [Plain::KIND, Task::KIND, Keyed::KIND, Sequel::KIND];
pub(crate) const MOMENT: Duration = Duration::from_millis(200);
const HOUR: Duration = Duration::from_secs(3600);

/// A job whose queue needs no admission script, so workers wait for it in a blocking read.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "plain")]
pub(crate) struct Plain(pub(crate) String);

/// A job whose output is its name.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "task", output = String)]
pub(crate) struct Task(pub(crate) String);

/// Runs in order within its key.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "keyed")]
pub(crate) struct Keyed(pub(crate) String);

/// A follow-up, or a batch's callback.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "sequel")]
pub(crate) struct Sequel(pub(crate) String);

#[derive(Clone, Copy)]
pub(crate) struct Name<'a>(pub(crate) &'a str);

impl<'a> Name<'a> {
    pub(crate) fn has(self, word: &str) -> bool {
        self.0.split('.').any(|own| own == word)
    }

    pub(crate) fn value(self, setting: &str) -> Option<&'a str> {
        self.0.split('.').find_map(|word| word.strip_prefix(setting)?.strip_prefix('='))
    }

    pub(crate) fn priority(self) -> Priority {
        match (self.has("high"), self.has("low")) {
            (true, _) => Priority::High,
            (_, true) => Priority::Low,
            _ => Priority::Normal,
        }
    }

    /// The follow-up of a `lead` job. Its name has the leader's with dashes for dots, so it inherits no behaviour.
    pub(crate) fn follow_up(self) -> Sequel {
        Sequel(format!("sequel.after-{}", self.0.replace('.', "-")))
    }

    pub(crate) fn job(self) -> NewJob {
        let name = self.0.to_owned();
        let mut job = match self.0.split('.').next() {
            Some(Task::KIND) => NewJob::new(Task(name)),
            Some(Keyed::KIND) => NewJob::new(Keyed(name)),
            Some(Sequel::KIND) => NewJob::new(Sequel(name)),
            _ => NewJob::new(Plain(name)),
        };
        for word in self.0.split('.') {
            job = match word.split_once('=').unwrap_or((word, "")) {
                ("high" | "low", _) => job.priority(self.priority()),
                ("key", key) => job.key(key),
                ("unique", key) => job.unique(key),
                ("soon", _) => job.delay(MOMENT),
                ("later", _) => job.delay(HOUR),
                ("flaky", _) => job.backoff(Backoff::fixed(MOMENT)),
                ("stuck", _) => job.backoff(Backoff::fixed(HOUR)),
                ("unwanted", _) => job.track(),
                _ => job,
            };
        }
        job
    }
}
