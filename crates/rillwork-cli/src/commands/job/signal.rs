//! `signal`.

use rillwork::{Client, JobId, SignalOutcome};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    parse,
    scope::{JobChoice, JobRef, UniqueKey},
    session::Session,
};

const USAGE: &str = "\
rillwork signal [OPTIONS] <HANDLE> <NAME> [JSON]
       rillwork signal [OPTIONS] <QUEUE> <ID> <NAME> [JSON]
       rillwork signal [OPTIONS] <QUEUE> --unique <KEY> <NAME> [JSON]";

#[derive(clap::Args)]
#[command(override_usage = USAGE)]
pub(crate) struct Args {
    /// The job's handle, or its queue
    #[arg(value_name = "HANDLE|QUEUE", value_parser = parse::name)]
    handle_or_queue: String,
    /// The job's id if one is needed, the signal's name, and its value, which is `null` if left out
    #[arg(value_name = "WORDS", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    key: UniqueKey,
    /// Drop the signal if the job has had one of this name and id
    #[arg(long, value_parser = parse::name, allow_negative_numbers = true)]
    id: Option<String>,
}

struct Signal {
    to: JobChoice,
    name: String,
    value: String,
    id: Option<String>,
}

impl Args {
    /// Splits the positional arguments. An id comes before the signal's name, unless a handle or `--unique` names the
    /// job.
    fn sort_out(self, client: &Client) -> Result<Signal> {
        let Self { handle_or_queue, words, key, id } = self;
        let needs_id = key.unique.is_none() && client.handle::<()>(&handle_or_queue).is_err();
        let mut words = words.iter().map(|word| word.trim()).peekable();
        let job_id = words.peek().filter(|_| needs_id).and_then(|word| word.parse::<JobId>().ok());
        if needs_id && words.next_if(|_| job_id.is_some()).is_none() {
            return Err(Exit::Usage.because(format!(
                "{handle_or_queue:?} is not a job's handle; give a handle, a queue and then an id, or a queue and --unique"
            )));
        }
        let (Some(name), value, None) = (words.next(), words.next(), words.next()) else {
            return Err(Exit::Usage.because(
                "give the signal's name, and then its value as one word of JSON, in quotes if it has spaces",
            ));
        };
        let (name, value) = (name.to_owned(), value.unwrap_or("null").to_owned());
        Ok(Signal {
            to: JobChoice { job: JobRef { handle_or_queue, id: job_id }, key },
            name,
            value,
            id,
        })
    }
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Signal { to, name, value, id } = args.sort_out(&session.client)?;
    if let Err(error) = serde_json::from_str::<IgnoredAny>(&value) {
        return Err(Exit::Usage.because(format!(
            "the signal's value is not JSON: {error}; text needs quotes that the shell keeps, as in '\"yes\"'"
        )));
    }
    let handle = to.handle(&session.client).await?;
    let (job, mut signal) = (handle.id(), handle.signal_json(&name, value));
    if let Some(id) = id {
        signal = signal.id(id);
    }
    let (outcome, sentence) = match signal.await? {
        SignalOutcome::Stored => ("stored", format!("Sent {name:?} to job {job}.")),
        SignalOutcome::Duplicate => {
            ("duplicate", format!("Job {job} has had {name:?} with this id already."))
        }
        _ => return Err(Exit::Refused.because(format!("too late: job {job} has ended"))),
    };
    let value = json!({ "queue": handle.queue(), "id": job, "signal": name, "outcome": outcome });
    session.out.outcome(&sentence, &value)
}
