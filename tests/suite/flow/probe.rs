//! A handler that records what runs, and that a test can hold up.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rillwork::{Context, Handler, JobResult, async_trait};
use testbed::eventually;
use tokio::{sync::Semaphore, time::sleep};

use super::{
    looks::{Servers, all_workers_look},
    rig::Rig,
};
use crate::support::{GROUP, QUEUE, Seen, Task};

/// For a start that comes of a short timer in the worker, and not of a look at Redis.
const A_WHILE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Probe {
    pub(super) started: Seen,
    state: Arc<Mutex<State>>,
    /// Each job takes one to end. Closing it lets all end.
    passes: Arc<Semaphore>,
    takes: Duration,
}

#[derive(Default)]
struct State {
    starts: Vec<Start>,
    /// By key, with the empty one for none.
    running: BTreeMap<String, usize>,
    peak: usize,
    peak_for_a_key: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Start {
    pub(super) number: u32,
    pub(super) attempt: u32,
    pub(super) key: String,
    pub(super) at: Instant,
}

impl Probe {
    pub(super) fn instant() -> Self {
        Self::taking(Duration::ZERO)
    }

    pub(super) fn taking(takes: Duration) -> Self {
        let probe = Self { takes, ..Self::holding() };
        probe.release_all();
        probe
    }

    /// Its jobs run until they are released.
    pub(super) fn holding() -> Self {
        let (state, passes) = (Arc::default(), Arc::new(Semaphore::new(0)));
        Self { started: Seen::new(), state, passes, takes: Duration::ZERO }
    }

    pub(super) fn release(&self, jobs: usize) {
        self.passes.add_permits(jobs);
    }

    pub(super) fn release_all(&self) {
        self.passes.close();
    }

    pub(super) fn starts(&self) -> Vec<Start> {
        self.state.lock().unwrap().starts.clone()
    }

    /// The numbers of each key's jobs, in the order of their starts.
    pub(super) fn by_key(&self) -> BTreeMap<String, Vec<u32>> {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for start in self.starts() {
            keys.entry(start.key).or_default().push(start.number);
        }
        keys
    }

    /// The most jobs that have run at once.
    pub(super) fn peak(&self) -> usize {
        self.state.lock().unwrap().peak
    }

    pub(super) fn peak_for_a_key(&self) -> usize {
        self.state.lock().unwrap().peak_for_a_key
    }

    /// Waits for this many starts, and checks that no more follow when the workers have looked again.
    pub(super) async fn stops_at(&self, servers: &impl Servers, starts: usize) {
        let what = format!("{starts} jobs have started");
        eventually(&what, async || self.started.len() >= starts).await;
        tokio::join!(all_workers_look(servers), sleep(A_WHILE));
        assert_eq!(self.started.len(), starts, "more have started: {:?}", self.started.in_order());
    }

    /// Counts an attempt as running until the result is dropped.
    pub(super) fn enter(&self, number: u32, ctx: &Context) -> Run {
        let (state, key) = (&mut *self.state.lock().unwrap(), ctx.key().unwrap_or_default());
        let running = state.running.entry(key.to_owned()).or_default();
        *running += 1;
        state.peak_for_a_key = state.peak_for_a_key.max(*running);
        state.peak = state.peak.max(state.running.values().sum());
        let (attempt, at) = (ctx.attempt(), Instant::now());
        state.starts.push(Start { number, attempt, key: key.to_owned(), at });
        self.started.add(number);
        Run { state: Arc::clone(&self.state), key: key.to_owned() }
    }

    pub(super) async fn run(&self, number: u32, ctx: &Context) -> JobResult {
        let _run = self.enter(number, ctx);
        if let Ok(pass) = self.passes.acquire().await {
            pass.forget();
        }
        if !self.takes.is_zero() {
            sleep(self.takes).await;
        }
        Ok(())
    }
}

pub(super) struct Run {
    state: Arc<Mutex<State>>,
    key: String,
}

impl Drop for Run {
    fn drop(&mut self) {
        let running = &mut self.state.lock().unwrap().running;
        match running[&self.key] {
            1 => running.remove(&self.key),
            jobs => running.insert(self.key.clone(), jobs - 1),
        };
    }
}

#[async_trait]
impl Handler<Task> for Probe {
    async fn handle(&self, task: Task, ctx: Context) -> JobResult {
        self.run(task.0, &ctx).await
    }
}

#[tokio::test]
#[should_panic(expected = "more have started")]
async fn the_probe_sees_a_start_that_only_the_next_look_brings() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add(0..1).await;
    let _running = rig.start(&probe).await;
    all_workers_look(&rig).await;
    // This ends the pause with no hint.
    rig.server.run(&["HDEL", &format!("rill:{{{QUEUE}}}:group:{GROUP}:state"), "paused_until"]);
    probe.stops_at(&rig, 0).await;
}
