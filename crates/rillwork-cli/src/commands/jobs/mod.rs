//! `jobs`.

mod change;
mod list;
mod selection;

use self::change::{Change, Target};
use crate::{failure::Result, session::Session};

// With no verb it lists, so that `jobs mail --tag order-7` works.
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_value_name = "VERB",
    subcommand_help_heading = "Verbs (by default, list)"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    list: list::Args,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List those that match
    List(list::Args),
    /// Cancel all that match and have not ended, for every group
    Cancel(Target),
    /// Make all delayed jobs and retries that match ready now
    Run(Target),
    /// Replay all dead letters that match
    Replay(Target),
    /// Remove all that Redis has of the jobs that match, for every group
    Erase(Target),
}

pub(crate) async fn run(session: &Session, Args { verb, list }: Args) -> Result {
    match verb.unwrap_or(Verb::List(list)) {
        Verb::List(args) => list::run(session, args).await,
        Verb::Cancel(target) => target.change(session, Change::Cancel).await,
        Verb::Run(target) => target.change(session, Change::Run).await,
        Verb::Replay(target) => target.change(session, Change::Replay).await,
        Verb::Erase(target) => target.change(session, Change::Erase).await,
    }
}
