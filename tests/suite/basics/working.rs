//! How a worker takes jobs, and how it starts and stops.

use std::time::Duration;

use rillwork::{Context, DeadReason, ErrorKind, Job, JobError, JobResult, Worker};
use serde::{Deserialize, Serialize};
use testbed::{eventually, eventually_within};
use tokio::time::{sleep, timeout};

use super::fixtures::{
    Gate, HOUR, abandon, assert_says, enqueue_tasks, instant, list, ms, noting, only_letter,
};
use crate::support::{
    GROUP, Logs, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client,
    worker,
};

/// A kind, and so a queue, for each `N`.
#[derive(Serialize, Deserialize)]
struct Kind<const N: usize>;

impl<const N: usize> Job for Kind<N> {
    const KIND: &'static str = ["a", "b", "c", "d", "e", "f", "g", "h"][N];
    type Output = ();
}

#[derive(Serialize, Deserialize, Job)]
#[job(queue = "mail")]
struct Invoice;

#[derive(Serialize, Deserialize, Job)]
#[job(queue = "mail")]
struct Receipt;

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "chore", aliases = ["task"])]
struct Renamed(u32);

fn kinds<J: Job<Output = ()>>(seen: &Seen<String>) -> impl rillwork::Handler<J> + use<J> {
    noting(seen, |_, ctx| ctx.kind().to_owned())
}

#[tokio::test]
async fn jobs_added_before_the_first_worker_run() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..100).await;

    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;

    assert_eq!(seen.sorted(), list(0..100));
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_long_idle_worker_neither_fails_nor_holds_up_its_client() {
    let logs = Logs::capture();
    let (server, client) = server_and_client().await;
    let seen = Seen::new();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    let is_blocked = async || server.info::<u32>("blocked_clients") == 1;
    eventually("the worker waits in a blocking read", is_blocked).await;

    sleep(Duration::from_secs(30)).await;
    assert!(running.health.is_ready());
    timeout(ms(5000), client.enqueue(Task(1))).await.unwrap().unwrap();
    eventually_within("the job starts", ms(5000), async || seen.len() == 1).await;

    running.stop().await;
    let logs = logs.text();
    assert!(!logs.contains("WARN") && !logs.contains("ERROR"), "{logs}");
}

#[tokio::test]
async fn a_worker_fills_its_concurrency_and_never_passes_it() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..50).await;
    let gate = Gate::closed();
    let running = Running::start(worker(&client).concurrency(7).register(gate.clone())).await;

    for finished in [0, 3, 20] {
        gate.let_through(move |number| number < finished);
        gate.started.reaches(finished as usize + 7).await;
        sleep(ms(100)).await;
        assert_eq!(gate.started.sorted(), list(0..finished + 7));
    }
    running.stop().await;
}

#[tokio::test]
async fn workers_of_one_group_share_the_jobs() {
    let (_server, client) = server_and_client().await;
    let gates = [Gate::closed(), Gate::closed()];
    let start = |gate: &Gate| Running::start(worker(&client).concurrency(5).register(gate.clone()));
    let _running = (start(&gates[0]).await, start(&gates[1]).await);

    enqueue_tasks(&client, 0..200).await;
    for gate in &gates {
        gate.started.reaches(5).await;
    }
    for gate in &gates {
        gate.let_through(|_| true);
    }
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    let mut all = gates.map(|gate| gate.started.sorted()).concat();
    all.sort_unstable();
    assert_eq!(all, list(0..200));
}

#[tokio::test]
async fn what_a_dead_worker_held_is_claimed_at_no_cost_in_attempts() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    enqueue_tasks(&client, 0..10).await;
    abandon(&server, "dead", 10);

    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, ctx| (task.0, ctx.attempt()));
    drain(worker(&client).lease(ms(1000)).register(handler)).await;

    assert_eq!(seen.sorted(), (0..10).map(|number| (number, 1)).collect::<Vec<_>>());
    assert!(server.calls("xautoclaim") > 0);
}

#[tokio::test]
async fn a_long_queue_does_not_starve_a_short_one() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..5000).map(|_| Kind::<0>)).await.unwrap();
    client.enqueue_all((0..50).map(|_| Kind::<1>)).await.unwrap();
    client.enqueue_all((0..5000).map(|_| Kind::<2>)).await.unwrap();

    let seen = Seen::new();
    let worker = worker(&client).concurrency(1).register::<Kind<0>>(kinds(&seen));
    drain(worker.register::<Kind<1>>(kinds(&seen)).register::<Kind<2>>(kinds(&seen))).await;

    let order = seen.in_order();
    let early = ["a", "b", "c"].map(|kind| order[..5000].iter().filter(|k| *k == kind).count());
    assert!(early[0] > 1500 && early[1] == 50 && early[2] > 1500, "{early:?}");
    assert_eq!(order.len(), 10_050);
}

#[tokio::test]
async fn slow_jobs_of_several_queues_take_turns_in_one_slot() {
    fn slow<J: Job<Output = ()>>(seen: &Seen<String>) -> impl rillwork::Handler<J> + use<J> {
        let seen = seen.clone();
        move |_, ctx: Context| {
            seen.add(ctx.kind().to_owned());
            async {
                sleep(ms(15)).await;
                Ok(())
            }
        }
    }
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..20).map(|_| Kind::<0>)).await.unwrap();
    client.enqueue_all((0..20).map(|_| Kind::<1>)).await.unwrap();

    let seen = Seen::new();
    let worker = worker(&client).concurrency(1).register::<Kind<0>>(slow(&seen));
    drain(worker.register::<Kind<1>>(slow(&seen))).await;

    let order = seen.in_order();
    let early = order[..30].iter().filter(|kind| *kind == "a").count();
    assert!((11..=19).contains(&early), "{order:?}");
}

#[tokio::test]
async fn a_worker_uses_at_most_five_connections() {
    let (server, client) = server_and_client().await;
    let seen = Seen::new();
    let mut worker = worker(&client).concurrency(2000);
    macro_rules! use_kinds {
        ($($n:literal)*) => {$(
            worker = worker.register::<Kind<$n>>(kinds(&seen));
            client.enqueue_all((0..300).map(|_| Kind::<$n>)).await.unwrap();
            client.enqueue(Kind::<$n>).delay(ms(300)).await.unwrap();
        )*};
    }
    use_kinds!(0 1 2 3 4 5 6 7);

    let running = Running::start(worker).await;
    eventually("every job has run", async || {
        assert!(server.connected_clients() <= 5);
        seen.len() == 8 * 301
    })
    .await;
    running.stop().await;
    drop(client);
    eventually("all connections are closed", async || server.connected_clients() == 0).await;
}

#[tokio::test]
async fn kinds_can_share_a_queue() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Invoice).await.unwrap();
    client.enqueue(Receipt).await.unwrap();

    let seen = Seen::new();
    let worker = worker(&client).register(noting(&seen, |_: Invoice, _| 1));
    drain(worker.register(noting(&seen, |_: Receipt, _| 2))).await;

    assert_eq!(seen.sorted(), [1, 2]);
    assert_eq!(client.queues().await.unwrap(), ["mail"]);
}

#[tokio::test]
async fn an_unknown_kind_waits_for_a_worker_that_handles_it() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Receipt).max_retries(0).await.unwrap();
    let seen = Seen::new();
    drain(worker(&client).register(noting(&seen, |_: Invoice, _| 0))).await;

    let newer = worker(&client).register(noting(&seen, |_: Receipt, ctx| ctx.attempt()));
    let _running = Running::start(newer).await;
    counts_become(&client, "mail", GROUP, [0; 4]).await;
    assert_eq!(seen.in_order(), [1]);
}

#[tokio::test]
async fn a_kind_that_nobody_handles_ends_as_a_dead_letter_unless_it_is_ignored() {
    let (_server, client) = server_and_client().await;
    client.create_group("mail", GROUP).await.unwrap();
    client.create_group("mail", "picky").await.unwrap();
    client.enqueue(Receipt).await.unwrap();
    let invoices = || instant(|_: Invoice, _| Ok(()));

    drain(Worker::new("picky").client(client.clone()).register(invoices()).ignore("Receipt")).await;
    assert_eq!(counts(&client, "mail", "picky").await, [0; 4]);

    let impatient = worker(&client).unhandled_timeout(ms(100)).register(invoices());
    let _running = Running::start(impatient).await;
    counts_become(&client, "mail", GROUP, [0, 0, 0, 1]).await;
    let letter = only_letter(&client, "mail").await;
    assert_eq!((letter.reason(), letter.kind()), (DeadReason::Unhandled, Some("Receipt")));
}

#[tokio::test]
async fn an_alias_runs_the_jobs_stored_under_the_old_kind() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(1)).await.unwrap();
    client.enqueue(Renamed(2)).await.unwrap();

    let seen = Seen::new();
    let handler = noting(&seen, |job: Renamed, ctx| format!("{} {}", job.0, ctx.kind()));
    drain(worker(&client).register(handler)).await;

    assert_eq!(seen.sorted(), ["1 task", "2 chore"]);
}

#[tokio::test]
async fn mistakes_in_the_set_up_are_reported_before_connecting() {
    let (server, client) = server_and_client().await;
    server.reset_stats();
    let valid = || worker(&client).register(Seen::new());
    let mistakes = [
        (worker(&client), "no handler"),
        (valid().register(Seen::new()), r#""task" is registered twice"#),
        (valid().register(instant(|_: Renamed, _| Ok(()))), r#""task" is registered twice"#),
        (valid().ignore(QUEUE), "both registered and ignored"),
        (valid().concurrency(0), "concurrency"),
        (valid().lease(Duration::ZERO), "lease"),
        (valid().name("two words"), "worker name"),
        (Worker::new("a:b").client(client.clone()).register(Seen::new()), "group name"),
    ];
    for (worker, cause) in mistakes {
        let error = timeout(testbed::DEADLINE, worker.run()).await.unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, cause);
    }
    assert_eq!((server.total_calls(), server.info::<u32>("total_connections_received")), (0, 0));
}

#[tokio::test]
async fn run_until_lets_running_jobs_finish_and_leaves_the_rest() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..10).await;

    let started = Seen::new();
    let log = started.clone();
    let handler = move |task: Task, ctx: Context| {
        log.add(task.0);
        async move {
            ctx.cancelled().await;
            sleep(ms(50)).await;
            JobResult::Ok(())
        }
    };
    worker(&client).concurrency(2).register(handler).run_until(started.reaches(2)).await.unwrap();

    assert_eq!(started.sorted(), [0, 1]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [8, 0, 0, 0]);
}

#[tokio::test]
async fn drain_waits_for_follow_ups_and_short_retries_but_not_for_far_jobs() {
    let (_server, client) = server_and_client().await;
    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;
    client.enqueue(Task(3)).await.unwrap();
    client.enqueue(Task(9)).delay(HOUR).await.unwrap();

    let log = seen.clone();
    let count_down = move |task: Task, ctx: Context| {
        let log = log.clone();
        async move {
            if ctx.attempt() == 1 {
                return Err(JobError::retry_after(ms(50), "once more"));
            }
            log.add(task.0);
            if let Some(next) = task.0.checked_sub(1) {
                ctx.client().enqueue(Task(next)).await?;
            }
            Ok(())
        }
    };
    drain(worker(&client).register(count_down)).await;

    assert_eq!(seen.in_order(), [3, 2, 1, 0]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 0]);
}
