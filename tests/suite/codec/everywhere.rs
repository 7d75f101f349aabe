//! Every way by which a value reaches Redis goes through the codec.

use std::time::Duration;

use rillwork::{
    Client, Compression, Context, Job, JobError, JobHandle, JobResult, JobState, NewJob, Schedule,
};
use serde::{Deserialize, Serialize};
use testbed::Server;

use super::{NOTES, Note, builder, keys, note, note_taker};
use crate::{
    compose::fixtures::{HOUR, becomes, result},
    stored::dump,
    support::{GROUP, Running, Seen, drain, worker},
};

/// Each of these is the text of one note.
const PAYLOADS: [&str; 16] = [
    "batched",
    "bulk",
    "callback",
    "compensation",
    "debounced",
    "follow-up",
    "imported",
    "json",
    "lone",
    "moved",
    "packed",
    "replayed",
    "scheduled",
    "spawned",
    "staged",
    "staged-callback",
];
const OTHER_VALUES: [&str; 9] = [
    "child",
    "child-output",
    "json-signal",
    "large-step",
    "output",
    "progress",
    "signal",
    "step",
    "workflow",
];

fn secret(name: &str) -> String {
    format!("<secret-{name}>")
}

fn secret_note(name: &str) -> Note {
    Note(secret(name))
}

/// Too large for the journal, even when it is compressed.
fn large_step() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    secret("large-step") + &(0..8000).map(|_| random.alphanumeric()).collect::<String>()
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "flow", max_retries = 0)]
struct Flow(String);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "child", output = String)]
struct Child(String);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "leader", output = String)]
struct Leader;

/// It is resumed several times, so it reads back all that it has stored.
async fn flow(Flow(text): Flow, ctx: Context) -> JobResult {
    ctx.on_abort("undo", secret_note("compensation")).await?;
    ctx.spawn("spawn", secret_note("spawned")).await?;
    ctx.progress(secret("progress")).await?;
    let values: [String; 6] = [
        text,
        ctx.step("small", async { Ok(secret("step")) }).await?,
        ctx.step("large", async { Ok(large_step()) }).await?,
        ctx.call("call", Child(secret("child"))).await?,
        ctx.signal("first").await?,
        ctx.signal("second").await?,
    ];
    let mut wanted = ["workflow", "step", "", "child-output", "signal", "json-signal"].map(secret);
    wanted[2] = large_step();
    assert_eq!(values, wanted);
    ctx.signal::<()>("last").await?;
    Err(JobError::permanent("called off"))
}

async fn child(Child(text): Child, _: Context) -> JobResult<String> {
    assert_eq!(text, secret("child"));
    Ok(secret("child-output"))
}

async fn leader(_: Leader, ctx: Context) -> JobResult<String> {
    ctx.follow_up(secret_note("follow-up")).await?;
    ctx.follow_up_all([secret_note("staged")]).then(secret_note("staged-callback")).await?;
    Ok(secret("output"))
}

fn workflows(client: &Client) -> rillwork::Worker {
    worker(client).register(flow).register(child).register(leader)
}

/// Leaves every value at rest in Redis, and gives the workflow, which waits.
async fn store_everything(server: &Server, client: &Client) -> JobHandle {
    let quoted = |name| format!("{:?}", secret(name));
    let replayed = client.enqueue(secret_note("replayed")).await.unwrap();
    let reject = async |_: Note, _: Context| Err(JobError::permanent("not now"));
    drain(worker(client).register::<Note>(reject)).await;
    assert!(client.dead_letters(NOTES, GROUP).replay(replayed.id()).await.unwrap());

    client.enqueue(secret_note("lone")).await.unwrap();
    let json = NewJob::json(NOTES, NOTES, quoted("json")).unwrap();
    let mut packed = Vec::new();
    rmpv::encode::write_value(&mut packed, &secret("packed").into()).unwrap();
    let packed = NewJob::message_pack(NOTES, NOTES, packed).unwrap();
    client.enqueue_all([NewJob::new(secret_note("bulk")), json, packed]).await.unwrap();
    client.enqueue_all([secret_note("batched")]).then(secret_note("callback")).await.unwrap();
    for job in [note("overwritten"), secret_note("debounced")] {
        client.enqueue(job).unique("one").debounce(HOUR).await.unwrap();
    }
    client.set_schedule(Schedule::every("hourly", HOUR, secret_note("scheduled"))).await.unwrap();
    server.run(&["LPUSH", "legacy", &quoted("imported")]);
    assert_eq!(client.import_list("legacy", NOTES).step().await.unwrap().moved(), 1);
    client.enqueue_all([NewJob::json("former", NOTES, quoted("moved")).unwrap()]).await.unwrap();
    assert_eq!(client.move_queue("former", NOTES).await.unwrap().jobs(), 1);

    client.set_retention("child", HOUR).await.unwrap();
    let running = Running::start(workflows(client)).await;
    assert_eq!(result(&client.enqueue(Leader).await.unwrap()).await.unwrap(), secret("output"));
    let flow = client.enqueue(Flow(secret("workflow"))).await.unwrap();
    flow.signal("first", secret("signal")).await.unwrap();
    flow.signal_json("second", quoted("json-signal")).await.unwrap();
    testbed::eventually("the workflow waits for its last signal", async || {
        flow.status().await.unwrap().waiting_for().iter().any(|wait| wait.name() == "last")
    })
    .await;
    running.stop().await;
    drain(workflows(client)).await;
    flow
}

fn readable_in(server: &Server) -> Vec<&'static str> {
    let everything = dump::save(server);
    let names = PAYLOADS.into_iter().chain(OTHER_VALUES);
    names.filter(|name| everything.contains(&secret(name))).collect()
}

/// It shows that the next test looks in the right places.
#[tokio::test]
async fn with_no_codec_every_value_can_be_read_in_redis() {
    let server = Server::start();
    Box::pin(store_everything(&server, &builder(&server).connect().await.unwrap())).await;
    assert_eq!(readable_in(&server), [&PAYLOADS[..], &OTHER_VALUES].concat());
}

#[tokio::test]
async fn with_encryption_no_key_of_redis_has_a_value_and_every_job_gets_its_own() {
    let server = Server::start();
    let client = builder(&server).codec(Compression::new()).codec(keys(&[1]));
    let client = client.connect().await.unwrap();
    let flow = Box::pin(store_everything(&server, &client)).await;
    assert_eq!(readable_in(&server), [""; 0]);
    assert_eq!(flow.status().await.unwrap().progress().unwrap(), Some(secret("progress")));

    let (delayed, seen) = (client.delayed(NOTES), Seen::new());
    let debounced = delayed.list().await.unwrap().iter().next().unwrap().id();
    assert!(delayed.run_now(debounced).await.unwrap());
    client.schedules(NOTES).trigger("hourly").await.unwrap().unwrap();
    flow.signal("last", ()).await.unwrap();
    let _running = Running::start(workflows(&client)).await;
    let _taker = Running::start(note_taker(&client, &seen)).await;
    assert_eq!(becomes(&flow, JobState::Dead).await.error(), Some("called off"));
    seen.reaches(PAYLOADS.len()).await;

    let mut wanted = PAYLOADS.map(secret);
    wanted.sort();
    assert_eq!(seen.sorted(), wanted);
    assert_eq!(readable_in(&server), [""; 0]);
}

#[tokio::test]
async fn a_schedule_that_is_declared_again_under_a_new_key_keeps_its_next_tick_and_its_pause() {
    let (server, seen) = (Server::start(), Seen::new());
    let declare = async |numbers| {
        let client = super::with_keys(&server, numbers).await;
        let often = Schedule::every("often", Duration::from_millis(100), note("tick"));
        let taker = note_taker(&client, &seen).schedule(often);
        let running = Running::start(taker.schedule(Schedule::every("rare", HOUR, note("")))).await;
        (running, client.schedules(NOTES))
    };
    let (running, schedules) = declare(&[1]).await;
    seen.reaches(1).await;
    assert!(schedules.pause("often").await.unwrap());
    let next_tick = schedules.list().await.unwrap()[1].next_tick().unwrap();
    running.stop().await;

    let (_running, schedules) = declare(&[2, 1]).await;
    let all = schedules.list().await.unwrap();
    assert_eq!((all[0].is_paused(), all[1].next_tick()), (true, Some(next_tick)));
    assert_eq!(seen.in_order()[0], "tick");
}

#[tokio::test]
async fn the_testing_kit_uses_its_clients_codec() {
    use rillwork::testing::{Harness, Outcome};

    let harness = Harness::with_client(Client::builder().codec(keys(&[1])));
    let run = harness.run(leader, Leader).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Done(secret("output")));
    let first = harness.enqueued::<Note>().unwrap().remove(0);
    assert_eq!(first.job(), &secret_note("follow-up"));
    assert_eq!(first.encryption_key_id().as_deref(), Some("k1"));

    let run = harness.workflow(flow, Flow(secret("workflow"))).child(child);
    let run = run.signal("first", secret("signal")).signal("second", secret("json-signal"));
    let run = run.signal_after(HOUR, "last", ()).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Dead(rillwork::DeadReason::Permanent, "called off".into()));
}
