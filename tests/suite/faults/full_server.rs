//! Redis at `maxmemory`.

use std::time::Duration;

use rillwork::{Backoff, ErrorKind, NewJob};
use testbed::Server;

use super::{
    fleet::{Fleet, LEASE, once_each, tally},
    step::{Act, Step},
};

#[tokio::test]
async fn workers_start_drain_renew_retry_promote_and_take_over_on_a_full_server() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..1, Act::Obey).await;
    let victim = fleet.worker().start().await;
    victim.reaches("start", 1).await;
    victim.process.kill();
    fleet.enqueue(1..2, Act::Sleep(3500)).await;
    fleet.enqueue(2..50, Act::FailOnce).await;
    let later = [
        NewJob::new(Step(50, Act::FailOnce)).backoff(Backoff::exponential(LEASE / 4)),
        NewJob::new(Step(51, Act::Succeed)).delay(LEASE),
        NewJob::new(Step(52, Act::Reject)),
    ];
    fleet.client.enqueue_all(later).await.unwrap();
    fleet.server.run(&["SCRIPT", "FLUSH"]);
    fleet.server.run(&["CONFIG", "SET", "maxmemory", "1"]);

    for delay in [Duration::ZERO, LEASE] {
        let error = fleet.client.enqueue(Step(99, Act::Succeed)).delay(delay).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_stored()), (ErrorKind::OutOfMemory, false));
        assert!(error.to_string().contains("memory limit"), "{error}");
    }
    let workers = [fleet.worker().start().await, fleet.worker().start().await];
    for worker in &workers {
        worker.order("succeed");
    }
    fleet.counts_become([0, 0, 0, 1]).await;
    assert_eq!(tally(&workers, "done"), once_each(0..52));
    assert_eq!(tally(&workers, "start")[&1], 1);
    for worker in &workers {
        worker.stop();
        assert!(!worker.process.stderr().contains("trouble"), "{}", worker.process.stderr());
    }
}

#[tokio::test]
async fn every_job_accepted_by_a_filling_server_ends_done_or_dead() {
    let fleet = Fleet::new().await;
    let worker = fleet.default_worker().start().await;
    let limit = fleet.server.info::<u64>("used_memory") + 500_000;
    fleet.server.run(&["CONFIG", "SET", "maxmemory", &limit.to_string()]);

    // Dead letters stay, so the server fills however fast the worker is.
    let act = |number: u32| [Act::Succeed, Act::FailOnce, Act::Reject][number as usize % 3];
    let (mut accepted, mut refusals) = (Vec::new(), 0);
    for number in 0..50_000 {
        match fleet.client.enqueue(Step(number, act(number))).key("k".repeat(100)).await {
            Ok(_) => accepted.push(number),
            Err(error) => {
                assert_eq!((error.kind(), error.maybe_stored()), (ErrorKind::OutOfMemory, false));
                refusals += 1;
            }
        }
        if refusals == 50 {
            break;
        }
    }
    assert_eq!(refusals, 50);
    fleet.server.run(&["CONFIG", "SET", "maxmemory", "0"]);
    fleet.enqueue(60_000..60_001, Act::Succeed).await;
    accepted.push(60_000);

    let (dead, done): (Vec<_>, Vec<_>) = accepted.iter().partition(|&&number| number % 3 == 2);
    fleet.counts_become([0, 0, 0, dead.len() as u64]).await;
    assert_eq!(tally([&worker], "done"), done.into_iter().map(|&number| (number, 1)).collect());
}

#[tokio::test]
async fn an_eviction_policy_that_can_drop_queues_gets_a_warning() {
    for (policy, warns) in [("allkeys-lru", true), ("noeviction", false)] {
        let fleet = Fleet::on(Server::builder().arg("--maxmemory-policy", policy).start()).await;
        let log = fleet.default_worker().start().await.process.stderr();
        assert_eq!(log.contains("eviction policy") && log.contains(policy), warns, "{log}");
    }
}
