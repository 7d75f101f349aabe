use rillwork::{Context, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

async fn send(_: Context, _: Welcome) -> JobResult {
    Ok(())
}

fn main() {
    let _ = Worker::new("mailers").register(send);
}
