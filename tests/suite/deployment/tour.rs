//! One use of each feature, to be repeated on every kind of deployment.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rillwork::{Client, Context, Job, JobError, JobResult};
use serde::{Deserialize, Serialize};
use testbed::eventually;
use tokio::sync::Semaphore;

use crate::support::{GROUP, Running, Seen, counts, counts_become, worker};

const QUEUE: &str = "errand";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Job)]
#[job(kind = "errand", shards = 3, max_retries = 1, backoff = "10ms")]
enum Errand {
    Plain,
    Late,
    FailsOnce,
    Doomed,
    Slow,
}

/// Every count is checked over all the shards of a queue.
pub(super) async fn tour(producer: &Client, consumer: &Client, operator: &Client) {
    let mut shards = BTreeSet::new();
    for errand in [Errand::FailsOnce, Errand::Doomed, Errand::Slow] {
        for _ in 0..3 {
            shards.insert((errand, producer.enqueue(errand).await.unwrap().shard()));
        }
    }
    assert_eq!(shards.len(), 9);
    producer.enqueue_all([Errand::Plain; 20]).await.unwrap();
    producer.enqueue(Errand::Plain).key("tenant").await.unwrap();
    let mut late = Vec::new();
    for _ in 0..3 {
        late.push(producer.enqueue(Errand::Late).delay(HOUR).await.unwrap().id());
    }
    assert_eq!(counts(operator, QUEUE, GROUP).await, [30, 0, 3, 0]);
    assert!(operator.queues().await.unwrap().contains(&QUEUE.to_owned()));

    let (seen, gate) = (Seen::new(), Arc::new(Semaphore::new(0)));
    let (log, held) = (seen.clone(), Arc::clone(&gate));
    let handler = move |errand, ctx| run(errand, ctx, log.clone(), Arc::clone(&held));
    let running = Running::start(worker(consumer).concurrency(10).register(handler)).await;
    counts_become(operator, QUEUE, GROUP, [0, 3, 3, 3]).await;
    eventually("only the slow jobs are pending", async || {
        let pending = operator.xpending(QUEUE, GROUP).entries().await.unwrap();
        let found = pending.iter().map(|job| (job.shard(), job.decode::<Errand>().unwrap()));
        found.collect::<BTreeSet<_>>() == (0..3).map(|shard| (shard, Errand::Slow)).collect()
    })
    .await;
    let summary = operator.xpending(QUEUE, GROUP).await.unwrap();
    assert_eq!((summary.count(), summary.consumers().len()), (3, 1));
    assert_eq!(operator.stats(QUEUE, GROUP).await.unwrap().workers(), 1);
    gate.close();

    let delayed = operator.delayed(QUEUE);
    assert_eq!(delayed.list().await.unwrap().len(), 3);
    assert!(delayed.run_now(late[0]).await.unwrap());
    assert!(delayed.reschedule(late[1], SystemTime::now()).await.unwrap());
    assert!(delayed.cancel(late[2]).await.unwrap());

    let dead = operator.dead_letters(QUEUE, GROUP);
    let letters = dead.list().await.unwrap();
    assert_eq!(letters.iter().map(|letter| letter.shard()).collect::<BTreeSet<_>>().len(), 3);
    for letter in &letters {
        assert!(dead.get(letter.id()).await.unwrap().unwrap().error().contains("doomed"));
    }
    assert!(dead.replay(letters[2].id()).await.unwrap());
    assert_eq!(dead.replay_all().await.unwrap(), 2);

    counts_become(operator, QUEUE, GROUP, [0; 4]).await;
    running.stop().await;
    let done = |wanted| seen.in_order().into_iter().filter(|&errand| errand == wanted).count();
    let all = [Errand::Plain, Errand::Late, Errand::FailsOnce, Errand::Doomed, Errand::Slow];
    assert_eq!(all.map(done), [21, 2, 3, 3, 3]);

    operator.raise_shards(QUEUE, 4).await.unwrap();
    operator.create_group(QUEUE, "audit").await.unwrap();
    operator.delete_group(QUEUE, GROUP).await.unwrap();
    assert_eq!(operator.groups(QUEUE).await.unwrap(), ["audit"]);
}

/// The gate is closed to let slow jobs end, and doomed ones succeed.
async fn run(errand: Errand, ctx: Context, seen: Seen<Errand>, gate: Arc<Semaphore>) -> JobResult {
    match errand {
        Errand::FailsOnce if ctx.attempt() == 1 => return Err("not yet".into()),
        Errand::Doomed if !gate.is_closed() => return Err(JobError::permanent("doomed")),
        Errand::Slow => drop(gate.acquire().await),
        _ => {}
    }
    seen.add(errand);
    Ok(())
}
