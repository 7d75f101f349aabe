//! Codecs: compression, encryption, and programs that lack a key.

mod compression;
pub(crate) mod damage;
mod everywhere;
mod formats;
mod missing_keys;
mod reading;

use rillwork::{Client, ClientBuilder, Context, Encryption, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};
use testbed::Server;

use crate::support::{Seen, worker};

const NOTES: &str = "note";

/// Its output is its text.
#[derive(Debug, PartialEq, Serialize, Deserialize, Job)]
#[job(kind = "note", output = String, max_retries = 0)]
struct Note(String);

fn note(text: &str) -> Note {
    Note(text.to_owned())
}

/// The keys `k1`, `k2` and so on, of which the first seals.
fn keys(numbers: &[u8]) -> Encryption {
    let first = Encryption::new(&format!("k{}", numbers[0]), [numbers[0]; 32]).unwrap();
    numbers[1..].iter().fold(first, |all, &it| all.also_open(&format!("k{it}"), [it; 32]).unwrap())
}

fn builder(server: &Server) -> ClientBuilder {
    Client::builder().url(server.url())
}

async fn with_keys(server: &Server, numbers: &[u8]) -> Client {
    builder(server).codec(keys(numbers)).connect().await.unwrap()
}

fn note_taker(client: &Client, seen: &Seen<String>) -> Worker {
    let seen = seen.clone();
    worker(client).register(move |Note(text), _: Context| {
        seen.add(text.clone());
        async move { JobResult::Ok(text) }
    })
}
