//! The first release could read nothing that a codec has made, so format 1 holds none of it.

use rillwork::{ErrorKind, NewJob, Schedule};

use super::{NOTES, builder, keys, note, note_taker, with_keys};
use crate::{
    compose::fixtures::{HOUR, assert_fails, result},
    stored::formats::begin_in_format_1,
    support::{Seen, drain, server_and_client},
};

#[track_caller]
fn assert_names_the_upgrade<T: std::fmt::Debug>(outcome: rillwork::Result<T>) {
    let words = "a codec needs format 2, and the queue \"note\" is in format 1; run `rillwork queues upgrade note`";
    assert_fails(outcome, ErrorKind::Unsupported, words);
}

#[tokio::test]
async fn a_codec_is_refused_until_the_queue_is_upgraded() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    begin_in_format_1(&server, NOTES);
    let (old, client) = (plain.enqueue(note("old")).await.unwrap(), with_keys(&server, &[1]).await);
    server.run(&["LPUSH", "legacy", "\"imported\""]);

    let refusal = client.enqueue(note("new")).await.unwrap_err();
    assert!(!refusal.maybe_stored());
    assert_names_the_upgrade(Err::<(), _>(refusal));
    let bulk = client.enqueue_all([note("new")]).await;
    assert_names_the_upgrade(bulk.map_err(|error| error.cause().clone()));
    assert_names_the_upgrade(client.set_schedule(Schedule::every("s", HOUR, note(""))).await);
    assert_names_the_upgrade(client.import_list("legacy", NOTES).step().await);
    assert_names_the_upgrade(note_taker(&client, &seen).drain().await);
    assert_eq!(server.query::<u32>(&["LLEN", "legacy"]), 1);
    assert_eq!(plain.groups(NOTES).await.unwrap(), [""; 0]);

    assert!(plain.upgrade_queue(NOTES).await.unwrap());
    client.enqueue(note("new")).await.unwrap();
    drain(note_taker(&client, &seen)).await;
    assert_eq!(seen.sorted(), ["new", "old"]);
    assert_fails(result(&old).await, ErrorKind::MissingCodec, "`k1`");
}

#[tokio::test]
async fn a_client_that_only_decodes_works_there_and_stores_plain_values() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    begin_in_format_1(&server, NOTES);
    let client = builder(&server).decoder(keys(&[1])).connect().await.unwrap();
    let job = client.enqueue(note("plain")).await.unwrap();
    drain(note_taker(&client, &seen)).await;
    assert_eq!(result(&plain.handle::<String>(&job.to_string()).unwrap()).await.unwrap(), "plain");
}

#[tokio::test]
async fn nothing_that_a_codec_has_made_is_moved_or_copied_there() {
    let (server, plain) = server_and_client().await;
    begin_in_format_1(&server, NOTES);
    let (client, job) = (with_keys(&server, &[1]).await, |queue| NewJob::json(queue, NOTES, "1"));
    let jobs = client.enqueue_all([job("jobs").unwrap()]).await.unwrap();
    client.set_schedule(Schedule::every("s", HOUR, job("ticks").unwrap())).await.unwrap();

    assert_names_the_upgrade(plain.move_queue("jobs", NOTES).await);
    assert_names_the_upgrade(plain.move_queue("ticks", NOTES).await);
    let stored = jobs[0].job().await.unwrap().unwrap();
    let copy = NewJob::coded(NOTES, NOTES, stored.coded_payload().unwrap()).unwrap();
    assert_names_the_upgrade(plain.enqueue_all([copy]).await.map_err(|it| it.cause().clone()));
    assert_eq!(stored.handle().queue(), "jobs");
}
