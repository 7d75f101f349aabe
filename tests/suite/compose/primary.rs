//! The primary group is replaced while batches and unique jobs are under way.

use rillwork::{Client, Context, Job, JobError, JobResult, JobState, Worker};
use serde::{Deserialize, Serialize};

use crate::support::{QUEUE, Seen, Task, drain, server_and_client};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "summary")]
struct Summary;

/// Drains a group, in which the first task dies. Gives each callback's total and failures.
async fn work(client: &Client, group: &str) -> Vec<(u64, u64)> {
    let outcomes = Seen::new();
    let log = outcomes.clone();
    let task = async |Task(n), _: Context| -> JobResult {
        if n == 0 { Err(JobError::permanent("doomed")) } else { Ok(()) }
    };
    let summary = move |Summary, ctx: Context| {
        log.add(ctx.batch_outcome().map(|batch| (batch.total(), batch.failed())).unwrap());
        async { Ok(()) }
    };
    drain(Worker::new(group).client(client.clone()).register(task).register(summary)).await;
    outcomes.in_order()
}

#[tokio::test]
async fn what_the_new_primary_had_finished_counts_once_it_takes_over() {
    for deletes_the_old in [true, false] {
        let (server, client) = server_and_client().await;
        for group in ["old", "new"] {
            client.create_group(QUEUE, group).await.unwrap();
        }
        let batch = client.enqueue_all((0..700).map(Task)).then(Summary).await.unwrap();
        client.enqueue(Task(1)).unique("only").await.unwrap();
        assert_eq!(work(&client, "new").await, []);

        if deletes_the_old {
            client.delete_group(QUEUE, "old").await.unwrap();
        } else {
            client.set_primary_group(QUEUE, "new").await.unwrap();
        }
        assert_eq!(server.keys().iter().find(|key| key.contains(":unique")), None);
        assert_eq!(work(&client, "new").await, [(700, 1)]);
        assert_eq!(batch.callback().status().await.unwrap().state(), JobState::Done);
    }
}

#[tokio::test]
async fn a_job_that_the_new_primary_is_replaying_counts_as_dead() {
    let (_server, client) = server_and_client().await;
    for group in ["old", "new"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    client.enqueue_all((0..2).map(Task)).then(Summary).await.unwrap();
    work(&client, "new").await;
    assert_eq!(client.dead_letters(QUEUE, "new").replay_all().await.unwrap(), 1);
    client.delete_group(QUEUE, "old").await.unwrap();
    assert_eq!(work(&client, "new").await, [(2, 1)]);
}

#[tokio::test]
async fn what_the_new_primary_has_yet_to_run_waits_for_it() {
    let (_server, client) = server_and_client().await;
    for group in ["old", "new"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    let batch = client.enqueue_all((0..3).map(Task)).then(Summary).await.unwrap();
    client.enqueue(Task(1)).unique("only").await.unwrap();
    client.delete_group(QUEUE, "old").await.unwrap();

    assert_eq!(batch.callback().status().await.unwrap().batch_progress(), Some((0, 3)));
    assert!(client.enqueue(Task(1)).unique("only").await.unwrap().is_duplicate());
    assert_eq!(work(&client, "new").await, [(3, 1)]);
}
