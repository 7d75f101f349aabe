//! Thumbnails, and a callback that publishes the album once all of them have ended.

use rillwork::{Client, Context, Job, JobError, JobResult, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "thumbnail")]
struct Thumbnail {
    file: String,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "publish", output = String)]
struct Publish {
    album: String,
}

async fn resize(job: Thumbnail, _: Context) -> JobResult {
    if job.file == "notes.txt" {
        return Err(JobError::permanent("that is not an image"));
    }
    println!("resized {}", job.file);
    Ok(())
}

async fn publish(job: Publish, ctx: Context) -> JobResult<String> {
    let batch =
        ctx.batch_outcome().ok_or_else(|| JobError::permanent("this is no batch's callback"))?;
    let letters = ctx.client().dead_letters("thumbnail", ctx.group());
    for &(id, _) in batch.failed_jobs() {
        if let Some(letter) = letters.get(id).await? {
            println!("left out {} ({})", letter.decode::<Thumbnail>()?.file, letter.error());
        }
    }
    let made = batch.total() - batch.failed();
    Ok(format!("published {} with {made} of {} thumbnails", job.album, batch.total()))
}

#[tokio::main]
async fn main() -> rillwork::Result<()> {
    let client = Client::from_env().await?;
    let files = ["beach.jpg", "dunes.jpg", "notes.txt", "sunset.jpg"];
    let thumbnails = files.map(|file| Thumbnail { file: file.into() });
    let batch = client.enqueue_all(thumbnails).then(Publish { album: "holiday".into() }).await?;
    println!("the callback is {}", batch.callback().status().await?.state());

    let mut outcome = Ok(String::new());
    let worker = Worker::new("artists").client(client).register(resize).register(publish);
    worker.run_until(async { outcome = batch.callback().result().await }).await?;
    println!("{}", outcome?);
    Ok(())
}
