//! Reading values with some keys, all or none, and codecs of one's own.

use rillwork::{Client, Codec, CodecError, ErrorKind, JobHandle, NewJob, StoredJob};
use testbed::Server;

use super::{NOTES, Note, builder, keys, note, note_taker, with_keys};
use crate::{
    compose::fixtures::{assert_fails, result},
    support::{Logs, Seen, drain, server_and_client},
};

fn through(client: &Client, job: &JobHandle<impl Sized>) -> JobHandle<String> {
    client.handle(&job.to_string()).unwrap()
}

async fn stored(job: &JobHandle<impl Sized>) -> StoredJob {
    job.job().await.unwrap().unwrap()
}

#[tokio::test]
async fn after_a_rotation_old_and_plain_jobs_run_and_new_values_have_the_new_key() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    let (old, new) = (with_keys(&server, &[1]).await, with_keys(&server, &[2, 1]).await);
    let mut jobs = Vec::new();
    for (client, id) in [(&plain, None), (&old, Some("k1")), (&new, Some("k2"))] {
        let job = client.enqueue(note(id.unwrap_or("plain"))).await.unwrap();
        assert_eq!(stored(&through(&plain, &job)).await.encryption_key_id().as_deref(), id);
        jobs.push(job);
    }
    server.run(&["XADD", "rill:{note}:stream", "*", "payload", "\"foreign\""]);
    drain(note_taker(&new, &seen)).await;
    assert_eq!(seen.sorted(), ["foreign", "k1", "k2", "plain"]);

    assert_eq!(result(&through(&with_keys(&server, &[2]).await, &jobs[1])).await.unwrap(), "k1");
    assert_fails(result(&jobs[1]).await, ErrorKind::MissingCodec, "encrypted with the key `k2`");
    assert_fails(jobs[1].result().json().await, ErrorKind::MissingCodec, "`k2`");
    // Whoever only waits for the end needs no key.
    result(&plain.handle::<()>(&jobs[1].to_string()).unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_stored_job_shows_its_payload_only_with_the_key() {
    let (server, plain) = server_and_client().await;
    let job = with_keys(&server, &[1]).await.enqueue(note("hi")).await.unwrap();
    let open = stored(&job).await;
    assert_eq!((open.payload(), open.payload_size().unwrap()), (&b"\xa2hi"[..], 3));
    assert_eq!((&*open.payload_json(), open.payload_json_is_exact()), ("\"hi\"", true));

    let shut = stored(&through(&plain, &job)).await;
    let why = "the value is encrypted with the key `k1`, and this program lacks that key";
    assert_eq!(shut.payload_json(), format!("\"({why})\""));
    assert!(!shut.payload_json_is_exact());
    assert_eq!(Some(shut.payload()), open.coded_payload());
    assert_fails(shut.payload_size(), ErrorKind::MissingCodec, why);
    assert_fails(shut.decode::<Note>(), ErrorKind::MissingCodec, why);
}

#[tokio::test]
async fn a_copy_keeps_its_key_unless_the_client_can_seal_it_anew() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    let job = with_keys(&server, &[1]).await.enqueue(note("hi")).await.unwrap();
    let (original, all) = (stored(&job).await, with_keys(&server, &[2, 1]).await);
    for (client, id) in [(&plain, "k1"), (&with_keys(&server, &[2]).await, "k1"), (&all, "k2")] {
        let copy = NewJob::coded(NOTES, NOTES, original.coded_payload().unwrap()).unwrap();
        let copy = client.enqueue_all([copy]).await.unwrap().remove(0);
        assert_eq!(stored(&copy).await.encryption_key_id().as_deref(), Some(id));
    }
    drain(note_taker(&all, &seen)).await;
    assert_eq!(seen.in_order(), ["hi"; 4]);
    assert_fails(NewJob::coded(NOTES, NOTES, *b"\xa2hi"), ErrorKind::Encode, "codec");
}

#[tokio::test]
async fn no_key_is_shown_or_logged() {
    let (server, seen, logs) = (Server::start(), Seen::new(), Logs::capture());
    let (keys, builder) = (keys(&[171]), builder(&server).codec(keys(&[171])));
    let client = builder.clone().connect().await.unwrap();
    let job = client.enqueue(note("hi")).await.unwrap();
    let (taker, status) = (note_taker(&client, &seen), job.status().await.unwrap());
    let shown = format!("{keys:?} {builder:?} {client:?} {taker:?} {status:?}");
    drain(taker).await;
    for text in [shown, logs.text()] {
        assert!(!text.contains("171, 171") && !text.contains("abababab"), "{text}");
    }
    assert_eq!(format!("{keys:?}"), r#"Encryption { key_ids: ["k171"], .. }"#);
}

/// It refuses values of over 100 bytes.
struct Reversed(&'static str);

impl Codec for Reversed {
    fn name(&self) -> &'static str {
        self.0
    }

    fn encode(&self, value: &[u8]) -> Result<Option<Vec<u8>>, CodecError> {
        if value.len() > 100 {
            return Err(CodecError::unavailable("it is too long"));
        }
        Ok(Some(value.iter().rev().copied().collect()))
    }

    fn decode(&self, stored: &[u8], _: Option<&str>, _: usize) -> Result<Vec<u8>, CodecError> {
        Ok(stored.iter().rev().copied().collect())
    }
}

#[tokio::test]
async fn a_codec_of_ones_own_is_found_by_its_name() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    let client = builder(&server).codec(Reversed("reversed")).connect().await.unwrap();
    let job = client.enqueue(note("hi")).await.unwrap();
    assert_eq!(stored(&job).await.coded_payload().unwrap(), b"\xc1\x08reversed\0ih\xa2\0");
    let size = stored(&through(&plain, &job)).await.payload_size();
    assert_fails(size, ErrorKind::MissingCodec, "needs the codec `reversed`");
    let long = client.enqueue(note(&"a".repeat(100))).await;
    assert_fails(long, ErrorKind::Encode, "the codec \"reversed\" has failed: it is too long");

    let reader = builder(&server).decoder(Reversed("reversed")).connect().await.unwrap();
    drain(note_taker(&reader, &seen)).await;
    assert_eq!(result(&through(&plain, &job)).await.unwrap(), "hi");
    let misnamed = builder(&server).codec(Reversed("my codec")).connect().await;
    assert_fails(misnamed, ErrorKind::InvalidInput, "a codec's name must be");
}
