//! What the features' scenes and readers share.

use std::{future::pending, time::Duration};

use rillwork::{
    Client, ClientBuilder, Context, Handler, Job, JobHandle, JobState, NewJob, Worker,
    testing::make_due,
};
use testbed::{Proxy, Server, eventually};

use super::jobs::{Era, Flow, Part, act, flow, part};
use crate::{
    compose::fixtures::{becomes, cut_off, result},
    stored::jobs::{HANDLES, LEASE},
    support::{Running, Seen, worker},
};

#[derive(Clone)]
pub(super) struct Stage<'a> {
    pub(super) server: &'a Server,
    pub(super) client: Client,
    /// The names of the parts that have succeeded in this era.
    pub(super) ran: Seen<String>,
    prefix: &'static str,
    era: Era,
}

/// A worker behind a proxy, so that it can die with no goodbye.
pub(super) struct Doomed(Proxy, Running);

impl Doomed {
    pub(super) fn kill(self) {
        let Self(proxy, running) = self;
        cut_off(&proxy);
        drop(running);
        // The worker may still be calling, so no other proxy must get the port.
        tokio::spawn(async move {
            let _refusing = proxy;
            pending::<()>().await;
        });
    }
}

impl<'a> Stage<'a> {
    pub(super) async fn new(server: &'a Server, prefix: &'static str, era: Era) -> Self {
        let client = Client::builder().url(server.url()).prefix(prefix).connect().await.unwrap();
        Self { server, client, ran: Seen::new(), prefix, era }
    }

    pub(super) fn builder(&self) -> ClientBuilder {
        Client::builder().url(self.server.url()).prefix(self.prefix)
    }

    /// The same stage through another client.
    pub(super) async fn through(&self, builder: ClientBuilder) -> Self {
        Self { client: builder.connect().await.unwrap(), ..self.clone() }
    }

    pub(super) fn acting<J: Job<Output = String>>(
        &self,
        name_of: fn(J) -> String,
    ) -> impl Handler<J> {
        let (era, ran) = (self.era, self.ran.clone());
        move |job: J, ctx: Context| act(name_of(job), ctx, era, ran.clone())
    }

    pub(super) fn worker(&self) -> Worker {
        let era = self.era;
        worker(&self.client)
            .name(format!("{era:?}"))
            .lease(LEASE)
            .register(self.acting(|Part(name)| name))
            .register(move |job: Flow, ctx: Context| flow(job, ctx, era))
    }

    pub(super) async fn doomed(&self, options: impl FnOnce(Worker) -> Worker) -> Doomed {
        let proxy = Proxy::start(self.server.port());
        let worker = self.through(self.builder().url(proxy.url())).await.worker();
        Doomed(proxy, Running::start(options(worker.shutdown_timeout(Duration::ZERO))).await)
    }

    /// Starts a worker on the unfinished jobs, of which this many are delayed or wait for a retry.
    pub(super) async fn resume(&self, worker: Worker, delayed: u64) -> Running {
        assert_eq!(make_due(&self.client).await.unwrap(), delayed);
        Running::start(worker).await
    }

    /// Stops the worker once these parts have run, each once, and no others.
    pub(super) async fn finish(&self, running: Running, names: &[&str]) {
        self.ran.reaches(names.len()).await;
        running.stop().await;
        let mut names = names.to_vec();
        names.sort_unstable();
        assert_eq!(self.ran.sorted(), names);
    }

    /// Keeps a value in the dump, as a user's database would.
    pub(super) fn keep(&self, name: &str, value: &[u8]) {
        let key = format!("{HANDLES}:{}", self.prefix);
        self.server.run(&["HSET".as_bytes(), key.as_bytes(), name.as_bytes(), value]);
    }

    pub(super) fn kept(&self, name: &str) -> Vec<u8> {
        self.server.query(&["HGET", &format!("{HANDLES}:{}", self.prefix), name])
    }

    pub(super) fn handle(&self, name: &str) -> JobHandle<String> {
        self.client.handle(&String::from_utf8(self.kept(name)).unwrap()).unwrap()
    }

    pub(super) async fn add(&self, name: &str, job: NewJob) -> JobHandle<String> {
        let handle = self.client.enqueue_all([job]).await.unwrap().remove(0);
        self.keep(name, handle.to_string().as_bytes());
        self.handle(name)
    }

    pub(super) async fn part(
        &self,
        name: &str,
        options: impl FnOnce(NewJob) -> NewJob,
    ) -> JobHandle<String> {
        self.add(name, options(NewJob::new(part(name)))).await
    }

    pub(super) async fn flow(&self, name: &str) -> JobHandle<String> {
        self.add(name, NewJob::new(Flow(name.into()))).await
    }

    pub(super) async fn state(&self, name: &str) -> JobState {
        self.handle(name).status().await.unwrap().state()
    }

    pub(super) async fn output(&self, name: &str) -> String {
        result(&self.handle(name)).await.unwrap()
    }

    /// The names of the job's waits, joined by spaces.
    pub(super) async fn waits(&self, name: &str) -> String {
        let waits = self.handle(name).status().await.unwrap().waiting_for();
        waits.iter().map(rillwork::WaitingFor::name).collect::<Vec<_>>().join(" ")
    }

    pub(super) async fn waits_for(&self, name: &str, waits: &str) {
        let what = format!("{name} waits for {waits}");
        eventually(&what, async || self.waits(name).await == waits).await;
    }

    pub(super) fn key(&self, queue: &str, rest: &str) -> String {
        format!("{}:{{{queue}}}:{rest}", self.prefix)
    }

    pub(super) fn exists(&self, key: &str) -> bool {
        self.server.query(&["EXISTS", key])
    }

    pub(super) async fn has_key(&self, queue: &str, rest: &str) {
        let key = self.key(queue, rest);
        eventually(&key, async || self.exists(&key)).await;
    }

    pub(super) async fn has_relayed(&self, queue: &str) {
        let key = self.key(queue, "outboxes:waiting");
        eventually("all is relayed", async || !self.exists(&key)).await;
    }
}

pub(super) async fn hangs<T>(job: &JobHandle<T>) {
    let progress = async || job.status().await.unwrap().progress::<u8>().unwrap();
    eventually("the job reports progress", async || progress().await.is_some()).await;
}

/// One child of a call, once the parent is suspended.
pub(super) async fn child<T>(parent: &JobHandle<T>, call: &str, position: usize) -> JobHandle {
    becomes(parent, JobState::Suspended).await;
    let timeline = parent.timeline().await.unwrap();
    let entry = timeline.entries().iter().find(|entry| entry.name() == call).unwrap();
    entry.children()[position].handle().clone()
}
