//! Says why jobs are not running, and what to do.

use clap::builder::PossibleValuesParser;
use rillwork::{Cause, Finding, Severity};
use serde::Serialize;
use serde_json::json;

use crate::{
    commands::outbox,
    failure::{Exit, Result},
    output::{Output, counted},
    scope::{Queue, Scope},
    session::Session,
    survey,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Leave out these causes
    #[arg(long, value_name = "CAUSE", ignore_case = true, value_delimiter = ',', value_parser = causes())]
    ignore: Vec<String>,
    /// Also count the rows of the outbox in this database, which shows those that no relay has ever seen
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

fn causes() -> PossibleValuesParser {
    PossibleValuesParser::new(Cause::ALL.iter().map(|cause| cause.code()))
}

#[derive(Serialize)]
struct Shown<'a> {
    severity: &'static str,
    cause: &'static str,
    server: Option<&'a str>,
    outbox: Option<&'a str>,
    queue: Option<&'a str>,
    group: Option<&'a str>,
    message: &'a str,
    fix: String,
}

impl<'a> Shown<'a> {
    fn new(finding: &'a Finding, invocation: &str) -> Self {
        Self {
            severity: finding.severity().code(),
            cause: finding.cause().code(),
            server: finding.server(),
            outbox: finding.outbox(),
            queue: finding.queue(),
            group: finding.group(),
            message: finding.message(),
            fix: finding.fix().replace("`rillwork ", &format!("`{invocation} ")),
        }
    }

    fn is_problem(&self) -> bool {
        self.severity == Severity::Problem.code()
    }

    fn subject(&self) -> String {
        match self {
            Self { queue: Some(queue), group: Some(group), .. } => {
                format!("queue {queue}, group {group}")
            }
            Self { queue: Some(queue), .. } => format!("queue {queue}"),
            Self { outbox: Some(outbox), .. } => format!("outbox {outbox}"),
            Self { server: Some(server), .. } => format!("server {server}"),
            _ => "the servers".to_owned(),
        }
    }
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let examine = async |queue: Queue| {
        let checks = client.examine(&queue.name, queue.info.stats().await?);
        match &args.scope.group {
            Some(group) => checks.group(group).await,
            None => checks.await,
        }
    };
    let mut survey = args.scope.survey(client, examine).await?;
    let mut by_queue: Vec<_> = survey::take(&mut survey).collect();
    by_queue.extend(
        survey.unreadable().iter().map(|(queue, error)| vec![Finding::unreadable(queue, error)]),
    );
    let queues = by_queue.len();
    let mut findings: Vec<_> = by_queue.into_iter().flatten().collect();
    findings.extend(client.examine_servers().await?);
    findings.extend(outbox::findings(client, args.database.as_deref()).await?);
    findings.retain(|finding| {
        !args.ignore.iter().any(|code| code.eq_ignore_ascii_case(finding.cause().code()))
    });
    findings.sort_by_key(Finding::severity);
    let findings: Vec<_> =
        findings.iter().map(|finding| Shown::new(finding, &session.invocation)).collect();

    let problems = findings.iter().filter(|finding| finding.is_problem()).count();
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

fn print(out: &Output, finding: &Shown<'_>) -> Result {
    let Shown { severity, cause, message, fix, .. } = finding;
    let (severity, subject) =
        (if finding.is_problem() { "PROBLEM" } else { severity }, finding.subject());
    let lines =
        [format!("{severity} {cause}: {subject}"), format!("  {message}"), format!("  Fix: {fix}")];
    lines.iter().try_for_each(|line| out.line(line))?;
    out.line("")
}
