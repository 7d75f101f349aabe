//! The command line's top level.

use std::{path::PathBuf, time::Duration};

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::{
    commands::{
        dead, delayed, doctor, enqueue, groups, history, import,
        job::{self, result, signal},
        jobs, limits, outbox, pause, pending, queues, schedules, serve, stats, suspended, tenants,
        unique, workers,
    },
    failure::Result,
    output::Output,
    parse,
    scope::{JobChoice, OneGroup, Scope},
    session::{Contact, Needs, Session},
};

const EXIT_CODES: &str = "\
Exit codes:
  0    success
  1    any other failure
  2    bad usage or bad input
  3    no such queue, group, job, schedule, table or row
  4    Redis or the database is unreachable, or refuses the credentials
  5    refused: not answered yes, in use, full, too late, or an address without a token
  6    `doctor` found a problem
  7    `import-list` or `outbox relay --drain` set items aside
  8    too few replicas or disks confirmed a write; the error says what was sent
  9    `result`: the job died, expired or was cancelled
  10   `result`: the job has not ended in time
  130  interrupted part-way";

/// Look into and operate rillwork's job queues on Redis
#[derive(Parser)]
#[command(name = "rillwork", version, after_help = EXIT_CODES, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Globals {
    /// Where Redis is [default: REDIS_URL, or else the local server]
    #[arg(long, global = true)]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    pub(crate) url: Option<String>,
    /// What every key starts with [default: rill]
    #[arg(long, global = true, value_parser = parse::name)]
    pub(crate) prefix: Option<String>,
    /// For how long a request is retried while Redis cannot serve it
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s", value_parser = parse::duration)]
    pub(crate) redis_timeout: Duration,
    /// Decrypt and encrypt values with the keys in this file, one ID:KEY on each line and the newest first
    /// [default: those in RILLWORK_KEYS]
    #[arg(
        long,
        global = true,
        value_name = "PATH",
        env = "RILLWORK_KEY_FILE",
        hide_env_values = true
    )]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    pub(crate) key_file: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Do not ask before a change that cannot be undone
    #[arg(long, short, global = true)]
    pub(crate) yes: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Count the jobs of every queue and group
    Stats(stats::Args),
    /// Say why jobs are not running, and what to do
    Doctor(doctor::Args),
    /// Show a group's outcomes by the minute
    History(history::Args),
    /// List the jobs that workers hold
    Pending(pending::Args),
    /// List workers
    Workers(Scope),
    /// List the workflows that wait for a time, a signal or children
    Suspended(suspended::Args),
    /// Search for jobs in every state, or cancel, run, replay or erase all that match
    Jobs(Box<jobs::Args>),
    /// Show one job's state, payload and history, and a workflow's steps and waits
    Job(job::Args),
    /// Wait for a job to end, and print its output
    Result(result::Args),
    /// Send a signal to a workflow
    Signal(signal::Args),
    /// Enqueue one JSON payload, or JSON Lines from a file or stdin
    Enqueue(Box<enqueue::Args>),
    /// Cancel a job for every group that has not finished it
    Cancel(JobChoice),
    /// Free a unique key, so that the next job with it is stored
    FreeUnique(unique::Args),
    /// List, run or move the jobs that wait for a time
    Delayed(OrList<delayed::Verb>),
    /// List, show, replay, purge or export dead letters
    Dead(OrList<dead::Verb>),
    /// Stop a group from starting jobs
    Pause(pause::Args),
    /// End a pause
    Resume(OneGroup),
    /// List or override limits on rate and concurrency
    Limits(OrList<limits::Verb>),
    /// List tenants by backlog, or limit, pause or resume one
    Tenants(OrList<tenants::Verb>),
    /// List and change schedules
    Schedules(OrList<schedules::Verb>),
    /// List, create, delete or rewind groups
    Groups(OrList<groups::Verb>),
    /// List queues, set their cap, retention and shards, or upgrade, move or delete one
    Queues(OrList<queues::Verb>),
    /// Move the JSON items of a Redis list into a queue
    ImportList(import::Args),
    /// Create, relay or look into the table in which SQL transactions enqueue jobs
    #[command(subcommand)]
    Outbox(outbox::Verb),
    /// Serve the dashboard, Prometheus metrics and the HTTP API
    Serve(serve::Args),
    /// Print a shell's completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

// A verb that is `list` when it is left out.
#[derive(Args)]
#[command(subcommand_value_name = "VERB", subcommand_help_heading = "Verbs (by default, list)")]
struct OrList<V: Subcommand> {
    #[command(subcommand)]
    verb: Option<V>,
}

impl Cli {
    pub(crate) async fn run(self) -> Result {
        let Self { command, globals } = self;
        let up_to = |bytes| Needs { max_payload: Some(bytes), ..Needs::default() };
        let needs = match &command {
            Command::Completions { shell } => return completions(*shell),
            Command::Outbox(outbox::Verb::Schema(args)) => {
                return args.print(&Output::new(globals.json));
            }
            Command::Outbox(verb) => verb.needs(),
            Command::Serve(args) => {
                args.check()?;
                Needs { contact: Contact::OutlastsOutages, ..up_to(args.max_payload()) }
            }
            Command::Enqueue(args) => up_to(args.payloads.max_payload),
            Command::ImportList(args) => up_to(args.payloads.max_payload),
            _ => Needs::default(),
        };
        command.run(&Session::open(globals, needs).await?).await
    }
}

impl Command {
    async fn run(self, session: &Session) -> Result {
        match self {
            Self::Stats(args) => stats::run(session, args).await,
            Self::Doctor(args) => doctor::run(session, args).await,
            Self::History(args) => history::run(session, args).await,
            Self::Pending(args) => pending::run(session, args).await,
            Self::Workers(scope) => workers::run(session, scope).await,
            Self::Suspended(args) => suspended::run(session, args).await,
            Self::Jobs(args) => jobs::run(session, *args).await,
            Self::Job(args) => job::show(session, args).await,
            Self::Result(args) => result::run(session, args).await,
            Self::Signal(args) => signal::run(session, args).await,
            Self::Enqueue(args) => enqueue::run(session, *args).await,
            Self::Cancel(job) => job::cancel(session, job).await,
            Self::FreeUnique(args) => unique::free(session, args).await,
            Self::Delayed(given) => delayed::run(session, given.verb.unwrap_or_default()).await,
            Self::Dead(given) => dead::run(session, given.verb.unwrap_or_default()).await,
            Self::Pause(args) => pause::pause(session, args).await,
            Self::Resume(target) => pause::resume(session, target).await,
            Self::Limits(given) => limits::run(session, given.verb.unwrap_or_default()).await,
            Self::Tenants(given) => tenants::run(session, given.verb.unwrap_or_default()).await,
            Self::Schedules(given) => schedules::run(session, given.verb.unwrap_or_default()).await,
            Self::Groups(given) => groups::run(session, given.verb.unwrap_or_default()).await,
            Self::Queues(given) => queues::run(session, given.verb.unwrap_or_default()).await,
            Self::ImportList(args) => import::run(session, args).await,
            Self::Outbox(verb) => outbox::run(session, verb).await,
            Self::Serve(args) => serve::run(session, args).await,
            Self::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: Shell) -> Result {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rillwork", &mut script);
    Output::new(false).write(&String::from_utf8_lossy(&script))
}
