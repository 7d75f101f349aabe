//! Compressed and encrypted values, a payload with named fields, and jobs that a worker could not read.

use std::net::{IpAddr, Ipv4Addr};

use rillwork::{Compression, Context, Encryption, Job, JobResult, NewJob};
use serde::{Deserialize, Serialize};

use super::{
    jobs::{Part, part},
    stage::Stage,
};
use crate::{
    stored::jobs::AGES,
    support::{Running, drain},
};

#[derive(Debug, PartialEq, Serialize, Deserialize, Job)]
#[job(kind = "note", queue = "part", output = String)]
struct Note {
    to: String,
    from: IpAddr,
    #[allow(clippy::option_option, reason = "a null inside `Some` has a form of its own")]
    copies: Option<Option<u8>>,
}

/// What an earlier deploy took a note for.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "note", queue = "part")]
struct OlderNote {
    to: u32,
}

fn note() -> Note {
    Note { to: "ada".into(), from: Ipv4Addr::LOCALHOST.into(), copies: Some(None) }
}

/// A text that compression shortens.
fn long(word: &str) -> String {
    [word; 40].join(" ")
}

fn compression() -> Compression {
    Compression::new().min_bytes(64)
}

async fn with_codecs<'a>(stage: &Stage<'a>) -> Stage<'a> {
    let key = Encryption::new("k1", [1; 32]).unwrap();
    stage.through(stage.builder().codec(compression()).codec(key)).await
}

pub(super) async fn build(plain: &Stage<'_>) {
    let stage = with_codecs(plain).await;
    let running = Running::start(stage.worker()).await;
    stage.flow("sealed").await.signal("paid", long("paid")).await.unwrap();
    stage.waits_for("sealed", "go").await;
    stage.part("done", |job| job).await;
    assert_eq!(stage.output("done").await, "done Before");
    running.stop().await;

    stage.add("locked", NewJob::new(part(&long("locked")))).await;
    plain.add("note", NewJob::new(note())).await;
    let older = async |_: OlderNote, _: Context| JobResult::Ok(());
    drain(plain.worker().undecodable_timeout(AGES).register(older)).await;
    let compressing = plain.through(plain.builder().codec(compression())).await;
    compressing.add("packed", NewJob::new(part(&long("packed")))).await;
}

pub(super) async fn read(plain: &Stage<'_>) {
    let stage = with_codecs(plain).await;
    let locked = stage.handle("locked").job().await.unwrap().unwrap();
    assert_eq!(locked.decode::<Part>().unwrap().0, long("locked"));
    assert_eq!(locked.encryption_key_id().as_deref(), Some("k1"));
    assert!(locked.codec_missing_since().is_some());
    let misfit = stage.handle("note").job().await.unwrap().unwrap();
    assert_eq!(misfit.decode::<Note>().unwrap(), note());
    assert!(misfit.undecodable_since().is_some());
    let sealed = stage.handle("sealed");
    assert_eq!(sealed.status().await.unwrap().progress::<u8>().unwrap(), Some(50));
    assert_eq!(stage.output("done").await, "done Before");

    sealed.signal("go", ()).await.unwrap();
    // The two that were put back are due within seconds, if they are not ready already.
    let running = Running::start(stage.worker().register(stage.acting(|job: Note| job.to))).await;
    let output = format!("Before: done sealed Before, {}", long("paid"));
    assert_eq!(stage.output("sealed").await, output);
    stage.finish(running, &["ada", &long("locked"), &long("packed")]).await;
}
