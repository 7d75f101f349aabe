//! What a producer or an operator does.

use std::time::Duration;

use rillwork::{Client, Job, JobHandle, JobState, Limits};
use tokio::time::sleep;

use crate::jobs::{GROUP, Keyed, Name, QUEUES, Task};
use crate::{Outcome, note};

const GAP: Duration = Duration::from_millis(25);
const MOST_TRICKLED: usize = 5_000;

pub(crate) async fn declare(client: &Client) -> Outcome {
    for queue in QUEUES {
        client.create_group(queue, GROUP).await?;
    }
    let in_order = Limits::new().per_key_concurrency(1);
    Ok(client.limits(Keyed::KIND, GROUP).set_override(in_order).await?)
}

pub(crate) async fn enqueue(client: &Client, names: &[&str]) -> Outcome {
    for name in names {
        let handles = client.enqueue_all([Name(name).job()]).await?;
        note_stored(name, &handles[0]);
    }
    Ok(())
}

pub(crate) async fn batch(client: &Client, callback: &str, names: &[&str]) -> Outcome {
    let jobs: Vec<_> = names.iter().map(|name| Name(name).job()).collect();
    let batch = client.enqueue_all(jobs).then(Name(callback).job()).await?;
    names.iter().zip(batch.jobs()).for_each(|(name, handle)| note_stored(name, handle));
    note_stored(callback, batch.callback());
    Ok(())
}

/// Enqueues jobs slowly until `is_over` holds. Each is named by the next of `stems`, in rotation, and a number.
pub(crate) async fn trickle(
    client: &Client,
    stems: &[&str],
    is_over: impl Fn() -> bool,
) -> Outcome {
    for (number, stem) in stems.iter().cycle().enumerate().take(MOST_TRICKLED) {
        if is_over() {
            return Ok(());
        }
        enqueue(client, &[&format!("{stem}.{number}")]).await?;
        sleep(GAP).await;
    }
    Err("nobody ended the trickle".into())
}

fn note_stored(name: &str, handle: &JobHandle) {
    note(if handle.is_duplicate() { "duplicate" } else { "stored" }, name, &handle.to_string());
}

pub(crate) async fn cancel(client: &Client, handles: &[&str]) -> Outcome {
    for text in handles {
        let answer = client.handle::<()>(text)?.cancel().await?;
        note("answer", text, &format!("{answer:?}"));
    }
    Ok(())
}

/// Answers with a job's output if it has one, and else with its state.
pub(crate) async fn look(client: &Client, handles: &[&str]) -> Outcome {
    for text in handles {
        let handle = client.handle::<String>(text)?;
        let answer = match handle.status().await?.state() {
            JobState::Done if handle.queue() == Task::KIND => handle.result().await?,
            state => format!("{state:?}"),
        };
        note("answer", text, &answer);
    }
    Ok(())
}

/// Runs now the jobs that would wait for an hour.
pub(crate) async fn hurry(client: &Client) -> Outcome {
    for queue in QUEUES {
        for waiting in [client.delayed(queue), client.retries(queue, GROUP)] {
            for job in waiting.list().limit(1000).await? {
                let name = job.payload_json();
                if Name(&name).has("later") || Name(&name).has("stuck") {
                    waiting.run_now(job.id()).await?;
                }
            }
        }
    }
    Ok(())
}

pub(crate) async fn replay(client: &Client, handles: &[&str]) -> Outcome {
    for text in handles {
        let handle = client.handle::<()>(text)?;
        let was_dead = client.dead_letters(handle.queue(), GROUP).replay(handle.id()).await?;
        note("answer", text, if was_dead { "Replayed" } else { "NotDead" });
    }
    Ok(())
}
