use rillwork::{Context, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

fn send(_: Welcome, _: Context) -> JobResult {
    Ok(())
}

fn main() {
    let _ = Worker::new("mailers").register(send);
}
