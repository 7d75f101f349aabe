//! Jobs of every feature, which one worker leaves in every state for another to finish.

use std::process::ExitStatus;
use std::rc::Rc;

use testbed::{Process, wait_until};

use crate::journal::has;
use crate::programs::Version;
use crate::site::Site;

/// Each job, and its state once a worker has done all that it can. `GATE` is shut until then.
const JOBS: [(&str, &str); 24] = [
    ("plain", "Done"),
    ("plain.flaky", "Done"),
    ("plain.soon", "Done"),
    ("plain.lead", "Done"),
    ("plain.held=GATE", "Running"),
    ("plain.held=GATE.lead", "Running"),
    ("plain.later", "Delayed"),
    ("plain.stuck", "Retrying"),
    ("plain.doomed=GATE", "Dead"),
    ("task.high.held=GATE", "Running"),
    ("task.low.held=GATE.flaky.lead", "Running"),
    ("task.high.later", "Delayed"),
    ("task.low.stuck.lead", "Retrying"),
    ("task.high.doomed=GATE.lead", "Dead"),
    ("task.broken.lead", "Dead"),
    ("task.unwanted.held=never", "Running"),
    ("task.unwanted.stuck", "Retrying"),
    ("keyed.key=a-OWNER.held=GATE", "Running"),
    ("keyed.key=a-OWNER.flaky", "Waiting"),
    ("keyed.key=a-OWNER.unwanted", "Waiting"),
    ("keyed.key=a-OWNER.lead", "Waiting"),
    ("keyed.key=a-OWNER", "Waiting"),
    ("keyed.key=b-OWNER.stuck", "Retrying"),
    ("keyed.key=b-OWNER", "Waiting"),
];
const BATCH: [(&str, &str); 5] = [
    ("sequel.total=4.failed=1", "Blocked"),
    ("plain.member", "Done"),
    ("task.member.broken", "Dead"),
    ("task.member.held=GATE", "Running"),
    ("plain.member.stuck", "Retrying"),
];
/// Cancelled before any worker starts.
const UNREAD: [&str; 3] = ["task.unwanted", "task.low.unwanted", "task.unwanted.later"];
/// Its unique key is the same in every stage, so the version that finishes this job has to free the key for the next.
const UNIQUE: &str = "task.unique={invoice}7.held=GATE";
const TRICKLED: [&str; 6] = [
    "plain.live",
    "task.live.high.lead",
    "keyed.live.key=c-OWNER",
    "plain.live.flaky.lead",
    "task.live.low.soon",
    "keyed.live.key=c-OWNER",
];

/// One set of the jobs above for each version. A job's *owner* is the version that enqueued it, and the other version
/// cancels it.
pub(crate) struct Staged<'a> {
    site: &'a Site,
    /// Names the gate, and tells these jobs from those of another stage.
    label: &'static str,
}

impl<'a> Staged<'a> {
    /// Enqueues the jobs while no worker runs, then starts a worker of version `holder` and waits until each job is in
    /// its listed state. That worker, which holds the running jobs, is returned too.
    pub(crate) fn on(site: &'a Site, label: &'static str, holder: Version) -> (Self, Rc<Process>) {
        let staged = Self { site, label };
        for version in Version::BOTH {
            site.run(version, "enqueue", &staged.names(version, JOBS.map(|(stem, _)| stem)));
            site.run(version, "batch", &staged.names(version, BATCH.map(|(stem, _)| stem)));
            let unread = staged.names(version, UNREAD);
            site.run(version, "enqueue", &unread);
            assert_eq!(site.ask(version.other(), "cancel", &unread), ["Cancelled"; 3]);
        }
        staged.take_unique_key(holder);

        let worker = site.start_worker(holder);
        for version in Version::BOTH {
            let (stems, states): (Vec<_>, Vec<_>) = JOBS.into_iter().chain(BATCH).unzip();
            staged.wait_for_states(version.other(), &staged.names(version, stems), &states);
            staged.cancel_the_unwanted(version);
        }
        (staged, worker)
    }

    fn names(&self, owner: Version, stems: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let owner = format!("{}-{owner:?}", self.label);
        let name = |stem: &str| stem.replace("GATE", self.label).replace("OWNER", &owner);
        stems.into_iter().map(|stem| format!("{}.{owner}", name(stem))).collect()
    }

    fn with_word(&self, owner: Version, word: &str) -> Vec<String> {
        self.names(owner, JOBS.into_iter().map(|(stem, _)| stem).filter(|stem| has(stem, word)))
    }

    fn wait_for_states(&self, reader: Version, names: &[String], states: &[&str]) {
        let mut last = Vec::new();
        wait_until("the jobs are in their states", || {
            let found = self.site.ask(reader, "look", names);
            let pairs = names.iter().zip(&found).zip(states);
            let wrong = pairs.filter(|((_, found), wanted)| found != wanted);
            let wrong: Vec<_> =
                wrong.map(|((name, found), _)| format!("{name}: {found}")).collect();
            if wrong != last {
                println!("{reader:?} still reads {wrong:?}");
                last = wrong;
            }
            last.is_empty()
        });
    }

    fn take_unique_key(&self, first: Version) {
        let enqueue = |version| self.site.run(version, "enqueue", &self.names(version, [UNIQUE]));
        let (original, twin) = (enqueue(first), enqueue(first.other()));
        let original = original.all("stored").next().expect("the unique key was not free");
        let twin = twin.all("duplicate").next().expect("the unique key did not hold");
        assert_eq!(twin.detail, original.detail);
    }

    fn cancel_the_unwanted(&self, owner: Version) {
        let unwanted = self.with_word(owner, "unwanted");
        let answers = self.site.ask(owner.other(), "cancel", &unwanted);
        assert_eq!(answers, ["Asked", "Cancelled", "Cancelled"], "{unwanted:?}");
        self.wait_for_states(owner, &unwanted, &["Cancelled"; 3]);
    }

    /// Enqueues more jobs, a few at a time, until [`end_trickle`](Self::end_trickle).
    pub(crate) fn trickle(&self, version: Version) -> Rc<Process> {
        let args = [vec![self.trickle_gate()], self.names(version, TRICKLED)].concat();
        self.site.spawn(version, "trickle", &args)
    }

    pub(crate) fn end_trickle(&self, producer: &Process) -> ExitStatus {
        self.site.open(&self.trickle_gate());
        producer.wait()
    }

    fn trickle_gate(&self) -> String {
        format!("{}-trickled", self.label)
    }

    /// Lets every job finish. `operator` gives the version that replays an owner's dead jobs, and `hurrier` is the
    /// version that runs the delayed jobs and retries early.
    pub(crate) fn set_free(&self, operator: fn(Version) -> Version, hurrier: Version) {
        self.site.open(self.label);
        self.site.run(hurrier, "hurry", &[]);
        for owner in Version::BOTH {
            let doomed = self.with_word(owner, "doomed");
            assert_eq!(self.site.ask(operator(owner), "replay", &doomed), ["Replayed"; 2]);
        }
    }
}
