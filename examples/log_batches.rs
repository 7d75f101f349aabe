//! Logs written in batches.
//!
//! Each line is a job of its own, so a bad one becomes a dead letter and the rest of its batch is done.

use std::time::Duration;

use rillwork::{Client, Context, Job, JobError, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "log")]
struct Line {
    number: u32,
    text: String,
}

/// Stands in for one `INSERT` of many rows. It gives an outcome for each line, in their order.
async fn insert(lines: Vec<(Line, Context)>) -> JobResult<Vec<JobResult>> {
    let check = |(line, _): &(Line, Context)| {
        if line.text.is_empty() { Err(JobError::permanent("the line is empty")) } else { Ok(()) }
    };
    let outcomes: Vec<_> = lines.iter().map(check).collect();
    println!("wrote {} of {} lines", outcomes.iter().flatten().count(), lines.len());
    Ok(outcomes)
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    let line = |number| {
        let text = if number == 42 { String::new() } else { format!("GET /page/{number}") };
        Line { number, text }
    };
    client.enqueue_all((1..=250).map(line)).await?;

    // A batch goes when it has 100 lines, or a second after its first.
    let worker = Worker::new("archivists").register_batch(insert, 100, Duration::from_secs(1));
    worker.client(client.clone()).drain().await?;

    for letter in client.dead_letters("log", "archivists").list().await? {
        println!("dead: line {} ({})", letter.decode::<Line>()?.number, letter.error());
    }
    Ok(())
}
