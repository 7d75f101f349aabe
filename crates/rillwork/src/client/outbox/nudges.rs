//! Telling relays that rows have been committed, which spares them the wait for their next poll.

use std::{fmt, sync::Arc, time::Duration};

use tokio::{sync::Notify, time};
use tokio_util::task::AbortOnDropHandle;

use crate::{client::Client, error::Result, store::NudgeListener};

/// How soon a listener notices that it has lost its connection.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Wakes every relay that [listens](Nudges) under the client's prefix. It is tried only once, since relays also poll.
#[doc(hidden)]
pub async fn nudge(client: &Client) -> Result<()> {
    client.store().nudge_relays().await
}

/// Hears [nudges](nudge), on a connection of its own, until it is dropped. Some may be lost.
pub struct Nudges {
    heard: Arc<Notify>,
    _listener: AbortOnDropHandle<()>,
}

impl Nudges {
    /// Starts to listen. It needs a Tokio runtime.
    pub fn listen(client: &Client) -> Self {
        let (heard, store) = (Arc::new(Notify::new()), client.shared_store());
        let notify = Arc::clone(&heard);
        let listener = tokio::spawn(async move {
            let mut listener = NudgeListener::new(move || notify.notify_one());
            loop {
                if let Err(error) = listener.follow(&store).await {
                    tracing::debug!(%error, "the relay hears no nudges, and only polls");
                }
                time::sleep(CHECK_EVERY).await;
            }
        });
        Self { heard, _listener: AbortOnDropHandle::new(listener) }
    }

    /// Waits until there has been a nudge since the last call.
    pub async fn next(&self) {
        self.heard.notified().await;
    }
}

impl fmt::Debug for Nudges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nudges").finish_non_exhaustive()
    }
}
