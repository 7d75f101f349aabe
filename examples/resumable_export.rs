//! An export that resumes where it failed.
//!
//! Each page is a step, whose value Redis keeps. The attempt after an error or a crash skips the pages
//! that are written.

use rillwork::{Client, Context, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "export", backoff = "100ms", output = u32)]
struct Export {
    pages: u32,
}

async fn export(job: Export, ctx: Context) -> JobResult<u32> {
    let mut rows = 0;
    for page in 1..=job.pages {
        rows += ctx.step(&format!("page {page}"), async { write(page, ctx.attempt()) }).await?;
    }
    Ok(rows)
}

/// Gives the number of rows written.
fn write(page: u32, attempt: u32) -> JobResult<u32> {
    if (page, attempt) == (3, 1) {
        println!("attempt {attempt}: the storage went away at page {page}");
        return Err("the storage went away".into());
    }
    println!("attempt {attempt}: wrote page {page}");
    Ok(1000)
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    let handle = client.enqueue(Export { pages: 4 }).await?;
    Worker::new("exporters").client(client).register(export).drain().await?;
    println!("exported {} rows", handle.result().await?);
    Ok(())
}
