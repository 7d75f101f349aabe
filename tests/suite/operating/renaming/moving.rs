use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use rillwork::{
    Cancellation, Client, Context, ErrorKind, JobError, JobState, Limits, NewJob, Priority,
    Schedule, ScheduleInfo,
};
use testbed::{Cluster, DEADLINE, Fault, Proxy, Server, eventually};
use tokio::time::sleep;

use super::{HOUR, MONTH, NEW, Renamed, Stranger, run_renamed, schedules_of};
use crate::{
    operating::{STREAM, consumer, run_in_order, take},
    stored::formats::begin_in_format_1,
    support::{
        GROUP, QUEUE, Running, Seen, Task, WORKER_RECORDS, counts, counts_become, drain,
        server_and_client, worker,
    },
};

async fn move_all(client: &Client) -> u64 {
    let moved = client.move_queue(QUEUE, NEW).await.unwrap();
    assert_eq!((moved.left(), counts(client, QUEUE, GROUP).await), (0, [0; 4]));
    moved.jobs()
}

#[tokio::test]
async fn each_job_keeps_its_state_and_its_old_handle_follows_it() {
    let (_server, client) = server_and_client().await;
    let old = worker(&client)
        .limits(QUEUE, Limits::new().per_key_concurrency(1))
        .pull::<Task>()
        .await
        .unwrap();
    let dead = client.enqueue(Task(1)).track().await.unwrap();
    take(&old).await.nack(JobError::permanent("rejected")).await.unwrap();
    let retrying = client.enqueue(Task(2)).key("tenant").await.unwrap();
    take(&old).await.nack(JobError::retry_after(HOUR, "busy")).await.unwrap();
    let parked = client.enqueue(Task(3)).key("tenant").await.unwrap();
    assert!(old.try_next().await.unwrap().is_none());
    old.close().await.unwrap();
    let waiting = client
        .enqueue(Task(4))
        .priority(Priority::High)
        .header("from", "shop")
        .track()
        .await
        .unwrap();
    let delayed = client.enqueue(Task(5)).delay(MONTH).await.unwrap();
    let cancelled = client.enqueue(Task(6)).await.unwrap();
    cancelled.cancel().await.unwrap();
    let all = [&dead, &retrying, &parked, &waiting, &delayed, &cancelled];
    let statuses = async || {
        let mut found = Vec::new();
        for handle in all {
            let status = handle.status().await.unwrap();
            found.push((status.state(), status.due_at(), status.error().map(str::to_owned)));
        }
        found
    };
    let before = statuses().await;

    assert_eq!(move_all(&client).await, 5);
    assert_eq!((statuses().await, counts(&client, NEW, GROUP).await), (before, [2, 0, 2, 1]));
    assert_eq!(delayed.job().await.unwrap().unwrap().decode::<Renamed>().unwrap().0, 5);
    assert_eq!(delayed.cancel().await.unwrap(), Cancellation::Cancelled);
    assert_eq!(parked.cancel().await.unwrap(), Cancellation::Cancelled);

    let new = worker(&client).pull::<Renamed>().await.unwrap();
    let first = take(&new).await;
    let ctx = first.context();
    assert_eq!(
        (ctx.id(), ctx.priority(), ctx.header("from")),
        (waiting.id(), Priority::High, Some("shop"))
    );
    first.ack().await.unwrap();
    waiting.result().timeout(DEADLINE).await.unwrap();
    assert!(client.retries(NEW, GROUP).run_now(retrying.id()).await.unwrap());
    let second = take(&new).await;
    assert_eq!(
        (second.0, second.context().attempt(), second.context().key()),
        (2, 2, Some("tenant"))
    );
    second.ack().await.unwrap();
    assert!(client.dead_letters(NEW, GROUP).replay(dead.id()).await.unwrap());
    assert_eq!((run_renamed(&client, GROUP).await, run_in_order(&client).await), (vec![1], vec![]));
}

#[tokio::test]
async fn each_group_gets_what_it_had_left() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.set_primary_group(QUEUE, GROUP).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    assert_eq!(run_in_order(&client).await, [1]);
    client.enqueue(Task(2)).await.unwrap();

    assert_eq!(move_all(&client).await, 2);
    assert_eq!(client.primary_group(NEW).await.unwrap().as_deref(), Some(GROUP));
    assert_eq!(
        (run_renamed(&client, GROUP).await, run_renamed(&client, "audit").await),
        (vec![2], vec![1, 2])
    );
}

#[tokio::test]
async fn a_move_that_cannot_be_made_changes_nothing() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(NEW, "strangers").await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    for (from, to, kind) in [
        (QUEUE, NEW, ErrorKind::UnknownGroup),
        (QUEUE, QUEUE, ErrorKind::InvalidInput),
        (QUEUE, "{bad}", ErrorKind::InvalidInput),
        ("none", "other", ErrorKind::UnknownQueue),
    ] {
        assert_eq!(client.move_queue(from, to).await.unwrap_err().kind(), kind, "{from} to {to}");
    }
    assert_eq!(client.queues().await.unwrap(), [NEW, QUEUE]);
    assert_eq!(run_in_order(&client).await, [1]);
}

#[tokio::test]
async fn a_running_job_stays_and_is_counted() {
    let (_server, client) = server_and_client().await;
    let old = consumer(&client).await;
    client.enqueue_all([Task(1), Task(2)]).await.unwrap();
    let running = take(&old).await;
    let moved = client.move_queue(QUEUE, NEW).await.unwrap();
    assert_eq!((moved.jobs(), moved.left()), (1, 1));
    assert!(old.try_next().await.unwrap().is_none());

    running.nack(JobError::retry_after(HOUR, "busy")).await.unwrap();
    assert_eq!(move_all(&client).await, 1);
    assert_eq!(counts(&client, NEW, GROUP).await, [1, 0, 1, 0]);
}

#[tokio::test]
async fn a_running_job_stays_though_its_worker_looks_dead_or_has_lost_its_record() {
    let (server, client) = server_and_client().await;
    let old = consumer(&client).await;
    let name = client.workers(QUEUE, GROUP).await.unwrap()[0].name().to_owned();
    let outage = ["HSET", WORKER_RECORDS, &name, "15000 1000 1000 0 0"];
    for mishap in [&outage[..], &["DEL", WORKER_RECORDS]] {
        client.enqueue(Task(1)).await.unwrap();
        let running = take(&old).await;
        server.run(mishap);

        let moved = client.move_queue(QUEUE, NEW).await.unwrap();
        assert_eq!((moved.jobs(), moved.left()), (0, 1), "{mishap:?}");
        running.ack().await.unwrap();
        counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    }
}

#[tokio::test]
async fn a_job_moves_once_its_groups_workers_have_stayed_silent() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    server.run(&["XREADGROUP", "GROUP", GROUP, "killed", "STREAMS", STREAM, ">"]);
    server.run(&["HSET", WORKER_RECORDS, "killed", "1000 1000 1000 0 0"]);
    client.enqueue(Task(2)).await.unwrap();
    server.run(&["XREADGROUP", "GROUP", GROUP, "never-heard-of", "STREAMS", STREAM, ">"]);
    assert_eq!(move_all(&client).await, 2);
    assert_eq!(run_renamed(&client, GROUP).await, [1, 2]);
}

#[tokio::test]
async fn unique_keys_batches_schedules_and_plain_entries_come_along() {
    let (server, client) = server_and_client().await;
    let freed = client.enqueue(Task(0)).unique("key").await.unwrap();
    client.free_unique::<Task>("key").await.unwrap();
    let holder = client.enqueue(Task(1)).unique("key").delay(MONTH).await.unwrap();
    let batch =
        client.enqueue_all([Task(2), Task(3)]).then(NewJob::new(Task(4)).track()).await.unwrap();
    server.run(&["XADD", STREAM, "*", "payload", "5"]);
    client.set_schedule(Schedule::every("hourly", HOUR, Task(6))).await.unwrap();
    client.schedules(QUEUE).pause("hourly").await.unwrap();

    let moved = client.move_queue(QUEUE, NEW).await.unwrap();
    assert_eq!((moved.jobs(), moved.schedules(), moved.left()), (5, 1, 1), "the callback is left");
    assert_eq!(client.enqueue(Renamed(9)).unique("key").await.unwrap().id(), holder.id());
    assert_eq!(freed.status().await.unwrap().state(), JobState::Waiting);
    assert!(client.schedules(QUEUE).list().await.unwrap().is_empty());
    assert!(client.schedules(NEW).list().await.unwrap()[0].is_paused());
    client.schedules(NEW).trigger("hourly").await.unwrap().unwrap();
    assert_eq!(run_renamed(&client, GROUP).await, [0, 2, 3, 5, 6]);

    // The callback has waited in the old queue, where its batch is kept.
    assert_eq!(move_all(&client).await, 1);
    assert_eq!(run_renamed(&client, GROUP).await, [4]);
    batch.callback().result().timeout(DEADLINE).await.unwrap();
}

#[tokio::test]
async fn a_move_that_is_killed_at_any_command_is_finished_by_the_next() {
    let server = Server::start();
    for fault in [Fault::DropRequest, Fault::DropReply] {
        for nth in 1.. {
            server.run(&["FLUSHALL"]);
            let (client, proxy) =
                (Client::connect(server.url()).await.unwrap(), Proxy::start(server.port()));
            let old = consumer(&client).await;
            client.enqueue_all([1, 2, 3].map(Task)).await.unwrap();
            take(&old).await.nack(JobError::permanent("rejected")).await.unwrap();
            take(&old).await.nack(JobError::retry_after(HOUR, "busy")).await.unwrap();
            old.close().await.unwrap();
            client.enqueue(Task(4)).delay(MONTH).await.unwrap();
            client.set_schedule(Schedule::every("monthly", MONTH, Task(5))).await.unwrap();

            let doomed = Client::connect(proxy.url()).await.unwrap();
            proxy.refuse();
            let hit = proxy.fail_nth(fault, nth);
            tokio::select! {
                () = eventually("the fault strikes", async || hit.fired()) => {}
                outcome = doomed.move_queue(QUEUE, NEW) => assert_eq!(outcome.unwrap().jobs(), 4),
            }
            move_all(&client).await;
            assert_eq!(counts(&client, NEW, GROUP).await, [1, 0, 2, 1], "{fault:?} at {nth}");
            assert_eq!(client.schedules(NEW).list().await.unwrap().len(), 1);
            if !hit.fired() {
                assert!(nth > 20);
                break;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_job_runs_once_while_both_queues_are_at_work_on_a_cluster() {
    const JOBS: u32 = 6000;
    let (cluster, seen) = (Cluster::start(), Seen::new());
    let client = Client::connect(cluster.url()).await.unwrap();
    for (queue, shards) in [(QUEUE, 3), (NEW, 2)] {
        client.create_group(queue, GROUP).await.unwrap();
        client.raise_shards(queue, shards).await.unwrap();
    }
    let job = |n| NewJob::new(Task(n)).key((n % 7).to_string());
    let now = SystemTime::now();
    client
        .enqueue_all((0..JOBS).map(|n| if n % 3 == 0 { job(n).at(now) } else { job(n) }))
        .await
        .unwrap();
    let log = seen.clone();
    let renamed = move |Renamed(number), _: Context| {
        log.add(number);
        async { Ok(()) }
    };
    let new = Running::start(worker(&client).register(renamed)).await;
    let (log, has_moved) = (seen.clone(), Arc::new(AtomicBool::new(false)));
    let may_hurry = Arc::clone(&has_moved);
    let slow = move |Task(number), _: Context| {
        log.add(number);
        let pause = if may_hurry.load(Relaxed) { 0 } else { 10 };
        sleep(Duration::from_millis(pause)).map(Ok)
    };
    let old = Running::start(worker(&client).concurrency(2).register(slow)).await;

    assert!(client.move_queue(QUEUE, NEW).await.unwrap().jobs() > 0);
    has_moved.store(true, Relaxed);
    seen.reaches(JOBS as usize).await;
    for queue in [QUEUE, NEW] {
        counts_become(&client, queue, GROUP, [0; 4]).await;
    }
    old.stop().await;
    new.stop().await;
    assert_eq!(seen.sorted(), (0..JOBS).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_job_with_steps_stays_until_it_is_done() {
    let (_server, client) = server_and_client().await;
    let old = consumer(&client).await;
    client.enqueue(Task(1)).await.unwrap();
    let job = take(&old).await;
    job.context().step("charge", async { Ok(7) }).await.unwrap();
    job.nack(JobError::permanent("rejected")).await.unwrap();
    let moved = client.move_queue(QUEUE, NEW).await.unwrap();
    assert_eq!(
        (moved.jobs(), moved.left(), counts(&client, QUEUE, GROUP).await),
        (0, 1, [0, 0, 0, 1])
    );
}

#[tokio::test]
async fn the_target_must_have_the_same_primary_group() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, "audit").await.unwrap();
    client.create_group(NEW, "audit").await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    let refusal = async || client.move_queue(QUEUE, NEW).await.unwrap_err().to_string();
    assert!(refusal().await.contains("has no group \"workers\""));
    client.create_group(NEW, GROUP).await.unwrap();
    assert!(refusal().await.contains("`groups set-primary`"));
    client.set_primary_group(NEW, GROUP).await.unwrap();
    assert_eq!(move_all(&client).await, 1);
}

#[tokio::test]
async fn a_schedule_gives_way_to_its_twin_and_passes_on_its_pause_but_not_to_another_kind() {
    let (_server, client) = server_and_client().await;
    client.set_schedule(Schedule::every("beat", HOUR, Task(1))).await.unwrap();
    client.schedules(QUEUE).pause("beat").await.unwrap();
    client.set_schedule(Schedule::every("beat", MONTH, Stranger)).await.unwrap();
    let error = client.move_queue(QUEUE, NEW).await.unwrap_err();
    assert!(error.to_string().contains("both queues have a schedule \"beat\""), "{error}");
    assert_eq!(schedules_of(&client, QUEUE).await, [(HOUR, true)]);

    client.set_schedule(Schedule::every("beat", MONTH, Renamed(2))).await.unwrap();
    assert_eq!(client.move_queue(QUEUE, NEW).await.unwrap().schedules(), 1);
    assert_eq!(
        (schedules_of(&client, QUEUE).await, schedules_of(&client, NEW).await),
        (vec![], vec![(MONTH, true)])
    );
}

#[tokio::test]
async fn a_schedule_whose_worker_lives_is_no_orphan_after_a_move() {
    let (_server, client) = server_and_client().await;
    let idle = |name| {
        worker(&client).register::<Task>(Seen::new()).schedule(Schedule::every(name, HOUR, Task(0)))
    };
    let orphans_are = async |queue, wanted: [bool; 2]| {
        let listed = client.schedules(queue).list().await.unwrap();
        listed.iter().map(ScheduleInfo::is_orphaned).eq(wanted)
    };
    let (leaving, staying) =
        (Running::start(idle("former")).await, Running::start(idle("present")).await);
    eventually("both are declared", async || orphans_are(QUEUE, [false, false]).await).await;
    leaving.stop().await;
    eventually("one is an orphan", async || orphans_are(QUEUE, [true, false]).await).await;

    client.move_queue(QUEUE, NEW).await.unwrap();
    assert!(orphans_are(NEW, [true, false]).await);
    staying.stop().await;
}

#[tokio::test]
async fn a_new_target_gets_the_shards_and_spreads_keys_over_them() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 4).await.unwrap();
    client.enqueue_all((0..100).map(|n| NewJob::new(Task(n)).key(n.to_string()))).await.unwrap();
    assert_eq!(move_all(&client).await, 100);
    let is_in_use = |key: &&String| {
        key.contains(NEW) && key.ends_with(":stream") && server.query::<u64>(&["XLEN", key]) > 0
    };
    assert_eq!(server.keys().iter().filter(is_in_use).count(), 4);
}

#[tokio::test]
async fn a_move_is_refused_if_a_cap_would_drop_dead_letters() {
    let (_server, client) = server_and_client().await;
    let (old, new) = (consumer(&client).await, worker(&client).pull::<Renamed>().await.unwrap());
    for number in 0..2 {
        client.enqueue(Task(number)).await.unwrap();
        take(&old).await.nack(JobError::permanent("rejected")).await.unwrap();
        client.enqueue(Renamed(number)).await.unwrap();
        take(&new).await.nack(JobError::permanent("rejected")).await.unwrap();
    }
    client.dead_letters(NEW, GROUP).set_cap(3).await.unwrap();
    let error = client.move_queue(QUEUE, NEW).await.unwrap_err();
    assert!(error.to_string().contains("raise that cap to 4"), "{error}");
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 2]);

    client.dead_letters(NEW, GROUP).set_cap(4).await.unwrap();
    assert_eq!((move_all(&client).await, counts(&client, NEW, GROUP).await), (2, [0, 0, 0, 4]));
}

#[tokio::test]
async fn in_format_1_a_job_that_only_some_groups_have_read_waits_for_the_upgrade() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, "audit").await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    assert_eq!(run_in_order(&client).await, [1]);
    let moved = client.move_queue(QUEUE, NEW).await.unwrap();
    assert_eq!((moved.jobs(), moved.left()), (0, 1));

    client.upgrade_queue(QUEUE).await.unwrap();
    assert_eq!((move_all(&client).await, run_renamed(&client, "audit").await), (1, vec![1]));
}

#[tokio::test]
async fn jobs_on_their_way_to_a_deleted_queue_name_it_and_arrive_when_the_move_is_repeated() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    server.run(&["SET", "rill:{renamed}:relayed", "in the way"]);
    client.move_queue(QUEUE, NEW).await.unwrap_err();
    client.delete_queue(NEW).await.unwrap();

    let error = client.delete_queue(QUEUE).await.unwrap_err();
    assert!(error.to_string().contains("the queue renamed, which has been deleted"), "{error}");
    move_all(&client).await;
    assert_eq!(run_renamed(&client, GROUP).await, [1]);
}

#[tokio::test]
async fn a_shard_that_jobs_are_on_their_way_to_comes_back_when_the_move_is_repeated() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(NEW, GROUP).await.unwrap();
    client.raise_shards(NEW, 3).await.unwrap();
    client.enqueue_all((0..100).map(Task)).await.unwrap();
    for meta in server.keys().iter().filter(|key| key.contains(NEW) && key.ends_with(":meta")) {
        server.run(&["SET", &meta.replace(":meta", ":relayed"), "in the way"]);
    }
    client.move_queue(QUEUE, NEW).await.unwrap_err();
    client.delete_queue(NEW).await.unwrap();

    move_all(&client).await;
    assert_eq!(run_renamed(&client, GROUP).await, (0..100).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_dead_letter_that_comes_back_leaves_a_later_groups_cancellation_as_it_is() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    let job = client.enqueue(Task(1)).await.unwrap();
    let fail = async |_: Task, _| rillwork::JobResult::<()>::Err(JobError::permanent("no"));
    drain(worker(&client).register(fail)).await;
    job.cancel().await.unwrap();
    client.create_group(QUEUE, "later").await.unwrap();

    client.move_queue(QUEUE, "other").await.unwrap();
    client.move_queue("other", QUEUE).await.unwrap();
    assert_eq!(job.in_group("later").status().await.unwrap().state(), JobState::Cancelled);
}
