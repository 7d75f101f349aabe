//! What every subcommand works with.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use rillwork::{Client, Confirm, ErrorKind};

use crate::{
    cli::Globals,
    failure::{Exit, Result},
    keys,
    output::{Output, escape, notice},
};

const LONGEST_ANSWER: u64 = 1024;

/// What a subcommand asks of its client.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) max_payload: Option<usize>,
    pub(crate) confirm: Confirm,
    pub(crate) contact: Contact,
}

/// Whether a subcommand starts without Redis.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contact {
    #[default]
    Needed,
    OutlastsOutages,
    Unneeded,
}

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) out: Output,
    /// How a suggested command must start, to reach the same queues. The URL may hold a password.
    pub(crate) invocation: String,
    assumes_yes: bool,
}

impl Session {
    pub(crate) async fn open(globals: Globals, needs: Needs) -> Result<Self> {
        let Needs { max_payload, confirm, contact } = needs;
        let outlasts_outages = contact == Contact::OutlastsOutages;
        let mut builder = Client::builder().timeout(globals.redis_timeout).confirm(confirm);
        let mut invocation = vec!["rillwork"];
        if let Some(url) = globals.url {
            invocation.extend(["--url", "URL"]);
            builder = builder.url(url);
        }
        if let Some(prefix) = &globals.prefix {
            invocation.extend(["--prefix", prefix]);
            builder = builder.prefix(prefix);
        }
        if let Some(bytes) = max_payload {
            builder = builder.max_payload(bytes);
        }
        if let Some(keys) = keys::load(globals.key_file.as_deref())? {
            builder = builder.codec(keys);
        }
        let connected = match contact {
            Contact::Unneeded => builder.clone().connect_lazy(),
            _ => builder.clone().connect().await,
        };
        let client = match connected {
            Err(error) if outlasts_outages && error.kind() == ErrorKind::Unavailable => {
                notice(&format!("{error}; still trying"));
                builder.connect_lazy()
            }
            outcome => outcome,
        }?;
        // A long-running command shows the library's log, which already has this warning.
        if client.skips_tls_verification() && !outlasts_outages {
            notice(
                "TLS verification is off for the server's certificate or its name, so another server could pose as Redis",
            );
        }
        let invocation = invocation.join(" ");
        Ok(Self { client, out: Output::new(globals.json), invocation, assumes_yes: globals.yes })
    }

    /// Whether [`confirm`](Self::confirm) would prompt the user.
    pub(crate) fn will_ask(&self) -> bool {
        !self.assumes_yes && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Asks the user to confirm a change. `action` completes the sentence "this will ...".
    pub(crate) fn confirm(&self, action: &str) -> Result {
        if self.assumes_yes {
            return Ok(());
        }
        if !self.will_ask() {
            return Err(Exit::Refused.because(format!(
                "this would {action}, and there is no terminal to confirm it on; add --yes"
            )));
        }
        let mut answer = Vec::new();
        write!(io::stderr(), "This will {}. Go on? [y/N] ", escape(action))
            .and_then(|()| io::stdin().lock().take(LONGEST_ANSWER).read_until(b'\n', &mut answer))
            .map_err(|error| Exit::Other.because(format!("cannot ask to confirm: {error}")))?;
        match &answer.trim_ascii().to_ascii_lowercase()[..] {
            b"y" | b"yes" => Ok(()),
            _ => Err(Exit::Refused.because("not confirmed, so nothing has changed")),
        }
    }
}
