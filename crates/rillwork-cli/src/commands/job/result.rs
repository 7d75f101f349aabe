//! `result`.

use std::time::Duration;

use rillwork::{ErrorKind, JobId};
use serde::Serialize;

use super::in_group;
use crate::{
    failure::{Exit, Result},
    output::Json,
    parse,
    scope::JobChoice,
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobChoice,
    /// The group whose result it is [default: the queue's primary group]
    #[arg(long, short, value_parser = parse::name)]
    group: Option<String>,
    /// Give up after this long, and leave the job as it is
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse::duration)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Report<'a> {
    queue: &'a str,
    id: JobId,
    output: Option<Json>,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let handle = in_group(&args.job.handle(&session.client).await?, args.group.as_deref());
    let output = match handle.result().timeout(args.timeout).json().await {
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            return Err(Exit::TimedOut.because(format!("{error}; see --timeout")));
        }
        output => output?,
    };
    if session.out.is_json() {
        let output = Json::compact(&output);
        session.out.json(&Report { queue: handle.queue(), id: handle.id(), output })
    } else {
        session.out.json(&Json::compact(&output))
    }
}
