//! Values that have been changed in Redis, and values that do not fit their type.

use rillwork::{Client, Context, DeadReason, ErrorKind, Job, JobResult, JobState, NewJob};
use serde::{Deserialize, Serialize};
use testbed::Server;

use super::{NOTES, Note, note, note_taker, with_keys};
use crate::{
    compose::fixtures::{HOUR, assert_fails, becomes, keys_with, result},
    stored::dump,
    support::{GROUP, Running, Seen, drain, worker},
};

const CHANGED: &str = "the value is damaged: it has changed since it was sealed with the key `k1`";

pub(crate) fn change_last_byte(server: &Server, key: &str, field: &str) {
    let mut value: Vec<u8> = server.query(&["HGET", key, field]);
    *value.last_mut().unwrap() ^= 1;
    server.run(&[b"HSET", key.as_bytes(), field.as_bytes(), &value]);
}

#[tokio::test]
async fn a_changed_payload_is_a_dead_letter_at_once_and_never_runs() {
    let (server, seen) = (Server::start(), Seen::new());
    let client = with_keys(&server, &[1]).await;
    let job = client.enqueue(note("sealed")).delay(HOUR).await.unwrap();
    change_last_byte(&server, "rill:{note}:delayed:jobs", &job.id().to_string());
    client.delayed(NOTES).run_now(job.id()).await.unwrap();
    drain(note_taker(&client, &seen).undecodable_timeout(HOUR)).await;

    let letter = client.dead_letters(NOTES, GROUP).get(job.id()).await.unwrap().unwrap();
    assert_eq!(letter.reason(), DeadReason::Damaged);
    assert_eq!(letter.error(), format!("the payload: {CHANGED}"));
    assert_fails(letter.decode::<Note>(), ErrorKind::Damaged, CHANGED);
    assert_eq!(seen.len(), 0);
}

#[tokio::test]
async fn a_changed_output_is_an_error() {
    let (server, seen) = (Server::start(), Seen::new());
    let client = with_keys(&server, &[1]).await;
    let job = client.enqueue(note("sealed")).await.unwrap();
    drain(note_taker(&client, &seen)).await;
    change_last_byte(&server, &keys_with(&server, &format!(":job:{}", job.id()))[0], "output");
    assert_fails(result(&job).await, ErrorKind::Damaged, CHANGED);
}

fn listener(client: &Client) -> rillwork::Worker {
    worker(client).register(async |_: Note, ctx: Context| {
        JobResult::Ok(ctx.signal("go").await.unwrap_or_else(|_| "went on without".to_owned()))
    })
}

#[tokio::test]
async fn a_changed_signal_buries_its_workflow_which_a_new_signal_and_a_replay_mend() {
    let server = Server::start();
    let client = with_keys(&server, &[1]).await;
    let job = client.enqueue(note("")).max_retries(5).await.unwrap();
    job.signal("go", "first").await.unwrap();
    let key = keys_with(&server, ":mail:").remove(0);
    let mut mail: Vec<u8> = server.query(&["GET", &key]);
    *mail.last_mut().unwrap() ^= 1;
    server.run(&[b"SET", key.as_bytes(), &mail]);

    let _running = Running::start(listener(&client)).await;
    let status = becomes(&job, JobState::Dead).await;
    assert_eq!(status.dead_reason(), Some(DeadReason::Damaged));
    assert_eq!(status.error().unwrap(), format!("signal \"go\": {CHANGED}"));

    let dead = client.dead_letters(NOTES, GROUP);
    client.pause(NOTES, GROUP).await.unwrap();
    assert!(dead.replay(job.id()).await.unwrap());
    job.signal("go", "second").await.unwrap();
    client.resume(NOTES, GROUP).await.unwrap();
    assert_eq!(result(&job).await.unwrap(), "second");
}

#[tokio::test]
async fn the_error_of_a_value_that_does_not_fit_does_not_quote_it() {
    #[derive(Debug, Serialize, Deserialize, Job)]
    #[job(kind = "pay", max_retries = 0)]
    struct Pay {
        cents: u32,
    }

    let server = Server::start();
    let client = with_keys(&server, &[1]).await;
    let payloads = [r#"{"cents":"a secret"}"#, "{}", r#"{"cents":1}"#];
    let jobs = payloads.map(|json| NewJob::json("pay", "pay", json).unwrap());
    let jobs = client.enqueue_all(jobs).await.unwrap();
    jobs[2].signal("amount", "a secret").await.unwrap();
    let pay = async |_: Pay, ctx: Context| ctx.signal::<u32>("amount").await.map(drop);
    drain(worker(&client).register(pay)).await;

    let dead = client.dead_letters("pay", GROUP);
    for (job, words) in jobs.iter().zip(["left out", "missing field `cents`", "left out"]) {
        let letter = dead.get(job.id()).await.unwrap().unwrap();
        assert!(letter.error().contains(words), "{}", letter.error());
    }
    assert!(!dump::save(&server).contains("a secret"));
    let letter = dead.get(jobs[0].id()).await.unwrap().unwrap();
    assert_fails(letter.decode::<Pay>(), ErrorKind::Decode, "a secret");
}
