//! Says why jobs are not running, and what to do.

mod jobs;
mod queue;
mod server;
mod tenants;
mod workers;
mod workflows;

use std::fmt;

use clap::ValueEnum;
use rillwork::ErrorKind;
use serde::Serialize;
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    output::{Output, counted},
    scope::Scope,
    session::Session,
    survey,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Leave out these causes
    #[arg(long, value_name = "CAUSE", ignore_case = true, value_delimiter = ',')]
    ignore: Vec<Cause>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Cause {
    NoWorker,
    AbandonedGroup,
    Paused,
    PausedTenant,
    Limited,
    Backlog,
    QueueFull,
    UnknownKind,
    Undecodable,
    CrashLoop,
    OverdueAttempt,
    DeadLetters,
    Suspended,
    UnreadSignal,
    PausedSchedule,
    OrphanedSchedule,
    Unreadable,
    Eviction,
    Persistence,
    Memory,
    UnverifiedTls,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Severity {
    Problem,
    Note,
}

/// What a finding is about.
#[derive(Clone, Default, Serialize)]
struct Subject {
    server: Option<String>,
    queue: Option<String>,
    group: Option<String>,
}

impl Subject {
    fn of(queue: &str, group: Option<&str>) -> Self {
        Self { server: None, queue: Some(queue.to_owned()), group: group.map(str::to_owned) }
    }

    fn problem(&self, cause: Cause, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        let (subject, message, fix) = (self.clone(), message.into(), fix.into());
        Finding { severity: Severity::Problem, cause, subject, message, fix }
    }

    fn note(&self, cause: Cause, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { severity: Severity::Note, ..self.problem(cause, message, fix) }
    }

    /// A command line that acts on it.
    fn command(&self, subcommand: &str, options: &str) -> String {
        let group = self.group.as_ref().map(|group| format!(" --group {group}"));
        let (queue, group) = (self.queue.as_deref().unwrap_or_default(), group.unwrap_or_default());
        format!("`{}`", format!("rillwork {subcommand} {queue}{group} {options}").trim_end())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { queue: Some(queue), group: Some(group), .. } => {
                write!(f, "queue {queue}, group {group}")
            }
            Self { queue: Some(queue), .. } => write!(f, "queue {queue}"),
            Self { server: Some(server), .. } => write!(f, "server {server}"),
            _ => f.write_str("the servers"),
        }
    }
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    cause: Cause,
    #[serde(flatten)]
    subject: Subject,
    message: String,
    fix: String,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let examine = async |queue| queue::examine(client, &queue).await;
    let mut survey = args.scope.survey(client, examine).await?;
    let mut by_queue: Vec<_> = survey::take(&mut survey).collect();
    by_queue
        .extend(survey.unreadable().iter().map(|(queue, error)| vec![unreadable(queue, error)]));
    let queues = by_queue.len();
    let mut findings: Vec<_> = by_queue.into_iter().flatten().collect();
    findings.extend(server::examine(client).await?);
    findings.extend(server::unverified_tls(client));
    findings.retain(|finding| !args.ignore.contains(&finding.cause));
    findings.sort_by_key(|finding| finding.severity);
    for Finding { fix, .. } in &mut findings {
        *fix = fix.replace("`rillwork ", &format!("`{} ", session.invocation));
    }

    let problems = findings.iter().filter(|finding| finding.severity == Severity::Problem).count();
    if out.is_json() {
        out.json(&json!({ "queues": queues, "problems": problems, "findings": findings }))?;
    } else {
        findings.iter().try_for_each(|finding| print(out, finding))?;
        match (queues, problems) {
            (0, _) => {
                out.line("There are no queues. If there should be, check --url and --prefix.")?;
            }
            (_, 0) => out.line(&format!("Found no problem in {}.", counted(queues, "queue")))?,
            _ => {}
        }
    }
    match problems {
        0 => Ok(()),
        _ => Err(Exit::Problems.because(format!("found {}", counted(problems, "problem")))),
    }
}

fn unreadable(queue: &str, error: &rillwork::Error) -> Finding {
    let fix = match error.kind() {
        ErrorKind::UnknownQueue | ErrorKind::InvalidInput => {
            "If it is no longer used, SREM its name from the set PREFIX:queues. If it is, find out \
             what removed its keys; its next job or worker declares it again."
        }
        ErrorKind::Unsupported => "Use a release that knows its format.",
        _ => "Find the program that wrote to its keys, and mend the key or move it away.",
    };
    let message = format!("It cannot be read: {error}.");
    Subject::of(queue, None).problem(Cause::Unreadable, message, fix)
}

fn print(out: &Output, finding: &Finding) -> Result {
    let Finding { severity, cause, subject, message, fix } = finding;
    let severity = if *severity == Severity::Problem { "PROBLEM" } else { "note" };
    let lines =
        [format!("{severity} {cause}: {subject}"), format!("  {message}"), format!("  Fix: {fix}")];
    lines.iter().try_for_each(|line| out.line(line))?;
    out.line("")
}
