//! No script takes more than a few large jobs into Lua, since the server does nothing else meanwhile.

use std::time::{Duration, UNIX_EPOCH};

use rillwork::{Client, Context, Job, JobError, JobResult, Limits, NewJob, Priority, Schedule};
use serde::{Deserialize, Serialize};
use testbed::{Proxy, Server, eventually};

use crate::support::{GROUP, Seen, Task, counts, drain, worker};

const QUEUE: &str = "large";
const MIB: usize = 1 << 20;
const JOBS: u32 = 40;
/// The budget, and the one read by which a script can pass it.
const MOST_LOADED: usize = 12 * MIB;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "large", backoff = "1ms")]
struct Large(#[serde(with = "serde_bytes")] Vec<u8>);

fn large() -> Large {
    Large(vec![7; MIB - 16])
}

struct Scales {
    server: Server,
    client: Client,
    _proxy: Proxy,
}

impl Scales {
    async fn new() -> Self {
        let server = Server::start();
        let proxy = Proxy::start(server.port());
        let builder = Client::builder().url(proxy.url()).timeout(testbed::DEADLINE);
        let client = builder.connect().await.unwrap();
        proxy.prefix_scripts(Some(include_str!("weigh.lua").to_owned()));
        Self { server, client, _proxy: proxy }
    }

    /// The most that one script has loaded since this was last asked.
    fn heaviest(&self) -> usize {
        self.server.query::<Option<usize>>(&["GETDEL", "heaviest"]).unwrap_or_default()
    }

    #[track_caller]
    fn assert_bounded(&self) {
        let loaded = self.heaviest();
        assert!((MIB / 2..=MOST_LOADED).contains(&loaded), "a script loaded {loaded} bytes");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn admitting_parking_promoting_and_rewinding_are_bounded_in_bytes() {
    let scales = Scales::new().await;
    let client = &scales.client;
    client.set_retention(QUEUE, HOUR).await.unwrap();
    let job = |n: u32| match n % 3 {
        0 => NewJob::new(large()).delay(Duration::from_millis(1)),
        1 => NewJob::new(large()).key("same"),
        _ => NewJob::new(large()).priority(Priority::High),
    };
    client.enqueue_all((0..2 * JOBS).map(job)).await.unwrap();
    let doomed = async |_: Large, ctx: Context| -> JobResult {
        Err(if ctx.attempt() == 1 { "once".into() } else { JobError::permanent("doomed") })
    };
    let limits = Limits::new().per_key_concurrency(1);
    drain(worker(client).concurrency(320).limits(QUEUE, limits).register(doomed)).await;
    scales.assert_bounded();

    let letters = client.dead_letters(QUEUE, GROUP);
    assert_eq!(letters.replay_all().await.unwrap(), u64::from(2 * JOBS));
    scales.assert_bounded();
    client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap();
    scales.assert_bounded();
    assert_eq!(counts(client, QUEUE, GROUP).await, [u64::from(2 * JOBS), 0, 0, 0]);
    scales.assert_bounded();
    client.delete_group(QUEUE, GROUP).await.unwrap();
    scales.assert_bounded();
}

#[tokio::test]
async fn waiting_for_a_result_loads_the_job_only_once() {
    let scales = Scales::new().await;
    scales.client.create_group(QUEUE, GROUP).await.unwrap();
    for delay in [None, Some(HOUR)] {
        let call = scales.client.enqueue(large()).track();
        let job = if let Some(delay) = delay { call.delay(delay) } else { call }.await.unwrap();
        scales.heaviest();
        let first_look = eventually("the job is looked at", async || scales.heaviest() > 0);
        tokio::join!(job.result().timeout(Duration::from_millis(2500)), first_look).0.unwrap_err();
        assert_eq!(scales.heaviest(), 0);
    }
}

#[tokio::test]
async fn small_jobs_that_release_or_replace_large_ones_are_bounded_in_bytes() {
    let scales = Scales::new().await;
    let client = &scales.client;
    let debounced = |n: u32, job| NewJob::new(job).unique(n.to_string()).debounce(HOUR);
    for n in 0..JOBS {
        client.enqueue_all([Task(n)]).then(large()).await.unwrap();
        client.enqueue_all([debounced(n, large())]).await.unwrap();
    }
    client.enqueue_all((0..JOBS).map(|n| debounced(n, Large(Vec::new())))).await.unwrap();
    drain(worker(client).concurrency(100).register(Seen::new())).await;
    scales.assert_bounded();
    assert_eq!(counts(client, QUEUE, GROUP).await, [JOBS.into(), 0, JOBS.into(), 0]);
}

#[tokio::test]
async fn listing_schedules_is_bounded_in_bytes() {
    let scales = Scales::new().await;
    for number in 0..JOBS {
        let schedule = Schedule::every(format!("number-{number}"), HOUR, large());
        scales.client.set_schedule(schedule).await.unwrap();
    }
    let listed = scales.client.schedules(QUEUE).list().await.unwrap();
    assert_eq!(listed.len(), JOBS as usize);
    scales.assert_bounded();
}
