use rillwork::{Context, Job, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

async fn send(_: Welcome, _: Context) -> anyhow::Result<()> {
    Ok(())
}

fn main() {
    let _ = Worker::new("mailers").register(send);
}
