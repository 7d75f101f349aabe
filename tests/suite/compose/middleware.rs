//! Code around handlers and around enqueues, and the headers that pass between them.

use std::error::Error as StdError;

use rillwork::{
    Client, Context, EnqueueMiddleware, Error, ErrorKind, JobError, JobId, JobResult, JobState,
    Middleware, Next, Outgoing, async_trait,
};
use testbed::Server;

use super::fixtures::{Act, Actor, Chore, Double, SOON, assert_fails, becomes, result, state};
use crate::support::{GROUP, QUEUE, Seen, Task, counts, drain, server_and_client, worker};

/// Notes each call under its name. Around an enqueue it adds that name to the header `via`, and
/// refuses a job whose header `refuse` has it.
struct Tracer(&'static str, Seen<String>);

#[async_trait]
impl Middleware for Tracer {
    async fn around(&self, ctx: Context, next: Next) -> JobResult {
        self.1.add(format!("{} before attempt {}", self.0, ctx.attempt()));
        let outcome = next.run().await;
        self.1.add(format!("{} after {:?}", self.0, outcome.as_ref().map_err(ToString::to_string)));
        outcome
    }
}

impl EnqueueMiddleware for Tracer {
    fn before(&self, job: &mut Outgoing) -> Result<(), Box<dyn StdError + Send + Sync>> {
        if job.header("refuse") == Some(self.0) {
            return Err("over quota".into());
        }
        job.set_header("via", format!("{}/{}", job.header("via").unwrap_or_default(), self.0));
        self.1.add(format!("{} before {}", self.0, job.kind()));
        Ok(())
    }

    fn after(&self, job: &Outgoing, outcome: Result<JobId, &Error>) {
        let outcome = outcome.map(|id| if id == job.id() { "new" } else { "duplicate" });
        self.1.add(format!("{} after {:?}", self.0, outcome.map_err(Error::kind)));
    }
}

async fn traced_client(server: &Server) -> (Client, Seen<String>) {
    let calls = Seen::new();
    let builder = Client::builder().url(server.url()).middleware(Tracer("outer", calls.clone()));
    (builder.middleware(Tracer("inner", calls.clone())).connect().await.unwrap(), calls)
}

/// Notes each attempt's kind and headers.
fn header_reader(seen: &Seen<String>) -> impl Middleware {
    let seen = seen.clone();
    move |ctx: Context, next: Next| {
        seen.add(format!("{} {:?}", ctx.kind(), ctx.headers().collect::<Vec<_>>()));
        next.run()
    }
}

#[tokio::test]
async fn middleware_nests_around_every_attempt_and_the_output_passes_it() {
    let (_server, client) = server_and_client().await;
    let (job, calls) = (client.enqueue(Double(4, Act::FailOnce(SOON))).await.unwrap(), Seen::new());
    let traced = Actor::new().worker(&client).middleware(Tracer("outer", calls.clone()));

    drain(traced.middleware(Tracer("inner", calls.clone()))).await;

    let attempt = |number, outcome| {
        let before = ["outer", "inner"].map(|name| format!("{name} before attempt {number}"));
        [before, ["inner", "outer"].map(|name| format!("{name} after {outcome}"))].concat()
    };
    assert_eq!(calls.in_order(), [attempt(1, "Err(\"busy\")"), attempt(2, "Ok(())")].concat());
    assert_eq!(result(&job).await.unwrap(), 8);
}

#[tokio::test]
async fn what_middleware_returns_is_the_outcome() {
    let (_server, client) = server_and_client().await;
    let job = |number, act, order| {
        client.enqueue(Chore(number, act)).header("order", order).max_retries(0).timeout(10 * SOON)
    };
    let forgiven = job(0, Act::Reject, "forgive").await.unwrap();
    let mut dead = Vec::new();
    for (order, words) in [("refuse", "not allowed"), ("panic", "no tenant"), ("hang", "500ms")] {
        dead.push((job(1, Act::Succeed, order).await.unwrap(), words));
    }
    let obey = async |ctx: Context, next: Next| match ctx.header("order") {
        Some("forgive") => next.run().await.or(Ok(())),
        Some("refuse") => Err(JobError::permanent("not allowed")),
        Some("hang") => std::future::pending().await,
        _ => panic!("no tenant"),
    };

    let actor = Actor::new();
    drain(actor.worker(&client).middleware(obey)).await;

    assert_eq!((actor.starts.in_order(), state(&forgiven).await), (vec![0], JobState::Done));
    for (job, words) in dead {
        let status = job.status().await.unwrap();
        assert!(status.error().is_some_and(|error| error.contains(words)), "{status:?}");
    }
}

#[tokio::test]
async fn enqueue_middleware_nests_and_is_told_each_outcome() {
    let server = Server::start();
    let (client, calls) = traced_client(&server).await;

    for _ in 0..2 {
        client.enqueue(Task(1)).unique("report").await.unwrap();
    }
    client.enqueue(Task(2)).key("").await.unwrap_err();
    let refused = client.enqueue(Task(3)).header("refuse", "inner").await;

    assert_fails(refused, ErrorKind::Refused, "over quota");
    let call = |outcome| {
        let before = ["outer", "inner"].map(|name| format!("{name} before task"));
        [before, ["inner", "outer"].map(|name| format!("{name} after {outcome}"))].concat()
    };
    let mut wanted = ["Ok(\"new\")", "Ok(\"duplicate\")", "Err(InvalidInput)"].map(call).concat();
    wanted.extend(["outer before task", "outer after Err(Refused)"].map(String::from));
    assert_eq!(calls.in_order(), wanted);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn enqueue_middleware_sees_bulk_jobs_batches_callbacks_and_follow_ups() {
    let server = Server::start();
    let ((client, calls), seen) = (traced_client(&server).await, Seen::new());
    client.enqueue_all([Chore(1, Act::Succeed)]).await.unwrap();
    client.enqueue_all([Chore(2, Act::Succeed)]).then(Task(3)).await.unwrap();
    let stage = async |_: Task, ctx: Context| {
        ctx.follow_up(Double(4, Act::Succeed)).await?;
        Ok(())
    };

    drain(Actor::new().worker(&client).register(stage).middleware(header_reader(&seen))).await;

    let kinds = ["chore", "chore", "double", "task"];
    assert_eq!(seen.sorted(), kinds.map(|kind| format!("{kind} [(\"via\", \"/outer/inner\")]")));
    let stored = calls.in_order().into_iter().filter(|call| call == "outer after Ok(\"new\")");
    assert_eq!(stored.count(), 4);
}

#[tokio::test]
async fn headers_stay_as_given_through_delay_retry_and_replay() {
    let (_server, client) = server_and_client().await;
    let headers = [("empty", ""), ("trace/id", "a=b\r\n\0 é🙂")];
    let job = client.enqueue(Task(1)).header("empty", "replaced").max_retries(1).delay(SOON);
    let job =
        headers.iter().fold(job, |job, &(name, value)| job.header(name, value)).await.unwrap();
    becomes(&job, JobState::Waiting).await;
    let (seen, fail) = (Seen::new(), async |_: Task, _: Context| Err("down".into()));

    drain(worker(&client).register(fail).middleware(header_reader(&seen))).await;
    assert!(client.dead_letters(QUEUE, GROUP).replay(job.id()).await.unwrap());
    drain(worker(&client).register(fail).middleware(header_reader(&seen))).await;

    assert_eq!(seen.in_order(), vec![format!("task {headers:?}"); 4]);
}

#[tokio::test]
async fn a_bad_header_is_refused_and_nothing_is_stored() {
    let (server, client) = server_and_client().await;
    for name in ["", "a=b", "a b", &"n".repeat(129)] {
        let outcome = client.enqueue(Task(1)).header(name, "value").await;
        assert_fails(outcome, ErrorKind::InvalidInput, "header name");
    }
    let outcome = client.enqueue(Task(1)).header("large", "x".repeat(16 * 1024)).await;
    assert_fails(outcome, ErrorKind::InvalidInput, "the limit is 16384");
    assert_eq!(server.keys(), [""; 0]);
}
