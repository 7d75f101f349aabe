//! The worker processes: signals them, replaces those that end, and records what befell each.

use std::{
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus},
    time::Duration,
};

use fastrand::Rng;
use testbed::{Process, Signal};

use crate::{
    ledger::{Effect, Incident, WorkerNumber},
    time::{Micros, SECOND, Span, micros, now},
    workers::worker,
    workload::GROUPS,
};

const WORKERS_PER_GROUP: usize = 3;
const SHUTDOWN_LIMIT: Micros = 20 * SECOND;
/// After this many mishaps no worker is replaced, in case workers fail as soon as they start.
const MOST_MISHAPS: usize = 20;
const SIGABRT: i32 = 6;
const SIGTERM: i32 = 15;

pub(crate) struct Fleet {
    program: PathBuf,
    url: String,
    dir: PathBuf,
    members: Vec<Member>,
    disbanded: bool,
    /// The group of every worker that was ever started.
    pub(crate) roster: Vec<(WorkerNumber, usize)>,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) mishaps: Vec<String>,
}

struct Member {
    number: WorkerNumber,
    group: usize,
    process: Process,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Working,
    Frozen(Span),
    ShuttingDown { since: Micros },
    Killed { at: Micros },
}

#[derive(Clone, Copy)]
pub(crate) enum Blow {
    Kill,
    Terminate,
    Freeze(Duration),
}

impl Fleet {
    pub(crate) fn start(program: PathBuf, url: String, dir: PathBuf) -> Self {
        let (members, roster, incidents, mishaps) = Default::default();
        let mut fleet =
            Self { program, url, dir, members, disbanded: false, roster, incidents, mishaps };
        (0..GROUPS.len() * WORKERS_PER_GROUP).for_each(|index| fleet.hire(index % GROUPS.len()));
        fleet
    }

    /// Strikes a worker that is not in trouble already, and says whether there was one.
    pub(crate) fn strike(&mut self, rng: &mut Rng, blow: Blow) -> bool {
        let working = self.members.iter_mut().filter(|member| member.state == State::Working);
        rng.choice(working.collect::<Vec<_>>()).map(|member| member.suffer(blow)).is_some()
    }

    /// Shuts every worker down for good, and says whether all have gone.
    pub(crate) fn disband(&mut self) -> bool {
        self.disbanded = true;
        let working = self.members.iter_mut().filter(|member| member.state == State::Working);
        working.for_each(|member| member.suffer(Blow::Terminate));
        self.members.is_empty()
    }

    /// Thaws workers whose freeze is over, kills those that overrun a shutdown, and replaces those that have ended.
    /// Call it every few milliseconds.
    pub(crate) fn tend(&mut self) {
        for mut member in std::mem::take(&mut self.members) {
            let status = member.process.exit_status();
            match member.state {
                State::Frozen(span) if now() >= span.to || status.is_some() => {
                    member.process.signal(Signal::Cont);
                    member.state = State::Working;
                    self.record(Span::since(span.from), Effect::Frozen(member.number));
                }
                State::ShuttingDown { since } if now() > since + SHUTDOWN_LIMIT => {
                    self.mishaps.push(format!("w{} did not shut down", member.number));
                    member.suffer(Blow::Kill);
                }
                _ => {}
            }
            match status {
                None => self.members.push(member),
                Some(status) => self.bury(&member, status),
            }
        }
    }

    fn bury(&mut self, member: &Member, status: ExitStatus) {
        let number = member.number;
        if let State::ShuttingDown { since } = member.state {
            self.record(Span::since(since), Effect::ShutDown(number));
        }
        match (member.state, status.signal()) {
            (_, Some(SIGABRT)) => self.record(Span::since(now()), Effect::Aborted(number)),
            (State::Killed { at }, _) => self.record(Span::since(at), Effect::Killed(number)),
            // The signal may come before the worker listens for it.
            (State::ShuttingDown { .. }, signal) if status.success() || signal == Some(SIGTERM) => {
            }
            _ => self.mishaps.push(format!("w{number} ended with {status}")),
        }
        let complaint = member.process.stderr();
        if !complaint.is_empty() {
            self.mishaps.push(format!("w{number} printed: {}", complaint.trim_end()));
        }
        if !self.disbanded && self.mishaps.len() < MOST_MISHAPS {
            self.hire(member.group);
        }
    }

    fn hire(&mut self, group: usize) {
        let number = self.roster.last().map_or(0, |(last, _)| last + 1);
        let mut command = Command::new(&self.program);
        command.args([worker::COMMAND, &self.url, GROUPS[group], &number.to_string()]);
        // The worker runs in the run's directory, since an abort may dump core there.
        let process = Process::spawn(command.arg(&self.dir).current_dir(&self.dir));
        self.roster.push((number, group));
        self.members.push(Member { number, group, process, state: State::Working });
    }

    fn record(&mut self, span: Span, effect: Effect) {
        self.incidents.push(Incident { span, effect });
    }
}

impl Member {
    fn suffer(&mut self, blow: Blow) {
        let at = now();
        let (signal, state) = match blow {
            Blow::Kill => (Signal::Kill, State::Killed { at }),
            Blow::Terminate => (Signal::Term, State::ShuttingDown { since: at }),
            Blow::Freeze(time) => {
                (Signal::Stop, State::Frozen(Span { from: at, to: at + micros(time) }))
            }
        };
        self.process.signal(signal);
        self.state = state;
    }
}
