//! Each test tells its spans from the others' by its jobs' ids.

use std::{sync::LazyLock, time::Duration};

use opentelemetry::trace::{SpanId, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use rillwork::{Client, Context, JobError, JobId, JobResult};
use testbed::Server;
use tracing::{Instrument, Level, Span, Subscriber, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts_become, drain, server_and_client, worker,
};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

static EXPORTER: LazyLock<InMemorySpanExporter> = LazyLock::new(|| {
    let exporter = InMemorySpanExporter::default();
    let subscriber = subscriber(&exporter, Targets::new().with_default(Level::INFO));
    tracing::subscriber::set_global_default(subscriber).unwrap();
    exporter
});

fn subscriber(exporter: &InMemorySpanExporter, filter: Targets) -> impl Subscriber + use<> {
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tests"));
    tracing_subscriber::registry().with(layer).with(filter)
}

async fn traced() -> (Server, Client) {
    LazyLock::force(&EXPORTER);
    server_and_client().await
}

/// The job's id comes from `entry`, which must therefore differ from those of the other tests.
fn xadd(server: &Server, entry: &str, fields: &[&str]) {
    server.run(&[&["XADD", "rill:{task}:stream", entry], fields].concat());
}

fn attribute(span: &SpanData, key: &str) -> String {
    let found = span.attributes.iter().find(|pair| pair.key.as_str() == key);
    found.map(|pair| pair.value.to_string()).unwrap_or_default()
}

/// The job's spans for `create` or `process`, oldest first.
fn spans(id: JobId, operation: &str) -> Vec<SpanData> {
    let mut spans = EXPORTER.get_finished_spans().unwrap();
    spans.retain(|span| {
        attribute(span, "messaging.message.id") == id.to_string()
            && attribute(span, "messaging.operation.type") == operation
    });
    spans.sort_by_key(|span| span.start_time);
    spans
}

#[track_caller]
fn only(id: JobId, operation: &str) -> SpanData {
    let [span] = spans(id, operation).try_into().expect("there is one such span");
    span
}

/// The ids of the trace and of the span.
fn identity(span: &SpanData) -> [String; 2] {
    [span.span_context.trace_id().to_string(), span.span_context.span_id().to_string()]
}

fn identity_of(span: &Span) -> [String; 2] {
    let context = span.context().span().span_context().clone();
    [context.trace_id().to_string(), context.span_id().to_string()]
}

fn parent(span: &SpanData) -> [String; 2] {
    [span.span_context.trace_id().to_string(), span.parent_span_id.to_string()]
}

/// Drains the queue, and gives the ids of the jobs by their numbers.
async fn run_all(client: &Client) -> Vec<JobId> {
    let seen = Seen::new();
    let jobs = seen.clone();
    drain(worker(client).register(move |Task(number), ctx: Context| {
        jobs.add((number, ctx.id()));
        async { Ok(()) }
    }))
    .await;
    seen.sorted().into_iter().map(|(_, id)| id).collect()
}

#[tokio::test]
async fn a_trace_leads_from_the_caller_into_the_handler_by_the_messaging_conventions() {
    let (_server, client) = traced().await;
    let request = info_span!("request");
    let enqueue = async { client.enqueue(Task(1)).await.unwrap() };
    let handle = enqueue.instrument(request.clone()).await;
    let seen = Seen::new();
    let current = seen.clone();
    drain(worker(&client).register(move |_: Task, _: Context| {
        let current = current.clone();
        async move {
            current.add(identity_of(&Span::current()));
            tokio::task::yield_now().await;
            current.add(identity_of(&Span::current()));
            Ok(())
        }
    }))
    .await;

    let (create, process) = (only(handle.id(), "create"), only(handle.id(), "process"));
    assert_eq!((parent(&create), parent(&process)), (identity_of(&request), identity(&create)));
    assert_eq!(seen.in_order(), [identity(&process), identity(&process)]);
    assert_eq!(process.links[0].span_context.span_id(), create.span_context.span_id());
    for (span, operation, kind) in
        [(&create, "create", SpanKind::Producer), (&process, "process", SpanKind::Consumer)]
    {
        assert_eq!((&*span.name, &span.span_kind), (&*format!("{operation} {QUEUE}"), &kind));
        let names = ["messaging.system", "messaging.operation.name", "messaging.destination.name"];
        assert_eq!(names.map(|name| attribute(span, name)), ["rillwork", operation, QUEUE]);
        assert_eq!(span.status, Status::Unset);
    }
    let names = ["id", "kind", "queue", "attempt", "handle", "messaging.consumer.group.name"];
    let wanted = [&handle.id().to_string(), "task", QUEUE, "1", &handle.to_string(), GROUP];
    assert_eq!(names.map(|name| attribute(&process, name)), wanted);
}

#[tokio::test]
async fn every_attempt_after_a_delay_a_retry_or_a_replay_is_a_child_of_the_enqueue() {
    let (_server, client) = traced().await;
    let id = client.enqueue(Task(1)).delay(Duration::from_millis(30)).await.unwrap().id();
    let failing = async |_: Task, ctx: Context| -> JobResult {
        match ctx.attempt() {
            1 => Err(JobError::retry_after(Duration::from_millis(30), "too early")),
            2 => panic!("broken"),
            _ => {
                tokio::task::yield_now().await;
                Err("for good".into())
            }
        }
    };
    let running = Running::start(worker(&client).register(failing)).await;
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
    running.stop().await;
    client.dead_letters(QUEUE, GROUP).replay(id).await.unwrap();
    run_all(&client).await;

    let (create, attempts) = (only(id, "create"), spans(id, "process"));
    assert!(attempts.iter().all(|span| parent(span) == identity(&create)));
    let found = attempts.iter().map(|span| {
        (attribute(span, "attempt"), attribute(span, "error.type"), span.status.clone())
    });
    let wanted = [
        ("1", "failed", Status::error("too early")),
        ("2", "failed", Status::error("the handler panicked: broken")),
        ("3", "failed", Status::error("for good")),
        ("1", "", Status::Unset),
    ];
    assert_eq!(
        found.collect::<Vec<_>>(),
        wanted.map(|(attempt, error, status)| (attempt.to_owned(), error.to_owned(), status))
    );
}

#[tokio::test]
async fn a_job_that_a_handler_enqueues_or_follows_up_with_is_a_child_of_its_attempt() {
    let (_server, client) = traced().await;
    let first = client.enqueue(Task(0)).await.unwrap().id();
    let seen = Seen::new();
    let later = seen.clone();
    drain(worker(&client).register(move |Task(number), ctx: Context| {
        let later = later.clone();
        async move {
            if number == 0 {
                later.add(ctx.follow_up(Task(1)).await?);
                later.add(ctx.client().enqueue(Task(2)).await?.id());
            }
            Ok(())
        }
    }))
    .await;

    assert_eq!(seen.len(), 2);
    for id in seen.in_order() {
        assert_eq!(parent(&only(id, "create")), identity(&only(first, "process")));
        assert_eq!(parent(&only(id, "process")), identity(&only(id, "create")));
    }
}

#[tokio::test]
async fn each_job_of_a_bulk_enqueue_is_a_child_of_the_caller() {
    let (_server, client) = traced().await;
    let request = info_span!("request");
    let enqueue = async { client.enqueue_all((0..600).map(Task)).await.unwrap() };
    let handles = enqueue.instrument(request.clone()).await;
    for handle in [&handles[0], &handles[599]] {
        assert_eq!(parent(&only(handle.id(), "create")), identity_of(&request));
    }
}

#[tokio::test]
async fn a_traceparent_from_another_program_is_the_parent_unless_it_is_invalid() {
    let (server, client) = traced().await;
    let valid = format!("00-{TRACE}-{PARENT}-01");
    let given = [
        valid.clone(),
        format!(" {} ", valid.to_uppercase()),
        format!("00-{TRACE}-{PARENT}-00"),
        String::new(),
        format!("00-{TRACE}-{PARENT}"),
        format!("ff-{TRACE}-{PARENT}-01"),
        format!("00-{}-{PARENT}-01", "0".repeat(32)),
        format!("00-{}-{PARENT}-01", "é".repeat(16)),
    ];
    for (number, header) in given.iter().enumerate() {
        let fields = ["payload", &number.to_string(), "traceparent", header, "tracestate", "a=1"];
        xadd(&server, &format!("2-{number}"), &fields);
    }
    let ids = run_all(&client).await;

    assert_eq!(ids.len(), given.len());
    for span in ids[..2].iter().map(|&id| only(id, "process")) {
        assert_eq!(parent(&span), [TRACE, PARENT]);
        assert_eq!(span.span_context.trace_state().header(), "a=1");
    }
    assert!(spans(ids[2], "process").is_empty(), "its trace is not sampled");
    for &id in &ids[3..] {
        assert_eq!(only(id, "process").parent_span_id, SpanId::INVALID);
    }
}

#[tokio::test]
async fn a_traceparent_header_on_the_call_is_the_parent_of_the_enqueue() {
    let (_server, client) = traced().await;
    let enqueue = client.enqueue(Task(1)).header("traceparent", format!("00-{TRACE}-{PARENT}-01"));
    let id = enqueue.header("tracestate", "a=1").await.unwrap().id();
    run_all(&client).await;
    let (create, process) = (only(id, "create"), only(id, "process"));
    assert_eq!(parent(&create), [TRACE, PARENT]);
    assert_eq!(parent(&process), identity(&create));
    assert_eq!(process.span_context.trace_state().header(), "a=1");
}

#[tokio::test]
async fn a_producer_that_filters_out_the_enqueue_span_passes_on_its_own() {
    let (_server, client) = traced().await;
    let own_only = Targets::new().with_target(module_path!(), Level::INFO);
    let (caller, enqueue) = tracing::subscriber::with_default(
        subscriber(&InMemorySpanExporter::default(), own_only),
        || {
            let request = info_span!("request");
            (identity_of(&request), request.in_scope(|| client.enqueue(Task(1)).into_future()))
        },
    );
    let id = enqueue.await.unwrap().id();
    run_all(&client).await;
    assert_eq!(parent(&only(id, "process")), caller);
}

#[tokio::test]
async fn a_payload_that_does_not_fit_is_an_error_of_its_own_type() {
    let (server, client) = traced().await;
    xadd(&server, "1-0", &["payload", "[]"]);
    run_all(&client).await;
    let id = client.dead_letters(QUEUE, GROUP).list().await.unwrap()[0].id();
    assert_eq!(attribute(&only(id, "process"), "error.type"), "undecodable");
}

#[tokio::test]
async fn a_workflow_s_stretches_children_and_compensation_are_one_trace() {
    let (_server, client) = traced().await;
    let parent_job = client.enqueue(Task(0)).await.unwrap().id();
    let seen = Seen::new();
    let offspring = seen.clone();
    drain(worker(&client).register(move |Task(number), ctx: Context| {
        let offspring = offspring.clone();
        async move {
            if number > 0 {
                offspring.add((number, ctx.id()));
                return Ok(());
            }
            ctx.on_abort("undo", Task(3)).await?;
            ctx.call_all("parts", [Task(1), Task(2)]).await?;
            Err(JobError::permanent("no stock"))
        }
    }))
    .await;

    let (create, stretches) = (only(parent_job, "create"), spans(parent_job, "process"));
    assert_eq!(stretches.iter().map(parent).collect::<Vec<_>>(), vec![identity(&create); 2]);
    assert_eq!((&stretches[0].status, seen.sorted().len()), (&Status::Unset, 3));
    for (_, id) in seen.sorted() {
        assert_eq!(parent(&only(id, "create")), identity(&stretches[0]));
        assert_eq!(parent(&only(id, "process")), identity(&only(id, "create")));
    }
}
