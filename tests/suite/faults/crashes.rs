//! A job that panics or kills its process takes no other job with it.

use rillwork::DeadReason;
use testbed::eventually_within;

use super::{
    fleet::{Fleet, QUEUE, once_each, tally},
    step::{Act, Step},
};
use crate::support::GROUP;

#[tokio::test]
async fn a_job_that_aborts_its_process_is_dead_lettered_alone() {
    let fleet = Fleet::new().await;
    // Jobs on both sides of it are running, or about to, whenever it first strikes.
    fleet.enqueue(0..10, Act::Sleep(50)).await;
    fleet.enqueue(200..201, Act::AbortProcess).await;
    fleet.enqueue(10..200, Act::Sleep(50)).await;

    let mut workers = vec![fleet.worker().spawn()];
    eventually_within("one job is dead and the rest are done", testbed::DEADLINE * 2, async || {
        if workers.last().unwrap().process.exit_status().is_some() {
            workers.push(fleet.worker().spawn());
        }
        fleet.counts().await == [0, 0, 0, 1]
    })
    .await;

    assert!(tally(&workers, "done").into_keys().eq(0..200));
    let starts = tally(&workers, "start");
    assert_eq!(starts[&200], 4);
    assert!(starts.range(..200).any(|(_, &runs)| runs >= 3), "no innocent job became a suspect");
    assert_eq!(tally([&workers[3]], "start").get(&200), Some(&1));
    let letters = fleet.client.dead_letters(QUEUE, GROUP).list().await.unwrap();
    let letter = letters.into_iter().next().unwrap();
    assert_eq!((letter.decode::<Step>().unwrap().0, letter.reason()), (200, DeadReason::Crashed));
    assert!(letter.error().contains("worker died"), "{}", letter.error());
}

#[tokio::test]
async fn a_panic_is_a_failed_attempt_that_keeps_its_message() {
    let fleet = Fleet::new().await;
    let worker = fleet.default_worker().start().await;
    fleet.enqueue(0..5, Act::PanicOnce).await;
    fleet.client.enqueue(Step(5, Act::PanicOnce)).max_retries(0).await.unwrap();
    fleet.counts_become([0, 0, 0, 1]).await;

    assert_eq!(tally([&worker], "done"), once_each(0..5));
    assert!(worker.events("done").iter().all(|done| done.attempt == 2));
    let letters = fleet.client.dead_letters(QUEUE, GROUP).list().await.unwrap();
    assert!(letters.into_iter().next().unwrap().error().contains("a first panic"));
    worker.stop();
}
