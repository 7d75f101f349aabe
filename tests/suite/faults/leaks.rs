//! Nothing outlives a worker or the last client.

use super::fleet::Fleet;

/// Gives the jobs that are waiting and running afterwards.
async fn leaks_nothing(worker: &str) -> [u64; 4] {
    let fleet = Fleet::new().await;
    let program = fleet.default_worker().set("leaks", worker).spawn();
    assert!(program.process.wait().success());
    let output = program.process.stdout();
    let counts: Vec<_> = output.lines().filter(|line| line.starts_with('[')).collect();
    let [before, during, after] = counts[..] else { panic!("{output}") };
    assert_ne!(during, before, "the counts see nothing");
    assert_eq!(after, before, "tasks, threads and open files");
    fleet.counts().await
}

#[tokio::test]
async fn dropping_the_last_client_leaks_nothing() {
    assert_eq!(leaks_nothing("absent").await, [5, 0, 0, 0]);
}

#[tokio::test]
async fn a_stopped_worker_leaks_nothing() {
    assert_eq!(leaks_nothing("stopped").await, [5, 0, 0, 0]);
}

#[tokio::test]
async fn dropping_a_workers_future_leaks_nothing_and_hands_its_jobs_back() {
    assert_eq!(leaks_nothing("dropped").await, [5, 0, 0, 0]);
}
