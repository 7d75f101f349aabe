//! What the drivers have printed, and the checks of the library's guarantees against it.

use std::collections::{BTreeMap, BTreeSet};

/// One line of a driver's output.
#[derive(Debug)]
pub(crate) struct Event {
    micros: u128,
    pub(crate) pid: u32,
    pub(crate) kind: String,
    /// A job's name, or for an answer its handle.
    pub(crate) subject: String,
    pub(crate) detail: String,
}

/// The events of one or more drivers, in order of time.
pub(crate) struct Journal(Vec<Event>);

impl Journal {
    /// Takes each process's id and output.
    pub(crate) fn read(outputs: impl IntoIterator<Item = (u32, String)>) -> Self {
        let mut events = Vec::new();
        for (pid, output) in outputs {
            // The last line may be half written.
            for line in output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
                let fields: Vec<_> = line.split('\t').map(str::to_owned).collect();
                let [micros, kind, subject, detail] = fields.try_into().unwrap();
                events.push(Event { micros: micros.parse().unwrap(), pid, kind, subject, detail });
            }
        }
        events.sort_by_key(|event| event.micros);
        Self(events)
    }

    pub(crate) fn all(&self, kind: &'static str) -> impl Iterator<Item = &Event> {
        self.0.iter().filter(move |event| event.kind == kind)
    }

    pub(crate) fn names(&self, kind: &'static str) -> BTreeSet<String> {
        self.all(kind).map(|event| event.subject.clone()).collect()
    }

    /// The stored jobs that should succeed, and their follow-ups.
    pub(crate) fn wanted(&self) -> BTreeSet<String> {
        let mut jobs = self.names("stored");
        jobs.retain(|name| !has(name, "unwanted") && !has(name, "broken"));
        let leaders = jobs.iter().filter(|name| has(name, "lead"));
        let follow_ups: Vec<_> =
            leaders.map(|name| format!("sequel.after-{}", name.replace('.', "-"))).collect();
        jobs.extend(follow_ups);
        jobs
    }

    /// Checks that exactly the wanted jobs were done: intact, once each, and in order within a key. `silenced` has the
    /// process ids of the workers that were killed or frozen, whose jobs may be done again.
    pub(crate) fn check(&self, silenced: &[u32]) {
        let damaged: Vec<_> = self.all("damaged").collect();
        assert!(damaged.is_empty(), "jobs did not arrive as they were sent: {damaged:?}");
        let (wanted, done) = (self.wanted(), self.names("done"));
        let wrong: Vec<_> = wanted.symmetric_difference(&done).collect();
        assert!(wrong.is_empty(), "lost, or done though not wanted: {wrong:?}");

        let mut once = BTreeSet::new();
        for event in self.all("done").filter(|event| !silenced.contains(&event.pid)) {
            assert!(
                once.insert(&event.subject),
                "done twice with no fault to explain it: {event:?}"
            );
        }
        self.check_keys();
    }

    /// No job of a key starts until the one stored before it is done.
    fn check_keys(&self) {
        let wanted = self.wanted();
        let (mut latest, mut predecessors) = (BTreeMap::new(), BTreeMap::new());
        for event in self.all("stored").filter(|event| wanted.contains(&event.subject)) {
            if let Some(key) = event.subject.split('.').find(|word| word.starts_with("key=")) {
                predecessors.insert(&event.subject, latest.insert(key, &event.subject));
            }
        }
        let mut done = BTreeSet::new();
        for event in &self.0 {
            match (event.kind.as_str(), predecessors.get(&event.subject)) {
                ("done", _) => drop(done.insert(&event.subject)),
                ("started", Some(Some(earlier))) => {
                    assert!(done.contains(earlier), "{event:?} before {earlier} was done");
                }
                _ => {}
            }
        }
    }
}

/// Whether a job's name has this word, with or without a value.
pub(crate) fn has(name: &str, word: &str) -> bool {
    name.split('.').any(|own| own.split('=').next() == Some(word))
}
