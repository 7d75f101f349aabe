//! The file in which a worker records its runs. A record is one unbuffered write, so it survives
//! the death of the process.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    ops::Deref,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context, Result};

use crate::{
    ledger::{Ending, Note, Run, Topic, WorkerNumber},
    time::{Micros, now},
};

/// A tag (`START`, an `Ending` or a `Topic`), the time, the run's serial number, and two more fields. A start has the
/// job's number and attempt in the first, and its id in the second. A note has its value in the second.
type Record = [u64; 5];

const START: u64 = 0;
const ENDINGS: [Ending; 4] = [Ending::Succeeded, Ending::Failed, Ending::Snoozed, Ending::Stopped];
const TOPICS: [Topic; 15] = [
    Topic::Priority,
    Topic::Staged,
    Topic::StepMade,
    Topic::StepGave,
    Topic::BatchTotal,
    Topic::BatchDead,
    Topic::Tick,
    Topic::CronTick,
    Topic::HandledAmong,
    Topic::Acked,
    Topic::Armed,
    Topic::Reserved,
    Topic::Packed,
    Topic::Refunded,
    Topic::Thanked,
];

pub(crate) struct Journal {
    file: File,
    /// Gives each run a serial number. Its start time would not do, since two runs can start in one microsecond.
    started_runs: AtomicU64,
}

/// Takes the notes of one run.
#[derive(Clone, Copy)]
pub(crate) struct Notebook<'a> {
    journal: &'a Journal,
    serial: u64,
    pub(crate) start: Micros,
}

/// Records the end of a run when it is dropped.
pub(crate) struct OpenRun<'a> {
    notebook: Notebook<'a>,
    pub(crate) ending: Ending,
}

fn path(dir: &Path, worker: WorkerNumber) -> PathBuf {
    dir.join(format!("w{worker}.journal"))
}

impl Journal {
    pub(crate) fn open(dir: &Path, worker: WorkerNumber) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path(dir, worker))?;
        Ok(Self { file, started_runs: AtomicU64::new(0) })
    }

    pub(crate) fn start(&self, job: u32, attempt: u32, id: u64) -> OpenRun<'_> {
        self.start_at(now(), job, attempt, id)
    }

    fn start_at(&self, start: Micros, job: u32, attempt: u32, id: u64) -> OpenRun<'_> {
        let serial = self.started_runs.fetch_add(1, Relaxed);
        let subject = u64::from(job) << 32 | u64::from(attempt);
        self.write([START, start, serial, subject, id]);
        OpenRun { notebook: Notebook { journal: self, serial, start }, ending: Ending::Stopped }
    }

    fn write(&self, record: Record) {
        let bytes = record.map(u64::to_le_bytes);
        (&self.file).write_all(bytes.as_flattened()).expect("cannot write the journal");
    }
}

impl Notebook<'_> {
    pub(crate) fn note(&self, topic: Topic, value: u64) {
        self.write(topic as u64, value);
    }

    fn write(&self, tag: u64, value: u64) {
        self.journal.write([tag, now(), self.serial, 0, value]);
    }
}

impl<'a> OpenRun<'a> {
    /// Ends the run now, and leaves the means to add notes to it.
    pub(crate) fn end(self) -> Notebook<'a> {
        self.notebook
    }
}

impl<'a> Deref for OpenRun<'a> {
    type Target = Notebook<'a>;

    fn deref(&self) -> &Self::Target {
        &self.notebook
    }
}

impl Drop for OpenRun<'_> {
    fn drop(&mut self) {
        self.notebook.write(self.ending as u64, 0);
    }
}

pub(crate) fn read(
    dir: &Path,
    worker: WorkerNumber,
    group: usize,
) -> Result<(Vec<Run>, Vec<Note>)> {
    let bytes = match fs::read(path(dir, worker)) {
        // The worker was killed as it started.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    let (mut runs, mut begun) = (Vec::<Run>::new(), HashMap::new());
    let mut notes = Vec::new();
    for record in bytes.as_chunks::<8>().0.as_chunks::<5>().0 {
        let [tag, time, serial, subject, detail]: Record = record.map(u64::from_le_bytes);
        if tag == START {
            let (job, attempt) =
                (u32::try_from(subject >> 32)?, u32::try_from(subject & 0xffff_ffff)?);
            begun.insert(serial, runs.len());
            runs.push(Run { job, group, worker, id: detail, attempt, start: time, end: None });
            continue;
        }
        let index = *begun.get(&serial).context("a journal is corrupt")?;
        if let Some(topic) = TOPICS.into_iter().find(|&topic| topic as u64 == tag) {
            notes.push((index, time, topic, detail));
        } else {
            let ending = ENDINGS.into_iter().find(|&ending| ending as u64 == tag);
            runs[index].end = Some((time, ending.context("a journal is corrupt")?));
        }
    }
    let note =
        |(index, at, topic, value): (usize, _, _, _)| Note { run: runs[index], at, topic, value };
    let notes = notes.into_iter().map(note).collect();
    Ok((runs, notes))
}

#[cfg(test)]
mod tests {
    use super::{Ending, Journal, Topic, read};

    #[test]
    fn runs_are_read_back_with_their_endings_and_notes() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::open(dir.path(), 3).unwrap();
        let stopped = journal.start(7, 1, 70);
        journal.start(8, 2, 80).ending = Ending::Failed;
        std::mem::forget(journal.start(9, 1, 90));
        stopped.note(Topic::Staged, 5);
        stopped.end().note(Topic::Acked, 0);

        let (runs, notes) = read(dir.path(), 3, 0).unwrap();
        let seen: Vec<_> =
            runs.iter().map(|run| (run.job, run.attempt, run.id, run.ending())).collect();
        let (stopped, failed) = (Some(Ending::Stopped), Some(Ending::Failed));
        assert_eq!(seen, [(7, 1, 70, stopped), (8, 2, 80, failed), (9, 1, 90, None)]);
        let seen: Vec<_> = notes
            .iter()
            .map(|note| (note.run.job, note.run.ending(), note.topic, note.value))
            .collect();
        assert_eq!(seen, [(7, stopped, Topic::Staged, 5), (7, stopped, Topic::Acked, 0)]);
    }

    #[test]
    fn runs_that_start_together_keep_their_own_endings_and_notes() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::open(dir.path(), 3).unwrap();
        let [mut first, second] = [70, 71].map(|id| journal.start_at(1000, 7, 1, id));
        first.note(Topic::Tick, 5);
        second.note(Topic::CronTick, 6);
        first.ending = Ending::Succeeded;
        drop((first, second));

        let (_, notes) = read(dir.path(), 3, 0).unwrap();
        let seen: Vec<_> =
            notes.iter().map(|note| (note.topic, note.run.id, note.run.ending())).collect();
        let (succeeded, stopped) = (Some(Ending::Succeeded), Some(Ending::Stopped));
        assert_eq!(seen, [(Topic::Tick, 70, succeeded), (Topic::CronTick, 71, stopped)]);
    }
}
