//! A server with every kind of key, and a job in every state, whose only worker has died.

use std::{
    future::pending,
    time::{Duration, SystemTime},
};

use rillwork::{
    Backoff, Client, Context, JobError, JobHandle, JobResult, Limits, NewJob, Priority, Schedule,
};
use testbed::{Fault, Proxy, Server, eventually};

use super::jobs::{
    AGES, Click, HANDLES, Idle, LEASE, LIST, MAIL, Mail, Payment, Report, Summary, Survey, Tick,
    mail,
};
use crate::support::{GROUP, Running, counts_become, worker};

const INSTANT: Duration = Duration::from_millis(1);
const STREAM: &str = "rill:{mail}:stream";

struct Scene<'a> {
    server: &'a Server,
    client: Client,
}

pub(super) async fn build(server: &Server) {
    let scene = Scene { server, client: Client::connect(server.url()).await.unwrap() };
    let proxy = Proxy::start(server.port());
    let doomed = worker(&Client::connect(proxy.url()).await.unwrap())
        .name("doomed")
        .lease(LEASE)
        .shutdown_timeout(Duration::ZERO)
        .limits("payment", Limits::new().per_key_concurrency(1).per_key_rate(1, INSTANT * 300))
        .limits("idle", Limits::new().concurrency(1))
        .register(async |_: Idle, _| Ok(()))
        .register(act_mail)
        .register(async |Report(name), _| Ok(name.len()))
        .register(async |Payment(name), ctx| act(&name, &ctx).await);

    scene.before_any_group().await;
    scene.with_no_worker_yet().await;
    let running = Running::start(doomed).await;
    scene.worked_on().await;
    scene.composed().await;
    scene.keyed().await;
    scene.has_key("rill:{idle}:asleep").await;
    proxy.refuse();
    proxy.cut();
    drop(running);

    scene.waiting().await;
    scene.administered().await;
    scene.half_imported().await;
    server.run(&["RENAME", "aside", "rill:{summary}:relayed"]);
}

async fn act_mail(job: Mail, ctx: Context) -> JobResult {
    act(&job.name, &ctx).await
}

/// Does what the first word of the name says.
async fn act(name: &str, ctx: &Context) -> JobResult {
    match name.split([' ', ',']).next().unwrap() {
        "dead" | "replayed" => Err(JobError::permanent("no such address")),
        "retrying" | "exhausted" => Err("the mail server is down".into()),
        "snoozed" => Err(JobError::snooze(AGES)),
        "running" | "stopping" => {
            ctx.step("render", async { Ok("rendered before".to_owned()) }).await?;
            ctx.progress(50).await?;
            pending().await
        }
        "leading" => {
            let next = NewJob::new(Summary(name.replace("leading", "following")));
            let next = match name.rsplit(' ').next() {
                Some("delayed") => next.delay(INSTANT),
                Some("timed") => next.at(SystemTime::now()),
                _ => next,
            };
            Ok(ctx.follow_up(next).await.map(drop)?)
        }
        _ => Ok(()),
    }
}

impl Scene<'_> {
    fn keep<T>(&self, name: &str, handle: &JobHandle<T>) {
        self.server.run(&["HSET", HANDLES, name, &handle.to_string()]);
    }

    fn handle(&self, name: &str) -> JobHandle {
        self.client.handle(&self.server.query::<String>(&["HGET", HANDLES, name])).unwrap()
    }

    async fn add(&self, name: &str, job: NewJob) -> JobHandle {
        let handle = self.client.enqueue_all([job]).await.unwrap().remove(0);
        self.keep(name, &handle);
        handle
    }

    async fn mail(&self, name: &str, options: impl FnOnce(NewJob) -> NewJob) -> JobHandle {
        self.add(name, options(NewJob::new(mail(name)))).await
    }

    async fn payment(&self, name: &str, key: &str) -> JobHandle {
        self.add(name, NewJob::new(Payment(name.into())).key(key)).await
    }

    async fn batch(&self, name: &str, last: &str) {
        let members = ["dead", last].map(|act| mail(&format!("{act} in {name}")));
        let batch = self.client.enqueue_all(members).then(Summary(name.into())).await.unwrap();
        self.keep(name, batch.callback());
    }

    async fn has_key(&self, key: &str) {
        eventually(key, async || self.server.query(&["EXISTS", key])).await;
    }

    async fn is_at_its_step(&self, job: &JobHandle) {
        let progress = async || job.status().await.unwrap().progress::<u8>().unwrap();
        eventually("the job reports progress", async || progress().await.is_some()).await;
    }

    async fn before_any_group(&self) {
        let job = self.mail("cancelled while delayed", |job| job.delay(AGES).track_for(AGES)).await;
        job.cancel().await.unwrap();
        self.client.set_retention(MAIL, AGES).await.unwrap();
    }

    async fn with_no_worker_yet(&self) {
        self.add("unhandled", NewJob::new(Survey("unhandled".into()))).await;
        // A worker that dies holding it.
        self.server.run(&["XREADGROUP", "GROUP", GROUP, "ghost", "STREAMS", STREAM, ">"]);
        self.mail("expired", |job| job.expires_in(INSTANT)).await;
        self.server.run(&["XADD", STREAM, "*", "payload", r#"{"name": 7}"#]);
        self.server.run(&["XADD", STREAM, "*", "colour", "blue"]);
    }

    async fn worked_on(&self) {
        let (retries, later) = (self.client.retries(MAIL, GROUP), SystemTime::now() + AGES);
        let id = self.handle("unhandled").id();
        self.has_key("rill:{mail}:group:workers:retry").await;
        eventually("it is put off", async || retries.reschedule(id, later).await.unwrap()).await;
        self.mail("done", |job| job).await;
        self.add("done with output", NewJob::new(Report("12345".into())).track_for(AGES)).await;
        self.mail("done and unique", |job| job.unique("once").unique_for(AGES)).await;
        self.mail("dead", |job| job.track_for(AGES)).await;
        self.mail("exhausted", |job| job.max_retries(0)).await;
        for name in ["replayed", "replayed high", "replayed low"] {
            self.mail(name, |job| job.priority(priority_in(name))).await;
        }
        let backoff = Backoff::fixed(AGES).cap(AGES);
        self.mail("retrying", |job| job.backoff(backoff).timeout(AGES).header("tenant", "7")).await;
        self.mail("snoozed", |job| job).await;
        for name in ["running", "stopping"] {
            self.is_at_its_step(&self.mail(name, |job| job).await).await;
        }
        counts_become(&self.client, MAIL, GROUP, [0, 2, 3, 8]).await;
    }

    async fn composed(&self) {
        self.batch("ended batch", "done").await;
        self.batch("open batch", "snoozed").await;
        self.mail("leading, relayed", |job| job).await;
        counts_become(&self.client, MAIL, GROUP, [0, 2, 4, 10]).await;
        counts_become(&self.client, "summary", GROUP, [2, 0, 0, 0]).await;
        let (rows, outbox) = match self.client.queue_format(MAIL).await.unwrap() {
            1 => ("rill:{mail}:outboxes", "rill:{mail}:outbox:rill:{summary}:"),
            _ => ("rill:{mail}:outboxes:waiting", "rill:{mail}:outbox%:rill:%7Bsummary%7D:"),
        };
        eventually("all is relayed", async || !self.server.query::<bool>(&["EXISTS", rows])).await;

        // A key of the wrong type makes the next rows stay in the outbox.
        self.server.run(&["RENAME", "rill:{summary}:relayed", "aside"]);
        self.server.run(&["SET", "rill:{summary}:relayed", "in the way"]);
        for name in ["leading, in the outbox", "leading, delayed", "leading, timed"] {
            self.mail(name, |job| job).await;
        }
        self.batch("unreported batch", "done").await;
        let length = || self.server.query::<u32>(&["XLEN", outbox]);
        eventually("the rows are written", async || length() == 5).await;
    }

    async fn keyed(&self) {
        self.is_at_its_step(&self.payment("running with a key", "ada").await).await;
        self.payment("parked first", "ada").await;
        self.payment("parked second", "ada").await;
        self.payment("done with a key", "bob").await;
        let is_new = self.client.queue_format("payment").await.unwrap() > 1;
        let place = if is_new { "turns:filed" } else { "parked" };
        self.has_key(&format!("rill:{{payment}}:group:workers:{place}")).await;
        counts_become(&self.client, "payment", GROUP, [2, 1, 0, 0]).await;
    }

    async fn waiting(&self) {
        for name in ["waiting", "waiting high", "waiting low"] {
            self.mail(name, |job| job.priority(priority_in(name))).await;
        }
        self.mail("waiting and unique", |job| job.unique("held")).await;
        self.mail("waiting to expire", |job| job.expires_in(AGES)).await;
        self.mail("delayed", |job| job.delay(AGES).expires_in(AGES / 90)).await;
        self.mail("debounced", |job| job.unique("quiet").debounce(AGES)).await;
        let promoted = self.mail("promoted", |job| job.delay(AGES)).await;
        assert!(self.client.delayed(MAIL).run_now(promoted.id()).await.unwrap());
        self.mail("cancelled while waiting", |job| job).await.cancel().await.unwrap();
        self.add("json", NewJob::json(MAIL, MAIL, r#"{"name": "json"}"#).unwrap()).await;
        self.server.run(&["XADD", STREAM, "*", "payload", r#"{"name": "foreign"}"#]);
        self.payment("waiting behind its key", "ada").await;
        for key in ["a", "b", "c", "d"] {
            let name = format!("click {key}");
            self.add(&name, NewJob::new(Click(name.clone())).key(key)).await;
        }
    }

    async fn administered(&self) {
        let client = &self.client;
        self.handle("stopping").cancel().await.unwrap();
        let dead = client.dead_letters(MAIL, GROUP);
        for name in ["replayed", "replayed high", "replayed low"] {
            assert!(dead.replay(self.handle(name).id()).await.unwrap());
        }
        dead.set_cap(500).await.unwrap();
        client.set_max_backlog(MAIL, 1000).await.unwrap();
        let limits = Limits::new().per_key_concurrency(1).rate(900, INSTANT * 1000).burst(20);
        let limits = limits.concurrency(8).strict_priority(AGES);
        client.limits("payment", GROUP).set_override(limits).await.unwrap();
        client.pause("payment", GROUP).await.unwrap();
        client.pause("click", GROUP).await.unwrap();

        let nightly = Schedule::cron("nightly", "0 3 * * *", Tick("nightly".into()));
        client.set_schedule(nightly.time_zone("Europe/Paris").skip_overlap()).await.unwrap();
        let often = Schedule::every("often", INSTANT * 200, Tick("often".into()));
        client.set_schedule(often.skip_if_later_than(AGES)).await.unwrap();
        let schedules = client.schedules("tick");
        self.keep("nightly", &schedules.trigger("nightly").await.unwrap().unwrap());
        schedules.pause("nightly").await.unwrap();
    }

    async fn half_imported(&self) {
        self.server.run(&["LPUSH", LIST, r#"{"name": "imported"}"#, "not JSON"]);
        self.client.import_list(LIST, MAIL).step().await.unwrap();

        self.server.run(&["LPUSH", LIST, r#"{"name": "half imported"}"#]);
        let proxy = Proxy::start(self.server.port());
        let import = Client::connect(proxy.url()).await.unwrap().import_list(LIST, MAIL);
        let held = proxy.fail_on(Fault::Hold, |request| request.contains(b"\xc1\x01"));
        tokio::select! {
            outcome = import.step() => panic!("the step ended: {outcome:?}"),
            () = eventually("the item is on its way", async || held.fired()) => {}
        }
        self.server.run(&["LPUSH", LIST, r#"{"name": "not yet imported"}"#]);
    }
}

fn priority_in(name: &str) -> Priority {
    match name.rsplit(' ').next() {
        Some("high") => Priority::High,
        Some("low") => Priority::Low,
        _ => Priority::Normal,
    }
}
