//! Reads the [scene](super::scene) through the public API, and then finishes its jobs.

use std::{collections::BTreeMap, time::Duration};

use rillwork::{
    BatchFailure, Client, Context, DeadReason, JobHandle, JobResult, JobState, Limits, Worker,
    testing::make_due,
};
use testbed::{Server, eventually};

use super::jobs::{
    AGES, AUDIT, Click, HANDLES, LEASE, LIST, MAIL, Mail, Payment, QUEUES, Report, Summary, Survey,
    Tick, mail,
};
use crate::support::{GROUP, Running, Seen, counts, counts_become, drain, worker};

#[rustfmt::skip]
const STATES: [(JobState, &[&str]); 8] = [
    (JobState::Done, &["done", "done with output", "done and unique", "done with a key",
        "leading, relayed", "leading, in the outbox", "leading, delayed", "leading, timed"]),
    (JobState::Dead, &["dead", "exhausted", "expired"]),
    (JobState::Cancelled, &["cancelled while delayed", "cancelled while waiting"]),
    (JobState::Running, &["running", "running with a key", "stopping"]),
    (JobState::Retrying, &["retrying", "snoozed", "unhandled"]),
    (JobState::Delayed, &["delayed", "debounced"]),
    (JobState::Blocked, &["open batch", "unreported batch"]),
    (JobState::Waiting, &["waiting", "waiting high", "waiting low", "waiting and unique",
        "waiting to expire", "replayed", "replayed high", "replayed low", "promoted", "json",
        "parked first", "parked second", "waiting behind its key", "click a", "click b", "click c",
        "click d", "ended batch", "nightly"]),
];

/// The jobs that have yet to run, and whose handles were not kept.
#[rustfmt::skip]
const WITHOUT_HANDLES: [&str; 9] = ["foreign", "imported", "half imported", "not yet imported",
    "snoozed in open batch", "following, relayed", "following, in the outbox",
    "following, delayed", "following, timed"];

struct Opened<'a> {
    server: &'a Server,
    client: Client,
    handles: BTreeMap<String, String>,
}

async fn open(server: &Server) -> Opened<'_> {
    let client = Client::connect(server.url()).await.unwrap();
    Opened { server, client, handles: server.query(&["HGETALL", HANDLES]) }
}

/// Checks each job's state and the counts, which changes nothing.
pub(super) async fn read_states(server: &Server) {
    open(server).await.states().await;
}

pub(super) async fn read_and_finish(server: &Server) {
    let opened = open(server).await;
    opened.states().await;
    opened.records().await;
    opened.settings().await;
    opened.finish().await;
    opened.second_group().await;
}

impl Opened<'_> {
    fn handle(&self, name: &str) -> JobHandle {
        self.client.handle(&self.handles[name]).unwrap()
    }

    async fn states(&self) {
        let mut found = BTreeMap::new();
        for name in self.handles.keys() {
            found.insert(name.as_str(), self.handle(name).status().await.unwrap().state());
        }
        let each =
            |&(state, names): &(_, &'static [_])| names.iter().map(move |&name| (name, state));
        assert_eq!(found, STATES.iter().flat_map(each).collect());
        assert_eq!(counts(&self.client, MAIL, GROUP).await, [12, 2, 6, 8]);
        assert_eq!(counts(&self.client, "payment", GROUP).await, [3, 1, 0, 0]);
    }

    async fn records(&self) {
        let client = &self.client;
        let output = client.handle::<usize>(&self.handles["done with output"]).unwrap();
        assert_eq!(output.result().timeout(testbed::DEADLINE).await.unwrap(), 5);
        let running = self.handle("running").status().await.unwrap();
        assert_eq!(running.progress::<u8>().unwrap(), Some(50));
        assert!(running.worker().unwrap().starts_with("doomed"));
        assert_eq!(
            self.handle("open batch").status().await.unwrap().batch_progress(),
            Some((1, 2))
        );

        let retrying = self.handle("retrying").job().await.unwrap().unwrap();
        assert_eq!(retrying.decode::<Mail>().unwrap().name, "retrying");
        assert_eq!(retrying.headers().collect::<Vec<_>>(), [("tenant", "7")]);
        assert_eq!(retrying.history()[0].error(), "the mail server is down");
        let crashed = self.handle("unhandled").job().await.unwrap().unwrap();
        assert_eq!((crashed.crashes(), retrying.crashes()), (1, 0));

        let letters = client.dead_letters(MAIL, GROUP).list().await.unwrap();
        let mut reasons: Vec<_> = letters.iter().map(|letter| letter.reason().as_str()).collect();
        reasons.sort_unstable();
        reasons.dedup();
        assert_eq!(reasons, ["exhausted", "expired", "malformed", "permanent", "undecodable"]);
        let malformed = letters.iter().find(|letter| letter.reason() == DeadReason::Malformed);
        assert_eq!(malformed.unwrap().raw_fields().unwrap(), [&b"colour"[..], b"blue"]);

        for (key, holder) in [("held", "waiting and unique"), ("once", "done and unique")] {
            let again = client.enqueue(mail("duplicate")).unique(key).await.unwrap();
            assert_eq!((again.is_duplicate(), again.id()), (true, self.handle(holder).id()));
        }
    }

    async fn settings(&self) {
        let client = &self.client;
        assert_eq!(client.queues().await.unwrap(), QUEUES);
        assert_eq!(client.groups(MAIL).await.unwrap(), [GROUP, AUDIT]);
        assert_eq!(client.shards("click").await.unwrap(), 3);
        assert_eq!(client.retention(MAIL).await.unwrap(), AGES);
        assert_eq!(client.max_backlog(MAIL).await.unwrap(), Some(1000));
        assert!(client.stats("payment", GROUP).await.unwrap().is_paused());

        let (limits, ordered) =
            (client.limits("payment", GROUP), Limits::new().per_key_concurrency(1));
        let declared = ordered.per_key_rate(1, Duration::from_millis(300));
        assert_eq!(limits.declared().await.unwrap(), declared);
        let set = ordered.rate(900, Duration::from_secs(1)).burst(20).concurrency(8);
        assert_eq!(limits.get_override().await.unwrap(), Some(set.strict_priority(AGES)));

        let mut schedules = client.schedules("tick").list().await.unwrap();
        schedules.sort_by(|a, b| a.name().cmp(b.name()));
        let [nightly, often] = &schedules[..] else { panic!("{schedules:?}") };
        assert_eq!(nightly.cron(), Some(("0 3 * * *", "Europe/Paris")));
        assert!(nightly.is_paused() && nightly.skips_overlap());
        assert_eq!(nightly.last_job().unwrap().id(), self.handle("nightly").id());
        assert_eq!(often.interval(), Some(Duration::from_millis(200)));
    }

    async fn finish(&self) {
        let client = &self.client;
        let import = client.import_list(LIST, MAIL);
        while import.step().await.unwrap().taken() > 0 {}
        let rejected: Vec<String> =
            self.server.query(&["LRANGE", import.rejected_list(), "0", "-1"]);
        assert_eq!(rejected, ["not JSON"]);
        assert_eq!(make_due(client).await.unwrap(), 6);
        assert!(client.dead_letters(MAIL, GROUP).replay(self.handle("dead").id()).await.unwrap());

        let (ran, ticks) = (Seen::new(), Seen::new());
        let tick = {
            let (ran, ticks) = (ran.clone(), ticks.clone());
            move |Tick(name), _| {
                if name == "often" { &ticks } else { &ran }.add(name);
                async { Ok(()) }
            }
        };
        let worker = noting_mail(worker(client).lease(LEASE), &ran)
            .register(noting(&ran, |Summary(name)| name))
            .register(noting(&ran, |Payment(name)| name))
            .register(noting(&ran, |Click(name)| name))
            .register(tick);
        let running = Running::start(worker).await;
        for queue in ["payment", "click"] {
            client.resume(queue, GROUP).await.unwrap();
        }

        let unfinished = STATES.iter().filter(|(state, _)| !state.has_ended());
        let unfinished = unfinished.flat_map(|(_, names)| names.iter().copied());
        let mut finished: Vec<_> = unfinished.filter(|&name| name != "stopping").collect();
        finished.push("dead");
        let mut wanted = [&finished[..], &WITHOUT_HANDLES].concat();
        wanted.sort_unstable();
        ran.reaches(wanted.len()).await;
        ticks.reaches(2).await;
        for (queue, dead) in [(MAIL, 7), ("payment", 0), ("click", 0), ("summary", 0)] {
            counts_become(client, queue, GROUP, [0, 0, 0, dead]).await;
        }
        let state = async |name| self.handle(name).status().await.unwrap().state();
        eventually("it is cancelled", async || state("stopping").await == JobState::Cancelled)
            .await;
        running.stop().await;

        assert_eq!(ran.sorted(), wanted);
        let keyed =
            ["running with a key", "parked first", "parked second", "waiting behind its key"];
        let in_order = ran.in_order().into_iter().filter(|name| keyed.contains(&name.as_str()));
        assert_eq!(in_order.collect::<Vec<_>>(), keyed);
        for name in finished {
            assert_eq!(state(name).await, JobState::Done, "{name}");
        }
        assert!(!client.enqueue(mail("freed")).unique("held").await.unwrap().is_duplicate());
    }

    /// It has never had a worker, so it still has the jobs that the first group had finished.
    async fn second_group(&self) {
        let ran = Seen::new();
        drain(noting_mail(Worker::new(AUDIT).client(self.client.clone()), &ran)).await;
        let ran = ran.sorted();
        for name in ["done", "exhausted", "waiting low", "delayed", "foreign"] {
            assert_eq!(ran.iter().filter(|&each| each == name).count(), 1, "{name} in {ran:?}");
        }
        assert!(!ran.iter().any(|name| name.starts_with("cancelled")), "{ran:?}");
    }
}

fn noting_mail(worker: Worker, ran: &Seen<String>) -> Worker {
    worker
        .register(noting(ran, |job: Mail| job.name))
        .register(noting(ran, |Survey(name)| name))
        .register(async |Report(name), _| Ok(name.len()))
}

/// A handler that notes the job's name, once it has checked what was stored with the job.
fn noting<J: rillwork::Job<Output = ()>>(
    ran: &Seen<String>,
    name_of: fn(J) -> String,
) -> impl rillwork::Handler<J> {
    let ran = ran.clone();
    move |job, ctx| {
        let (ran, name) = (ran.clone(), name_of(job));
        async move {
            let is_intact = is_intact(&name, &ctx).await?;
            ran.add(if is_intact { name } else { format!("{name}: damaged") });
            Ok(())
        }
    }
}

async fn is_intact(name: &str, ctx: &Context) -> JobResult<bool> {
    Ok(match name {
        _ if ctx.group() == AUDIT => true,
        "running" | "running with a key" => {
            ctx.step("render", async { Ok(String::new()) }).await? == "rendered before"
        }
        "retrying" => ctx.attempt() == 2 && ctx.header("tenant") == Some("7"),
        "ended batch" | "open batch" | "unreported batch" => {
            ctx.batch_outcome().is_some_and(|batch| {
                batch.total() == 2 && matches!(batch.failed_jobs(), [(_, BatchFailure::Dead)])
            })
        }
        _ => ctx.attempt() == 1,
    })
}
