use std::io::{self, IsTerminal};

use futures_util::TryStreamExt;
use indicatif::ProgressBar;
use serde::Serialize;

use super::{Filter, Letter};
use crate::{
    failure::{Exit, Result},
    output::{counted, progress},
    scope::OneGroup,
    session::Session,
};

#[derive(Serialize)]
struct Exported {
    #[serde(flatten)]
    letter: Letter,
    /// The stored bytes, if JSON cannot represent them exactly or they are encrypted.
    payload_hex: Option<String>,
}

pub(super) async fn run(
    session: &Session,
    target: &OneGroup,
    filter: Filter,
    only_payloads: bool,
) -> Result {
    let Session { client, out, .. } = session;
    let (queue, group) = target.resolve(client).await?;
    let bar = if io::stdout().is_terminal() {
        ProgressBar::hidden()
    } else {
        progress("Exporting", Some(client.stats(&queue, &group).await?.dead()))
    };
    let mut letters = filter.letters(client.dead_letters(&queue, &group), bar);
    let mut left_out = 0_u64;
    while let Some(stored) = letters.try_next().await?.filter(|_| !out.is_closed()) {
        let (letter, is_exact) = (Letter::new(&stored, &group), stored.payload_json_is_exact());
        if !only_payloads {
            // The encrypted bytes are exported, so that enqueueing the line without a key does not store it in the
            // clear.
            let encrypted = stored.coded_payload().filter(|_| stored.encryption_key_id().is_some());
            let payload_hex =
                encrypted.or_else(|| (!is_exact).then(|| stored.payload())).map(hex::encode);
            out.json(&Exported { letter, payload_hex })?;
        } else if is_exact {
            out.json(&letter.job.payload)?;
        } else {
            left_out += 1;
        }
    }
    if left_out == 0 {
        return Ok(());
    }
    Err(Exit::Other.because(format!(
        "left out {} that JSON would change, as it does bytes and UUIDs, or for want of a key; export without \
         --payloads, and read that with `enqueue --exported`",
        counted(left_out, "payload")
    )))
}
