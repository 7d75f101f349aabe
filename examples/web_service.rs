//! An axum service that enqueues jobs, reports their progress, and shuts down together with its worker.
//!
//! It serves on `PORT`, or else 3000, until SIGINT or SIGTERM:
//!
//! ```text
//! handle=$(curl -s -X POST localhost:3000/videos/7)
//! curl "localhost:3000/jobs/$handle"
//! ```

use std::{env, error::Error, io, time::Duration};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
use rillwork::{Client, Context, ErrorKind, Job, JobResult, JobState, Worker};
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "transcode", output = String)]
struct Transcode {
    video: u32,
}

async fn transcode(job: Transcode, ctx: Context) -> JobResult<String> {
    for percent in (0..100_u8).step_by(10) {
        ctx.progress(percent).await?;
        sleep(Duration::from_millis(150)).await;
    }
    println!("transcoded video {}", job.video);
    Ok(format!("video-{}.mp4", job.video))
}

type Reply<T> = Result<T, (StatusCode, String)>;

async fn submit(
    State(client): State<Client>,
    Path(video): Path<u32>,
) -> Reply<(StatusCode, String)> {
    let handle = client.enqueue(Transcode { video }).await.map_err(|error| refuse(&error))?;
    Ok((StatusCode::ACCEPTED, format!("{handle}\n")))
}

/// A handle is no secret, so a real service also checks that the job is this user's.
async fn follow(State(client): State<Client>, Path(handle): Path<String>) -> Reply<String> {
    describe(&client, &handle).await.map_err(|error| refuse(&error))
}

async fn describe(client: &Client, handle: &str) -> rillwork::Result<String> {
    let handle = client.handle::<String>(handle)?;
    let status = handle.status().await?;
    Ok(match status.state() {
        JobState::Done => format!("done: {}\n", handle.result().await?),
        state => format!("{state}: {}%\n", status.progress::<u8>()?.unwrap_or(0)),
    })
}

fn refuse(error: &rillwork::Error) -> (StatusCode, String) {
    eprintln!("{error}");
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::UnknownQueue | ErrorKind::UnknownJob => {
            (StatusCode::NOT_FOUND, "no such job\n".into())
        }
        _ => (StatusCode::SERVICE_UNAVAILABLE, "try again later\n".into()),
    }
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (client, stop) = (Client::from_env().await?, stop_signal()?);
    let app = Router::new()
        .route("/videos/{video}", post(submit))
        .route("/jobs/{*handle}", get(follow))
        .with_state(client.clone());
    let port = env::var("PORT").map_or(Ok(3000), |port| port.trim().parse());
    let port: u16 = port.map_err(|error| format!("PORT is not a port: {error}"))?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("listening on {}", listener.local_addr()?);

    // Requests end first, and then the worker lets its running jobs finish.
    let mut served = Ok(());
    let serving = async { served = axum::serve(listener, app).with_graceful_shutdown(stop).await };
    Worker::new("transcoders").client(client).register(transcode).run_until(serving).await?;
    println!("stopped");
    Ok(served?)
}
