//! Lets long work end at a safe point on SIGINT or SIGTERM. A second signal ends it at once.

use std::{io, process, time::Duration};

use tokio::{sync::watch, time};

use crate::failure::{Exit, Result};

#[derive(Clone)]
pub(crate) struct Stop(watch::Receiver<bool>);

impl Stop {
    pub(crate) fn listen() -> Result<Self> {
        let mut signals = Signals::listen()
            .map_err(|error| Exit::Other.because(format!("cannot listen for signals: {error}")))?;
        let (asked, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signals.next().await;
            asked.send_replace(true);
            signals.next().await;
            process::exit(Exit::Interrupted as i32);
        });
        Ok(Self(receiver))
    }

    pub(crate) fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn asked(mut self) {
        let _ = self.0.wait_for(|&is_asked| is_asked).await;
    }

    /// Sleeps, unless a signal comes first.
    pub(crate) async fn sleep(&self, time: Duration) {
        let _ = time::timeout(time, self.clone().asked()).await;
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|one| Box::pin(one.recv()))).await;
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
