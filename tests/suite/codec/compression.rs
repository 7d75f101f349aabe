use rillwork::{Compression, DeadReason, ErrorKind, JobState, NewJob};

use super::{NOTES, Note, builder, keys, note, note_taker};
use crate::{
    compose::fixtures::{assert_fails, becomes, result},
    support::{Running, Seen, server_and_client},
};

#[tokio::test]
async fn large_values_shrink_and_any_client_with_the_feature_reads_them() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    let client = builder(&server).codec(Compression::new()).connect().await.unwrap();
    let text = "the same again, ".repeat(10_000);
    let small = client.enqueue(note("small")).await.unwrap();
    let large = client.enqueue(note(&text)).await.unwrap();
    assert_eq!(small.job().await.unwrap().unwrap().coded_payload(), None);
    let stored = plain.handle::<()>(&large.to_string()).unwrap().job().await.unwrap().unwrap();
    assert!(stored.coded_payload().unwrap().len() < text.len() / 100);
    assert_eq!((stored.payload_json(), stored.encryption_key_id()), (format!("{text:?}"), None));

    let _running = Running::start(note_taker(&plain, &seen)).await;
    assert_eq!(result(&large).await.unwrap(), text);
    assert_eq!(result(&small).await.unwrap(), "small");
}

#[tokio::test]
async fn it_works_under_encryption_and_the_limit_is_for_the_plain_value() {
    let (server, _) = server_and_client().await;
    let client = builder(&server).codec(Compression::new()).codec(keys(&[1])).max_payload(10_000);
    let (client, fitting) = (client.connect().await.unwrap(), "a".repeat(9_997));
    let stored = client.enqueue(note(&fitting)).await.unwrap().job().await.unwrap().unwrap();
    assert!(stored.coded_payload().unwrap().len() < 200);
    assert_eq!(stored.payload_size().unwrap(), 10_000);
    assert_eq!(stored.decode::<Note>().unwrap(), note(&fitting));
    assert_fails(client.enqueue(Note(fitting + "a")).await, ErrorKind::PayloadTooLarge, "10000");
}

#[tokio::test]
async fn a_payload_that_would_grow_without_bound_is_a_dead_letter() {
    let ((_server, client), seen) = (server_and_client().await, Seen::new());
    let _running = Running::start(note_taker(&client, &seen)).await;
    // One byte, and a match that repeats it 200 million times.
    let block = [&[0x1f, 0, 1, 0][..], &vec![0xff; 800_000], &[0, 0x50], &[0; 5]].concat();
    for (size, words) in [(204_000_025_u32, "over the limit"), (1000, "cannot be decompressed")] {
        let payload = [b"\xc1\x03lz4\0", &size.to_be_bytes()[..], &block].concat();
        let jobs = client.enqueue_all([NewJob::coded(NOTES, NOTES, payload).unwrap()]).await;
        let status = becomes(&jobs.unwrap()[0], JobState::Dead).await;
        assert_eq!(status.dead_reason(), Some(DeadReason::Damaged));
        assert!(status.error().unwrap().contains(words), "{status:?}");
    }
}
