//! The table in which SQL transactions enqueue jobs.

mod relay;
mod set_aside;
mod status;

use rillwork_sql::{Database, Dialect};
use serde_json::json;

pub(crate) use self::status::findings;
use crate::{
    failure::{Exit, Result},
    output::Output,
    parse,
    session::{Contact, Needs, Session},
};

#[derive(clap::Subcommand)]
#[command(subcommand_value_name = "VERB", subcommand_help_heading = "Verbs")]
pub(crate) enum Verb {
    /// Print the SQL that creates the tables, for your migrations
    Schema(Schema),
    /// Move committed rows to Redis, until a signal. Any number may run
    Relay(relay::Args),
    /// Count the unsent rows
    Status(status::Args),
    /// List the rows that are set aside, with the reasons
    List(set_aside::Listing),
    /// Have the relay try rows again that are set aside
    Retry(set_aside::Choice),
    /// Delete rows that are set aside
    Discard(set_aside::Choice),
    /// Remove from Redis the last report of an outbox that is no longer used
    Forget {
        /// The outbox, as `outbox status` names it
        #[arg(value_parser = parse::name)]
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Schema {
    /// postgres, mysql, mariadb or sqlite
    #[arg(value_name = "DATABASE")]
    dialect: Dialect,
}

impl Schema {
    pub(crate) fn print(&self, out: &Output) -> Result {
        let sql = self.dialect.schema();
        if out.is_json() { out.json(&json!({ "sql": sql })) } else { out.write(sql) }
    }
}

#[derive(clap::Args)]
struct Source {
    /// postgres://USER:PASSWORD@HOST/NAME, the same with mysql, or sqlite:FILE
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    database: String,
}

impl Source {
    async fn connect(&self) -> Result<Database> {
        Ok(Database::connect(&self.database).await?)
    }
}

impl Verb {
    pub(crate) fn needs(&self) -> Needs {
        match self {
            Self::Relay(args) => args.needs(),
            Self::Forget { .. } | Self::Status(status::Args { database: None }) => Needs::default(),
            _ => Needs { contact: Contact::Unneeded, ..Needs::default() },
        }
    }
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    match verb {
        Verb::Schema(args) => args.print(&session.out),
        Verb::Relay(args) => relay::run(session, args).await,
        Verb::Status(args) => status::run(session, args).await,
        Verb::List(args) => set_aside::list(session, args).await,
        Verb::Retry(choice) => set_aside::retry(session, choice).await,
        Verb::Discard(choice) => set_aside::discard(session, choice).await,
        Verb::Forget { name } => {
            if !session.client.forget_outbox(&name).await? {
                return Err(
                    Exit::NotFound.because(format!("Redis has no report of an outbox {name:?}"))
                );
            }
            let sentence =
                format!("Forgot the outbox {name}. A relay that still runs will report it again.");
            session.out.outcome(&sentence, &json!({ "outbox": name }))
        }
    }
}
