//! What a worker's services have in common, and the way in for every job.

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{runtime::Handle, sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Health,
    inbox::Inbox,
    registry::Registry,
    runner,
    services::quarantine::Quarantine,
    source::{Held, Source},
    team::Team,
    throttle::Throttle,
    verdict,
};
use crate::{
    client::Client,
    store::{Entry, NewSchedule, Store},
};

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) group: Arc<str>,
    pub(super) concurrency: usize,
    pub(super) lease: Duration,
    pub(super) shutdown_timeout: Duration,
    pub(super) unhandled_timeout: Duration,
    /// Whether the caller takes jobs one by one, so that the worker reads none by itself.
    pub(super) pulls: bool,
}

pub(super) struct Shared {
    pub(super) settings: Settings,
    pub(super) consumer: Arc<str>,
    pub(super) client: Client,
    pub(super) registry: Registry,
    pub(super) schedules: Vec<NewSchedule>,
    pub(super) redeclare_schedules: Notify,
    pub(super) health: Health,
    /// For reads, which may block their connection. Used on the caller's runtime.
    pub(super) reads: Store,
    /// For everything else. Used on the engine.
    pub(super) store: Store,
    /// The caller's runtime.
    pub(super) runtime: Handle,
    pub(super) inbox: Inbox,
    pub(super) quarantine: Quarantine,
    /// Held by the queue whose turn it is, where queues have weights.
    pub(super) weighted_turn: tokio::sync::Mutex<()>,
    /// For a consumer, this stands for every source's bell for admission.
    pub(super) pull: Arc<Notify>,
    pub(super) teams: RwLock<Vec<Arc<Team>>>,
    pub(super) sources_changed: Notify,
    /// Queues that have never been declared, so that no source stands for them.
    pub(super) undeclared_queues: AtomicUsize,
    /// When the last of this worker's short retries falls due.
    pub(super) retry_horizon: Mutex<Instant>,
    pub(super) unhandled_warning: Throttle,
    pub(super) takeover_notice: Throttle,
    /// Cancelled when shutdown begins.
    pub(super) reading: CancellationToken,
    /// Cancelled when the worker is about to leave its group.
    pub(super) beating: CancellationToken,
}

impl Shared {
    pub(super) fn new(
        settings: Settings,
        consumer: Arc<str>,
        client: Client,
        registry: Registry,
        schedules: Vec<NewSchedule>,
        health: Health,
    ) -> Self {
        Self {
            reads: client.store().sibling(),
            store: client.store().sibling(),
            runtime: Handle::current(),
            inbox: Inbox::new(settings.concurrency),
            quarantine: Quarantine::new(),
            weighted_turn: tokio::sync::Mutex::default(),
            pull: Arc::default(),
            teams: RwLock::default(),
            sources_changed: Notify::new(),
            undeclared_queues: registry.queues.len().into(),
            retry_horizon: Mutex::new(Instant::now()),
            unhandled_warning: Throttle::new(Duration::from_secs(60)),
            takeover_notice: Throttle::new(Duration::from_secs(5)),
            reading: CancellationToken::new(),
            beating: CancellationToken::new(),
            settings,
            consumer,
            client,
            registry,
            schedules,
            redeclare_schedules: Notify::new(),
            health,
        }
    }

    pub(super) fn teams(&self) -> Vec<Arc<Team>> {
        self.teams.read().clone()
    }

    pub(super) fn sources(&self) -> Vec<Arc<Source>> {
        self.teams().iter().flat_map(|team| team.sources()).collect()
    }

    /// Takes charge of deliveries. It lines them up to run if they `may_start`, and otherwise hands
    /// them back, so that they pass through admission.
    pub(super) fn receive(
        self: &Arc<Self>,
        source: &Arc<Source>,
        entries: Vec<Entry>,
        may_start: bool,
    ) {
        let mut jobs = source.hold(entries);
        if !may_start {
            return jobs.into_iter().for_each(verdict::hand_back);
        }
        let can_run = |job: &Held| {
            job.attempt.kind().is_some_and(|kind| self.registry.executor(kind).is_some())
        };
        for suspect in jobs.extract_if(.., |job| job.attempt.is_suspect() && can_run(job)) {
            self.quarantine.add(suspect);
        }
        self.line_up(jobs);
    }

    fn line_up(self: &Arc<Self>, jobs: Vec<Held>) {
        match self.inbox.push(jobs) {
            Ok(Some(ticket)) => runner::spawn(self, ticket),
            Ok(None) => {}
            Err(refused) => refused.into_iter().for_each(verdict::hand_back),
        }
    }
}
