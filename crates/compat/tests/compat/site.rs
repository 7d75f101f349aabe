//! A server with the release's queues on it, and the programs that have been run against it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rillwork::Client;
use tempfile::TempDir;
use testbed::redis::{Value, from_redis_value};
use testbed::{Process, Server, Signal, wait_until};
use tokio::time::sleep;

use crate::journal::{Journal, has};
use crate::programs::Version;

pub(crate) const QUEUES: [&str; 4] = ["plain", "task", "keyed", "sequel"];
const GROUP: &str = "workers";
/// How long the jobs may take to finish, with room for a takeover on a busy machine.
const FINISH_LIMIT: Duration = Duration::from_secs(90);

pub(crate) struct Site {
    processes: RefCell<Vec<Rc<Process>>>,
    silenced: RefCell<Vec<u32>>,
    gates: TempDir,
    pub(crate) client: Client,
    pub(crate) server: Server,
}

impl Site {
    pub(crate) async fn of_the_release() -> Self {
        // Getting the released driver may build it, so that comes before the server starts.
        Version::Released.program();
        let server = Server::start();
        let site = Self {
            processes: RefCell::default(),
            silenced: RefCell::default(),
            gates: TempDir::new().unwrap(),
            client: Client::connect(server.url()).await.unwrap(),
            server,
        };
        site.run(Version::Released, "declare", &[]);
        site
    }

    pub(crate) fn spawn(&self, version: Version, command: &str, args: &[String]) -> Rc<Process> {
        let mut driver = Command::new(version.program());
        driver.arg(self.server.url()).arg(self.gates.path()).arg(command).args(args);
        let process = Rc::new(Process::spawn(&mut driver));
        self.processes.borrow_mut().push(Rc::clone(&process));
        process
    }

    /// Runs a command to its end, and gives what it printed.
    pub(crate) fn run(&self, version: Version, command: &str, args: &[String]) -> Journal {
        let process = self.spawn(version, command, args);
        assert!(process.wait().success(), "{version:?} {command}: {}", process.stderr());
        journal_of(&process)
    }

    /// Runs a command on the handles of these jobs, and gives its answer for each.
    pub(crate) fn ask(&self, version: Version, command: &str, names: &[String]) -> Vec<String> {
        let journal = self.journal();
        let stored: HashMap<_, _> =
            journal.all("stored").map(|event| (&event.subject, &event.detail)).collect();
        let handles: Vec<_> = names.iter().map(|name| stored[name].clone()).collect();
        let answers = self.run(version, command, &handles);
        answers.all("answer").map(|event| event.detail.clone()).collect()
    }

    pub(crate) fn start_worker(&self, version: Version) -> Rc<Process> {
        let worker = self.spawn(version, "work", &[]);
        wait_until("the worker is ready", || journal_of(&worker).all("ready").next().is_some());
        worker
    }

    /// Kills or freezes a worker, and notes that the jobs it has done may be done again.
    pub(crate) fn silence(&self, worker: &Process, signal: Signal) {
        self.silenced.borrow_mut().push(worker.pid());
        worker.signal(signal);
    }

    pub(crate) fn open(&self, gate: &str) {
        fs::write(self.gates.path().join(gate), "").unwrap();
    }

    pub(crate) fn journal(&self) -> Journal {
        Journal::read(self.processes.borrow().iter().map(|each| (each.pid(), each.stdout())))
    }

    /// Each queue's format, read directly from Redis so that the answer does not rest on the code under test.
    pub(crate) fn formats(&self) -> [u32; 4] {
        QUEUES
            .map(|queue| self.server.query(&["HGET", &format!("rill:{{{queue}}}:meta"), "format"]))
    }

    /// Waits until every job so far has ended, and checks all that the programs and Redis say of them.
    pub(crate) async fn finish(&self) {
        let start = Instant::now();
        while let Some(trouble) = self.unfinished().await {
            assert!(start.elapsed() < FINISH_LIMIT, "after {FINISH_LIMIT:?}: {trouble}");
            sleep(Duration::from_millis(100)).await;
        }
        let journal = self.journal();
        journal.check(&self.silenced.borrow());

        // A kill excuses a second run of a follow-up or a callback, but never a second copy.
        let sequels = journal.wanted().iter().filter(|name| name.starts_with("sequel.")).count();
        let stream: HashMap<String, Value> =
            self.server.query(&["XINFO", "STREAM", "rill:{sequel}:stream"]);
        let added: usize = from_redis_value(stream["entries-added"].clone()).unwrap();
        assert_eq!(added, sequels, "the entries of follow-ups and callbacks");
    }

    async fn unfinished(&self) -> Option<String> {
        let journal = self.journal();
        let (wanted, done, stored) =
            (journal.wanted(), journal.names("done"), journal.names("stored"));
        let missing: Vec<_> = wanted.difference(&done).collect();
        if !missing.is_empty() {
            return Some(format!("these are not done: {missing:?}"));
        }
        for queue in QUEUES {
            let dead = stored.iter().filter(|name| name.starts_with(queue) && has(name, "broken"));
            let stats = self.client.stats(queue, GROUP).await.unwrap();
            let counts = [stats.waiting(), stats.running(), stats.delayed(), stats.dead()];
            if counts != [0, 0, 0, dead.count() as u64] {
                return Some(format!("{queue} has {stats:?}"));
            }
        }
        None
    }

    /// Asks a program how each job ended, with its output if it has one.
    pub(crate) fn check_endings(&self, version: Version) {
        let names: Vec<_> = self.journal().names("stored").into_iter().collect();
        let answers = self.ask(version, "look", &names);
        assert_eq!(answers.len(), names.len());
        for (name, answer) in names.iter().zip(answers) {
            let wanted = match name {
                _ if has(name, "unwanted") => "Cancelled",
                _ if has(name, "broken") => "Dead",
                _ if name.starts_with("task.") => name,
                _ => "Done",
            };
            assert_eq!(answer, wanted, "{name}, as {version:?} reads it");
        }
    }
}

pub(crate) fn journal_of(process: &Process) -> Journal {
    Journal::read([(process.pid(), process.stdout())])
}

pub(crate) fn stop(worker: &Process) {
    worker.signal(Signal::Term);
    assert!(worker.wait().success(), "{}", worker.stderr());
}
