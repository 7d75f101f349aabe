use std::time::Duration;

use rillwork::{ErrorKind, Imported, ListImport, NewJob};
use serde_json::json;

use super::enqueue::Payloads;
use crate::{
    failure::{Exit, Result},
    output::{Output, clip, counted, notice, progress},
    parse,
    session::Session,
    stop::Stop,
};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The list's whole key
    #[arg(value_parser = parse::name)]
    list: String,
    /// The queue
    #[arg(value_parser = parse::name)]
    queue: String,
    #[command(flatten)]
    pub(crate) payloads: Payloads,
    /// Take the kind from this field of each item, such as `class`
    #[arg(long, value_name = "FIELD", conflicts_with = "kind", value_parser = parse::name)]
    kind_field: Option<String>,
    /// Take the payload from this field of each item, or from a path such as `args.0`
    #[arg(long, value_name = "FIELD", value_parser = parse::name)]
    payload_field: Option<String>,
    /// The list is filled by RPUSH, not by LPUSH
    #[arg(long)]
    rpush: bool,
    /// Keep moving new items until interrupted
    #[arg(long)]
    follow: bool,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let Args { list, queue, payloads, kind_field, payload_field, rpush, follow } = args;
    let kind = payloads.kind.as_ref().unwrap_or(&queue);
    // Builds a throwaway job, so that a bad name is reported before the confirmation prompt.
    drop(NewJob::json(&queue, kind, "null")?);
    let mut import = client.import_list(&list, &queue).kind(kind);
    if let Some(field) = kind_field {
        import = import.kind_field(field);
    }
    if let Some(field) = payload_field {
        import = import.payload_field(field);
    }
    if rpush {
        import = import.rpush();
    }
    session.confirm(&format!("move every item out of the list {list:?}, into {queue:?}"))?;

    let stop = Stop::listen()?;
    let mut tally = Tally::default();
    let outcome = tally.import(&import, follow, &stop, out).await;
    let Tally { moved, rejected, .. } = tally;
    let aside = import.rejected_list();
    out.outcome(
        &format!("Moved {} from {list:?} to {queue:?}.", counted(moved, "item")),
        &json!({
            "event": "end", "list": list, "queue": queue,
            "moved": moved, "rejected": rejected, "rejected_list": aside,
        }),
    )?;
    outcome?;
    if tally.remaining > 0 && !follow {
        let left = counted(tally.remaining, "item");
        return Err(Exit::Interrupted.because(format!("stopped with {left} left; run it again")));
    }
    if moved + rejected == 0 && !follow {
        notice(
            "The list is empty or does not exist. Its key is taken whole, with no prefix added.",
        );
    }
    if rejected > 0 {
        let items = counted(rejected, "item");
        let message = format!(
            "set {items} aside in the list {aside:?}; to retry them, import it with --rpush"
        );
        return Err(Exit::SetAside.because(message));
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Tally {
    moved: u64,
    rejected: u64,
    remaining: u64,
}

impl Tally {
    async fn import(
        &mut self,
        import: &ListImport,
        follow: bool,
        stop: &Stop,
        out: &Output,
    ) -> Result {
        let (bar, mut is_held_up) = (progress("Importing", (!follow).then_some(0)), false);
        while !stop.is_asked() {
            let batch = match import.step().await {
                Ok(batch) => batch,
                Err(error) if follow && may_pass(error.kind()) => {
                    if !std::mem::replace(&mut is_held_up, true) {
                        bar.suspend(|| notice(&format!("{error}; still trying")));
                    }
                    stop.sleep(POLL).await;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            is_held_up = false;
            self.moved += batch.moved();
            self.rejected += batch.rejected().len() as u64;
            self.remaining = batch.remaining();
            if !batch.rejected().is_empty() {
                bar.suspend(|| report_rejected(&batch, out))?;
            }
            bar.set_length(bar.position() + batch.taken() + batch.remaining());
            bar.inc(batch.taken());
            match batch.taken() {
                0 if follow => stop.sleep(POLL).await,
                0 => break,
                _ => {}
            }
        }
        Ok(())
    }
}

fn may_pass(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Unavailable | ErrorKind::OutOfMemory)
}

fn report_rejected(batch: &Imported, out: &Output) -> Result {
    for (item, error) in batch.rejected() {
        let (item, error) = (String::from_utf8_lossy(item), error.to_string());
        if out.is_json() {
            out.json(&json!({ "event": "rejected", "item": item, "error": error }))?;
        } else {
            notice(&format!("set aside `{}`: {error}", clip(&item)));
        }
    }
    Ok(())
}
