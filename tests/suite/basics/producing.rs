//! `enqueue` and `enqueue_all`.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::future::try_join_all;
use rillwork::{Client, ErrorKind, Job, JobHandle, NewJob};
use serde::{Deserialize, Serialize};
use testbed::Server;

use super::fixtures::{
    HOUR, STREAM, assert_says, enqueue_tasks, instant, length, list, noting, only_letter,
};
use crate::support::{GROUP, QUEUE, Seen, Task, counts, drain, server_and_client, worker};

#[derive(Serialize, Deserialize, Job)]
struct Note(String);

#[tokio::test]
async fn one_job_is_one_entry_in_its_kinds_stream() {
    type Entry = (String, (String, Vec<u8>));
    let (server, client) = server_and_client().await;
    let handle = tokio::spawn(client.enqueue(Task(7)).into_future()).await.unwrap().unwrap();

    let entries: Vec<(Entry,)> = server.query(&["XRANGE", STREAM, "-", "+"]);
    let [((entry_id, (field, value)),)] = entries.try_into().unwrap();
    assert_eq!((Some(entry_id), handle.queue(), &*field), (handle.entry_id(), QUEUE, "job"));
    let id = u128::from_str_radix(&handle.id().to_string().replace('-', ""), 16).unwrap();
    assert_eq!(value, [&[0xc1, 1, 0, 0][..], &id.to_be_bytes(), &[0; 8], &[7]].concat());
    assert_eq!(server.calls("xadd"), 1);
}

#[tokio::test]
async fn concurrent_calls_share_a_batch() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    server.reset_stats();

    let calls = (1..=1000).map(|number| client.enqueue(Task(number)).into_future());
    let handles = try_join_all(calls).await.unwrap();

    assert!(server.calls("evalsha") <= 50, "{:?}", server.command_calls());
    assert_eq!(handles.iter().map(JobHandle::id).collect::<BTreeSet<_>>().len(), 1000);
    assert_eq!(length(&server, STREAM), 1001);
}

#[tokio::test]
async fn enqueue_all_keeps_the_order_and_gives_each_job_its_handle() {
    let (_server, client) = server_and_client().await;
    assert!(enqueue_tasks(&client, 0..0).await.is_empty());
    let ids = enqueue_tasks(&client, 0..3000).await;

    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, ctx| (task.0, ctx.id()));
    drain(worker(&client).concurrency(1).register(handler)).await;

    assert_eq!(seen.in_order(), (0..).zip(ids).collect::<Vec<_>>());
}

#[tokio::test]
async fn enqueue_all_reads_its_iterator_in_bounded_chunks() {
    let (server, client) = server_and_client().await;
    let furthest_ahead = AtomicU32::new(0);
    let jobs = (0..20_000).map(|number| {
        if number % 100 == 0 {
            let stored = u32::try_from(length(&server, STREAM)).unwrap();
            furthest_ahead.fetch_max(number - stored, Relaxed);
        }
        Task(number)
    });
    client.enqueue_all(jobs).await.unwrap();

    assert!(furthest_ahead.into_inner() <= 4000);
    assert_eq!(length(&server, STREAM), 20_000);
}

#[tokio::test]
async fn enqueue_all_mixes_kinds_and_options() {
    let (_server, client) = server_and_client().await;
    let jobs = [
        NewJob::new(Task(0)).max_retries(0),
        NewJob::new(Note("now".into())),
        NewJob::new(Task(1)).delay(HOUR),
    ];
    let handles = client.enqueue_all(jobs).await.unwrap();
    assert_eq!(handles.iter().map(JobHandle::queue).collect::<Vec<_>>(), [QUEUE, "Note", QUEUE]);

    let notes = Seen::new();
    let worker = worker(&client).register(noting(&notes, |note: Note, _| note.0));
    drain(worker.register(instant(|_: Task, _| Err("no".into())))).await;

    assert_eq!(notes.in_order(), ["now"]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 1]);
    let letter = only_letter(&client, QUEUE).await;
    assert_eq!((letter.id(), letter.failures()), (handles[0].id(), 1));
}

#[tokio::test]
async fn a_refused_job_stops_enqueue_all_and_the_error_lists_the_stored_ones() {
    let (_server, client) = server_and_client().await;
    let jobs = (0..2000).map(|number| match number {
        1500 => NewJob::new(Note("x".repeat(2 << 20))),
        _ => NewJob::new(Task(number)),
    });
    let error = client.enqueue_all(jobs).await.unwrap_err();
    assert_eq!((error.cause().kind(), error.failed_at()), (ErrorKind::PayloadTooLarge, 1500));
    assert!(error.maybe_stored().is_empty());
    assert_says(&error, "1500 stored");

    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, ctx| (task.0 as usize, ctx.id()));
    drain(worker(&client).register(handler)).await;
    assert_eq!(seen.sorted(), error.stored());
}

#[tokio::test]
async fn when_one_queue_refuses_the_error_lists_what_the_others_stored() {
    let (server, client) = server_and_client().await;
    server.run(&["SET", "rill:{Note}:stream", "not a stream"]);
    let jobs = [NewJob::new(Task(0)), NewJob::new(Note(String::new())), NewJob::new(Task(2))];
    let error = client.enqueue_all(jobs).await.unwrap_err();
    assert_eq!((error.cause().kind(), error.failed_at()), (ErrorKind::WrongType, 1));

    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, ctx| (task.0 as usize, ctx.id()));
    drain(worker(&client).register(handler)).await;
    assert_eq!(seen.sorted(), error.stored());
}

#[tokio::test]
async fn prefixes_keep_applications_apart() {
    let server = Server::start();
    let connect = async |prefix| Client::builder().url(server.url()).prefix(prefix).connect().await;
    let (ours, theirs) = (connect("ours").await.unwrap(), connect("theirs").await.unwrap());
    enqueue_tasks(&ours, 0..2).await;
    enqueue_tasks(&theirs, 2..5).await;

    let seen = Seen::new();
    drain(worker(&ours).register(seen.clone())).await;

    assert_eq!(seen.sorted(), list(0..2));
    assert_eq!(counts(&theirs, QUEUE, GROUP).await, [3, 0, 0, 0]);
    assert!(server.keys().iter().all(|key| key.starts_with("ours:") || key.starts_with("theirs:")));
}
