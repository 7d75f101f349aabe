use rillwork::{Job, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

async fn send(_: Welcome) -> JobResult {
    Ok(())
}

fn main() {
    let _ = Worker::new("mailers").register(send);
}
