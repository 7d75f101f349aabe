use std::time::Duration;

use rillwork_sql::Relay;
use serde_json::json;

use super::Source;
use crate::{
    commands::enqueue::Confirming,
    failure::{Exit, Result},
    log, parse,
    session::{Contact, Needs, Session},
    stop::Stop,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    /// How often to look for rows without a nudge
    #[arg(long, value_name = "DURATION", default_value = "250ms", value_parser = parse::duration)]
    poll: Duration,
    /// The outbox's name in metrics and findings [default: the database's]
    #[arg(long, value_parser = parse::name)]
    name: Option<String>,
    /// End once no row is left to send
    #[arg(long)]
    drain: bool,
    /// The largest JSON payload to accept, up to 64 MiB
    #[arg(long, value_name = "BYTES", default_value = "1048576", value_parser = parse::positive::<usize>)]
    max_payload: usize,
    #[command(flatten)]
    confirming: Confirming,
}

impl Args {
    pub(super) fn needs(&self) -> Needs {
        let (max_payload, confirm) = (Some(self.max_payload), self.confirming.confirm());
        Needs { max_payload, confirm, contact: Contact::OutlastsOutages }
    }
}

pub(super) async fn run(session: &Session, args: Args) -> Result {
    let (stop, database) = (Stop::listen()?, args.source.connect().await?);
    let relay = Relay::new(&session.client, database.clone()).poll(args.poll);
    let relay = args.name.into_iter().fold(relay, Relay::name);
    log::start(&session.client);
    if !args.drain {
        return Ok(relay.run_until(stop.asked()).await?);
    }
    tokio::select! {
        drained = relay.drain() => drained?,
        () = stop.asked() => return Err(Exit::Interrupted.because("interrupted, so some rows may be unsent")),
    }
    let set_aside = database.count("").await?.set_aside();
    session.out.outcome("No row is left to send.", &json!({ "set_aside": set_aside }))?;
    match set_aside {
        0 => Ok(()),
        _ => {
            Err(Exit::SetAside
                .because("some rows are set aside; see why with `rillwork outbox list`"))
        }
    }
}
