//! A batch's callback runs once, when all its jobs have ended.

use std::time::{Duration, SystemTime};

use rillwork::{
    BatchFailure, Cancellation, Client, Context, ErrorKind, Handler, Job, JobHandle, JobResult,
    JobState, NewJob, async_trait,
};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Fault, Server, eventually};

use super::fixtures::{
    Act, Actor, CHORES, Chore, Double, HOUR, assert_fails, keys_with, proxied, result, state,
};
use crate::support::{GROUP, Running, Seen, counts, drain, server_and_client, worker};

/// A callback. Its output is the batch's size, its count of failures, and their names.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "summary", output = Told)]
struct Summary;

type Told = (u64, u64, Vec<String>);

/// Notes the size of each batch.
#[derive(Clone)]
struct Summarist(Seen<u64>);

#[async_trait]
impl Handler<Summary> for Summarist {
    async fn handle(&self, _: Summary, ctx: Context) -> JobResult<Told> {
        let batch = ctx.batch_outcome().ok_or("this is no callback")?;
        self.0.add(batch.total());
        let failures = batch.failed_jobs().iter().map(|(id, why)| format!("{id} {why:?}"));
        let mut failures: Vec<_> = failures.collect();
        failures.sort();
        Ok((batch.total(), batch.failed(), failures))
    }
}

fn told<T>(total: u64, failures: &[(&JobHandle<T>, BatchFailure)]) -> Told {
    let mut names: Vec<_> =
        failures.iter().map(|(job, why)| format!("{} {why:?}", job.id())).collect();
    names.sort();
    (total, names.len() as u64, names)
}

/// Runs every kind, and gives the sizes of the batches whose callbacks ran.
async fn drain_all(client: &Client) -> Vec<u64> {
    let sizes = Seen::new();
    drain(Actor::new().worker(client).register(Summarist(sizes.clone()))).await;
    sizes.sorted()
}

fn chores(count: u32) -> impl Iterator<Item = Chore> {
    (0..count).map(|number| Chore(number, Act::Succeed))
}

#[tokio::test]
async fn the_callback_is_told_which_of_three_jobs_died() {
    let (server, client) = server_and_client().await;
    let acts = [Act::Succeed, Act::Reject, Act::FailOnce(Duration::ZERO)];
    let batch = client.enqueue_all(acts.map(|act| Double(4, act))).then(Summary).await.unwrap();

    assert_eq!(drain_all(&client).await, [3]);

    let wanted = told(3, &[(&batch.jobs()[1], BatchFailure::Dead)]);
    assert_eq!(result(batch.callback()).await.unwrap(), wanted);
    assert_eq!(result(&batch.jobs()[2]).await.unwrap(), 8);
    assert_eq!(keys_with(&server, ":batch:"), [""; 0]);
}

#[tokio::test]
async fn the_callback_is_blocked_until_the_last_job_ends_however_it_does() {
    let (_server, client) = server_and_client().await;
    let job = |act| NewJob::new(Chore(0, act));
    let jobs = [
        job(Act::Succeed),
        job(Act::Succeed).expires_at(SystemTime::now() + Duration::from_millis(100)),
        job(Act::Succeed).delay(HOUR),
        job(Act::FailOnce(HOUR)),
        job(Act::Succeed).delay(HOUR),
    ];
    let batch = client.enqueue_all(jobs).then(Summary).await.unwrap();
    let [_, expired, delayed, retrying, removed] = batch.jobs() else { panic!("{batch:?}") };
    let progress = async || batch.callback().status().await.unwrap().batch_progress();
    assert_eq!(
        (state(batch.callback()).await, progress().await),
        (JobState::Blocked, Some((0, 5)))
    );
    tokio::time::sleep(Duration::from_millis(200)).await;

    assert_eq!(drain_all(&client).await, [0; 0]);
    assert_eq!(progress().await, Some((2, 5)));
    // No worker is running, so these calls have to tell the batch themselves.
    assert!(client.delayed(CHORES).cancel(removed.id()).await.unwrap());
    assert_eq!(progress().await, Some((3, 5)));
    for job in [delayed, delayed, retrying] {
        job.cancel().await.unwrap();
    }

    assert_eq!(state(batch.callback()).await, JobState::Waiting);
    assert_eq!(drain_all(&client).await, [5]);
    let [a, b, c] = [delayed, retrying, removed].map(|job| (job, BatchFailure::Cancelled));
    let wanted = told(5, &[(expired, BatchFailure::Expired), a, b, c]);
    assert_eq!(result(batch.callback()).await.unwrap(), wanted);
}

#[tokio::test]
async fn a_cancellation_whose_reply_is_lost_still_tells_the_batch() {
    let server = Server::start();
    let (proxy, client) = proxied(&server).await;
    let batch = client.enqueue_all(chores(2)).then(Summary).await.unwrap();
    batch.jobs()[0].cancel().await.unwrap();
    let id = batch.jobs()[1].id().to_string();
    let lost = proxy.fail_on(Fault::DropReply, move |request| request.contains(&id));

    assert_eq!(batch.jobs()[1].cancel().await.unwrap(), Cancellation::Cancelled);

    assert!(lost.fired());
    assert_eq!(state(batch.callback()).await, JobState::Waiting);
}

#[tokio::test]
async fn a_batch_is_stored_once_whichever_reply_is_lost() {
    let server = Server::start();
    let (proxy, client) = proxied(&server).await;
    // This loads the scripts.
    client.enqueue_all(chores(1)).then(Summary).await.unwrap();
    for (size, word) in [(2, "open"), (3, "{chore}"), (4, "seal"), (0, "seal")] {
        let lost = proxy.fail_on(Fault::DropReply, move |request| request.contains(word));
        client.enqueue_all(chores(size)).then(Summary).await.unwrap();
        assert!(lost.fired(), "{word}");
    }

    assert_eq!(counts(&client, CHORES, GROUP).await, [10, 0, 0, 0]);
    assert_eq!(drain_all(&client).await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn an_empty_batch_calls_back_at_once() {
    let (_server, client) = server_and_client().await;
    let batch = client.enqueue_all(chores(0)).then(Summary).await.unwrap();
    assert_eq!(state(batch.callback()).await, JobState::Waiting);
    assert_eq!(drain_all(&client).await, [0]);
}

#[tokio::test]
async fn a_cancelled_callback_never_runs_and_its_jobs_do() {
    let (server, client) = server_and_client().await;
    let batch = client.enqueue_all(chores(3)).then(Summary).await.unwrap();

    assert_eq!(batch.callback().cancel().await.unwrap(), Cancellation::Cancelled);

    assert_eq!(drain_all(&client).await, [0; 0]);
    assert_fails(result(batch.callback()).await, ErrorKind::JobCancelled, "cancelled");
    assert_eq!(state(&batch.jobs()[2]).await, JobState::Done);
    assert_eq!(keys_with(&server, ":batch:"), [""; 0]);
}

#[tokio::test]
async fn neither_another_group_nor_a_replay_counts_a_job_again() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(CHORES, group).await.unwrap();
    }
    let jobs = [Chore(0, Act::Reject), Chore(1, Act::FailOnce(HOUR))];
    let batch = client.enqueue_all(jobs).then(Summary).await.unwrap();
    let progress = async || batch.callback().status().await.unwrap().batch_progress();
    let replay = async || client.dead_letters(CHORES, GROUP).replay_all().await.unwrap();

    drain(rillwork::Worker::new("audit").client(client.clone()).register::<Chore>(Actor::new()))
        .await;
    assert_eq!(progress().await, Some((0, 2)));
    drain_all(&client).await;
    assert_eq!(replay().await, 1);
    drain_all(&client).await;
    assert_eq!(progress().await, Some((1, 2)));

    assert!(client.retries(CHORES, GROUP).run_now(batch.jobs()[1].id()).await.unwrap());
    assert_eq!(drain_all(&client).await, [2]);
    assert_eq!(replay().await, 1);
    assert_eq!(drain_all(&client).await, [0; 0]);
}

#[tokio::test]
async fn a_batch_that_cannot_be_stored_whole_has_no_callback_and_leaves_nothing_for_good() {
    let (server, client) = server_and_client().await;
    let jobs =
        [NewJob::new(Chore(0, Act::Reject)), NewJob::new(Chore(1, Act::Succeed)).unique("a")];

    let error = client.enqueue_all(jobs).then(Summary).await.unwrap_err();

    assert_eq!((error.failed_at(), error.stored().len()), (1, 1));
    assert!(error.to_string().contains("cannot have unique jobs"), "{error}");
    assert_eq!(drain_all(&client).await, [0; 0]);
    let left = keys_with(&server, ":batch:");
    assert!(!left.is_empty() && left.iter().all(|key| server.query::<i64>(&["PTTL", key]) > 0));
}

#[tokio::test]
async fn a_callback_that_gets_no_answer_is_not_listed_among_the_jobs() {
    let server = Server::start();
    let proxy = testbed::Proxy::start(server.port());
    let client = Client::builder().url(proxy.url()).timeout(Duration::from_secs(2));
    let client = client.connect().await.unwrap();
    let _held = proxy.fail_on(Fault::Hold, |request| request.args().contains(&&b"seal"[..]));

    let error = client.enqueue_all([Chore(0, Act::Succeed)]).then(Summary).await.unwrap_err();

    assert_eq!((error.failed_at(), error.stored().len(), error.maybe_stored()), (1, 1, &[][..]));
    assert!(error.cause().maybe_stored(), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_failures_are_all_named_though_jobs_end_while_the_batch_is_stored() {
    let (_server, client) = server_and_client().await;
    let sizes = Seen::new();
    let everything = Actor::new().worker(&client).register(Summarist(sizes.clone()));
    let running = Running::start(everything).await;

    let jobs = (0..3500).map(|number| Chore(number, Act::Reject));
    let batch = client.enqueue_all(jobs).then(Summary).await.unwrap();

    let dead: Vec<_> = batch.jobs().iter().map(|job| (job, BatchFailure::Dead)).collect();
    assert!(result(batch.callback()).await.unwrap() == told(3500, &dead));
    running.stop().await;
    assert_eq!(sizes.in_order(), [3500]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn batches_span_queues_shards_and_cluster_nodes() {
    let cluster = Cluster::start();
    let client = Client::connect(cluster.url()).await.unwrap();
    client.create_group(CHORES, GROUP).await.unwrap();
    client.raise_shards(CHORES, 3).await.unwrap();
    let (actor, sizes) = (Actor::new(), Seen::new());
    let start = || Running::start(actor.worker(&client));
    let workers = [start().await, start().await];

    let mut batches = Vec::new();
    for size in 20..30 {
        let jobs = chores(size - 1).map(NewJob::new).chain([NewJob::new(Double(0, Act::Reject))]);
        batches.push(client.enqueue_all(jobs).then(Summary).await.unwrap());
    }
    let summaries = async || counts(&client, "summary", GROUP).await[0];
    eventually("every callback is enqueued", async || summaries().await == 10).await;
    for worker in workers {
        worker.stop().await;
    }
    drain(worker(&client).register(Summarist(sizes.clone()))).await;

    assert_eq!(sizes.sorted(), (20..30).collect::<Vec<_>>());
    assert!(batches.iter().flat_map(rillwork::Batch::jobs).any(|job| job.shard() > 0));
    for (size, batch) in (20..).zip(batches) {
        let wanted = told(size, &[(batch.jobs().last().unwrap(), BatchFailure::Dead)]);
        assert_eq!(result(batch.callback()).await.unwrap(), wanted);
    }
}

#[tokio::test]
async fn a_full_server_stores_no_part_of_a_batch() {
    let (server, client) = server_and_client().await;
    let batch = || client.enqueue_all([Chore(1, Act::Succeed)]).then(Summary);
    batch().await.unwrap();
    let before = keys_with(&server, ":batch:");
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(batch().await.unwrap_err().cause().kind(), ErrorKind::OutOfMemory);
    assert_eq!(keys_with(&server, ":batch:"), before);
}
