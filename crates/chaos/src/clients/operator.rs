//! Does what a person at the controls would while jobs come in: pauses, sets caps and rewinds.
//!
//! A *scene* is one such action, played around one enqueue so that the checks know which jobs it concerns. A queue has
//! one scene at a time, or one scene's `resume` would end another's pause.

use std::{
    mem,
    ops::Range,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::Result;
use parking_lot::Mutex;
use rillwork::{Client, ErrorKind, Tenant};
use tokio::time::sleep;

use crate::{
    kinds::{MAX_BACKLOG, MAX_DEAD, Queue, RETENTION},
    ledger::{Capping, Operations, Pause, Rewind},
    time::{Span, micros, now},
    workload::{GROUPS, Part},
};

const SHORT_PAUSE: Duration = Duration::from_millis(400);
/// A failover can lose a `resume`, so even the pause that waits for one has an end.
const LONG_PAUSE: Duration = Duration::from_secs(10);
/// How long a rewind waits for the group to read the scene's jobs, and again for it to have none running. That outlasts
/// the takeover of a dead worker's jobs.
const PATIENCE: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scene {
    pub(crate) group: usize,
    pub(crate) plot: Plot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plot {
    /// The jobs come in a pause that ends by itself.
    TimedPause,
    /// The jobs come in a pause, which `resume` ends a while later.
    Pause,
    /// Like `Pause`, with caps on the backlog and on dead letters. A wipe deletes the caps, so each scene sets them.
    Caps,
    /// Once the group has read the jobs, it is rewound to just before them.
    Rewind,
}

pub(crate) struct Operator {
    client: Client,
    turns: [tokio::sync::Mutex<()>; Queue::ALL.len()],
    log: Mutex<Operations>,
}

/// Whom a scene concerns.
struct Cast {
    queue: &'static str,
    group: usize,
    /// The jobs' tenant, if any. A pause is then for that tenant alone.
    tenant: Option<String>,
    jobs: Range<usize>,
}

impl Operator {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, turns: Default::default(), log: Mutex::default() }
    }

    /// Plays a scene around `enqueue`, and fails only if that does. When one of the operator's own calls fails, the
    /// checks just have less to judge.
    pub(crate) async fn play(
        &self,
        Scene { group, plot }: Scene,
        (first, jobs): (Part, Range<usize>),
        enqueue: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let _turn = self.turns[first.queue as usize].lock().await;
        let cast = Cast { queue: first.queue.name(), group, tenant: first.tenant(), jobs };
        match plot {
            Plot::TimedPause => self.pause_around(cast, SHORT_PAUSE, enqueue).await,
            Plot::Pause => self.pause_around(cast, LONG_PAUSE, enqueue).await,
            Plot::Caps => {
                let from = now();
                if self.set_caps(cast.queue).await.is_ok() {
                    let capping = Capping { jobs: cast.jobs.clone(), call: Span::since(from) };
                    self.log.lock().cappings.push(capping);
                }
                self.pause_around(cast, LONG_PAUSE, enqueue).await
            }
            Plot::Rewind => self.rewind_after(cast, enqueue).await,
        }
    }

    /// Lets the workers free what was kept for rewinds, and gives all that was done.
    pub(crate) async fn finish(&self) -> Result<Operations> {
        self.client.set_retention(Queue::Rewound.name(), Duration::ZERO).await?;
        Ok(mem::take(&mut self.log.lock()))
    }

    async fn pause_around(
        &self,
        Cast { queue, group, tenant, jobs }: Cast,
        length: Duration,
        enqueue: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let from = now();
        let tenant = tenant.map(|name| self.client.tenant(queue, GROUPS[group], &name));
        let pause =
            tenant.as_ref().map_or_else(|| self.client.pause(queue, GROUPS[group]), Tenant::pause);
        let is_paused = pause.duration(length).await.is_ok();
        enqueue.await?;
        sleep(SHORT_PAUSE).await;
        let mut span = Span { from, to: from + micros(length) };
        if length == LONG_PAUSE {
            span.to = span.to.min(now());
            let _ = match tenant {
                Some(tenant) => tenant.resume().await,
                None => self.client.resume(queue, GROUPS[group]).await,
            };
        }
        self.log.lock().pauses.extend(is_paused.then_some(Pause { group, jobs, span }));
        Ok(())
    }

    async fn set_caps(&self, queue: &str) -> rillwork::Result<()> {
        self.client.set_max_backlog(queue, MAX_BACKLOG as u64).await?;
        for group in GROUPS {
            self.client.dead_letters(queue, group).set_cap(MAX_DEAD).await?;
        }
        Ok(())
    }

    async fn rewind_after(
        &self,
        Cast { queue, group, jobs, .. }: Cast,
        enqueue: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (client, name, began) = (&self.client, GROUPS[group], now());
        let kept_since = client.set_retention(queue, RETENTION).await.ok().map(|()| began);
        let to = UNIX_EPOCH + Duration::from_micros(now());
        enqueue.await?;
        let mut is_read = false;
        let start = Instant::now();
        while !is_read && start.elapsed() < PATIENCE {
            sleep(POLL).await;
            is_read = client.stats(queue, name).await.is_ok_and(|stats| stats.waiting() == 0);
        }
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let from = now();
            match client.rewind(queue, name, to).await {
                Err(error) if error.kind() == ErrorKind::InUse => sleep(POLL).await,
                outcome => {
                    let (call, is_sure) = (Span::since(from), outcome.is_ok());
                    self.log.lock().rewinds.push(Rewind { group, jobs, kept_since, call, is_sure });
                    break;
                }
            }
        }
        Ok(())
    }
}
