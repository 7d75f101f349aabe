//! Moving queues from format 1 to format 2. `crates/compat` does so beside released workers.

use std::{
    cell::Cell,
    collections::HashMap,
    ops::Range,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures_util::future::join_all;
use rillwork::{Client, Context, ErrorKind, JobResult, Limits, NewJob, Worker};
use testbed::{
    Fault, Proxy, Server, eventually,
    redis::{Value, from_redis_value},
};

use super::{
    FORMAT_1, dump,
    formats::{begin_in_format_1, keys_with_stray_braces},
    jobs::{AGES, MAIL, QUEUES, Summary},
    reopen,
};
use crate::{
    operating::{consumer, take},
    support::{
        GROUP, QUEUE, Running, Seen, Task, WORKER_RECORDS, counts_become, drain, server_and_client,
        worker,
    },
};

const SUMMARY: &str = "summary";

/// With other keys around, the scan for keys to rename takes several steps.
fn crowd(server: &Server) {
    server.run(&["EVAL", "for n = 1, 3000 do redis.call('SET', 'other:' .. n, n) end", "0"]);
}

async fn server_with_the_dump() -> (Server, Client) {
    let (server, client) = server_and_client().await;
    dump::load(&server, FORMAT_1);
    crowd(&server);
    (server, client)
}

/// Upgrades a queue as a program would that is killed at its `n`th request, which the server may or
/// may not get. Says whether it got that far.
async fn is_killed_upgrading(server: &Server, queue: &str, n: usize, is_delivered: bool) -> bool {
    let proxy = Proxy::start(server.port());
    let doomed = Client::connect(proxy.url()).await.unwrap();
    let held = proxy.fail_nth(Fault::Hold, n);
    tokio::select! {
        outcome = doomed.upgrade_queue(queue).into_future() => drop(outcome.unwrap()),
        () = eventually("the request is sent", async || held.fired()) => {}
    }
    if held.fired() && is_delivered {
        held.release();
    }
    held.fired()
}

async fn assert_upgraded(server: &Server, client: &Client, queues: &[&str]) {
    for queue in queues {
        assert_eq!(client.queue_format(queue).await.unwrap(), 2, "{queue}");
        assert!(!client.upgrade_queue(queue).await.unwrap(), "{queue} had steps left");
    }
    assert_eq!(keys_with_stray_braces(server), [""; 0]);
}

#[tokio::test]
async fn format_1_is_upgraded_and_its_jobs_finish() {
    let (server, client) = server_with_the_dump().await;
    assert!(!keys_with_stray_braces(&server).is_empty());
    for queue in QUEUES {
        assert_eq!(client.queue_format(queue).await.unwrap(), 1, "{queue}");
        assert!(client.upgrade_queue(queue).await.unwrap(), "{queue}");
    }
    assert_upgraded(&server, &client, &QUEUES).await;
    Box::pin(reopen::read_and_finish(&server)).await;
    assert_upgraded(&server, &client, &QUEUES).await;
}

#[tokio::test]
async fn an_upgrade_that_is_killed_again_and_again_changes_no_job() {
    let (server, client) = server_with_the_dump().await;
    let (mut rng, mut kills) = (Rng::with_seed(1), 0);
    for queue in QUEUES {
        // Each try gets a little further than the last.
        let mut n = 1;
        while is_killed_upgrading(&server, queue, n, rng.bool()).await {
            reopen::read_states(&server).await;
            (n, kills) = (n + rng.usize(1..=2), kills + 1);
            assert!(n < 200, "the upgrade of {queue} does not end");
        }
    }
    assert!(kills >= 2 * QUEUES.len(), "only {kills} kills");
    assert_upgraded(&server, &client, &QUEUES).await;
    Box::pin(reopen::read_and_finish(&server)).await;
}

#[tokio::test]
async fn an_old_worker_that_an_outage_has_made_look_dead_still_holds_an_upgrade_up() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    client.create_group(QUEUE, GROUP).await.unwrap();
    let beat_at = |millis: u128| {
        let record = format!("60000 {millis} {millis} 0");
        server.run(&["HSET", WORKER_RECORDS, "old", &record]);
    };
    beat_at(1000);
    server.reset_stats();
    let come_back = async {
        eventually("the upgrade keeps looking", async || server.calls("HGETALL") > 10).await;
        beat_at(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis());
    };
    let upgrade = client.upgrade_queue(QUEUE).timeout(Duration::ZERO).into_future();
    let (outcome, ()) = tokio::join!(upgrade, come_back);
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(client.queue_format(QUEUE).await.unwrap(), 1);
}

#[tokio::test]
async fn a_worker_that_has_lost_its_record_keeps_its_job() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    let worker = consumer(&client).await;
    client.enqueue(Task(1)).await.unwrap();
    let running = take(&worker).await;
    server.run(&["DEL", WORKER_RECORDS]);

    assert!(client.upgrade_queue(QUEUE).await.unwrap());
    running.ack().await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
}

#[tokio::test]
async fn an_upgrade_that_is_refused_any_write_changes_no_job() {
    let (server, client) = server_with_the_dump().await;
    let url = server.url().replace("://", "://limited:secret@");
    server.run(&["ACL", "SETUSER", "limited", "on", ">secret", "~*", "&*", "+@all"]);
    let limited = Client::connect(url).await.unwrap();
    for command in ["del", "sadd", "set", "hset", "hdel", "hincrby", "rename"] {
        // Allowed on the key that a script declares, so that the refusal is not of its first write.
        let (deny, except) = (format!("-{command}"), format!("(+{command} ~*}}:)"));
        server.run(&["ACL", "SETUSER", "limited", "clearselectors", "+@all", &deny, &except]);
        let error = limited.upgrade_queue(MAIL).await.unwrap_err();
        assert!(error.to_string().contains(&command.to_uppercase()), "{command}: {error}");
        reopen::read_states(&server).await;
    }
    assert!(client.upgrade_queue(MAIL).await.unwrap());
    Box::pin(reopen::read_and_finish(&server)).await;
}

#[tokio::test]
async fn the_jobs_of_half_upgraded_queues_finish() {
    let unfinished = Cell::new(0);
    let with_seed = async |seed| {
        let (server, client) = server_with_the_dump().await;
        let mut rng = Rng::with_seed(seed);
        for queue in QUEUES {
            let (n, is_delivered) = (rng.usize(3..=12), rng.bool());
            is_killed_upgrading(&server, queue, n, is_delivered).await;
            println!("seed {seed}: {queue} at request {n}, delivered: {is_delivered}");
        }
        Box::pin(reopen::read_and_finish(&server)).await;
        for queue in QUEUES {
            let had_steps_left = client.upgrade_queue(queue).await.unwrap();
            unfinished.set(unfinished.get() + usize::from(had_steps_left));
        }
        assert_upgraded(&server, &client, &QUEUES).await;
    };
    for seed in 1..=3 {
        with_seed(seed).await;
    }
    assert!(unfinished.get() >= QUEUES.len(), "only {unfinished:?} upgrades were cut short");
}

#[tokio::test]
async fn unique_keys_with_braces_hold_before_during_and_after() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    crowd(&server);
    // The last two are what the others might be escaped to, or cut down to.
    let keys = |n| [format!("{{{n}}}"), format!("}}{n}%{{"), format!("%7B{n}%7D"), format!("{n}")];
    let enqueue_each = async || {
        let jobs = (0..25).flat_map(keys).map(|key| NewJob::new(Task(0)).unique(key));
        let lasting = NewJob::new(Task(0)).unique("{for ages}").unique_for(AGES);
        client.enqueue_all(jobs.chain([lasting]).collect::<Vec<_>>()).await.unwrap()
    };
    let holders = enqueue_each().await;
    assert!(holders.iter().all(|holder| !holder.is_duplicate()));

    let (mut n, mut was_half_renamed) = (1, false);
    let to_rename = keys_with_stray_braces(&server).len();
    loop {
        let was_killed = is_killed_upgrading(&server, QUEUE, n, true).await;
        was_half_renamed |= (1..to_rename).contains(&keys_with_stray_braces(&server).len());
        for (twin, holder) in enqueue_each().await.iter().zip(&holders) {
            assert_eq!((twin.is_duplicate(), twin.id()), (true, holder.id()), "at request {n}");
        }
        if !was_killed {
            break;
        }
        n += 1;
        assert!(n < 200, "the upgrade does not end");
    }
    assert!(was_half_renamed);
    assert_upgraded(&server, &client, &[QUEUE]).await;

    drain(worker(&client).register::<Task>(Seen::new())).await;
    let left: Vec<_> = server.keys().into_iter().filter(|key| key.contains(":unique")).collect();
    let [lasting] = &left[..] else { panic!("{left:?}") };
    assert!(server.query::<i64>(&["PTTL", lasting]) > 0, "{lasting} has lost its expiry");
    assert_eq!(enqueue_each().await.iter().filter(|job| job.is_duplicate()).count(), 1);
}

/// Runs each task, and then its follow-up on another queue.
fn leading(client: &Client, tasks: &Seen, follow_ups: &Seen) -> Worker {
    let (tasks, follow_ups) = (tasks.clone(), follow_ups.clone());
    let lead = move |Task(n), ctx: Context| {
        let tasks = tasks.clone();
        async move {
            ctx.follow_up(Summary(n.to_string())).await?;
            if n % 5 == 0 && ctx.attempt() == 1 {
                return Err("the first attempt fails".into());
            }
            tasks.add(n);
            JobResult::Ok(())
        }
    };
    worker(client).register(lead).register(move |Summary(n), _| {
        follow_ups.add(n.parse().unwrap());
        async { Ok(()) }
    })
}

#[tokio::test]
async fn an_empty_outbox_keeps_its_last_id() {
    let (server, client) = server_and_client().await;
    for queue in [QUEUE, SUMMARY] {
        begin_in_format_1(&server, queue);
    }
    // As after a step back of the server's clock: a fresh outbox would start below the target's mark.
    let ahead = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(3600)).as_millis();
    let outbox = "rill:{task}:outbox:rill:{summary}:";
    server.run(&["XADD", outbox, "MAXLEN", "0", &format!("{ahead}-0"), "row", ""]);
    let (tasks, follow_ups) = (Seen::new(), Seen::new());
    let running = Running::start(leading(&client, &tasks, &follow_ups)).await;
    client.enqueue(Task(1)).await.unwrap();
    follow_ups.reaches(1).await;
    eventually("the outbox is empty", async || server.query::<u32>(&["XLEN", outbox]) == 0).await;

    assert!(client.upgrade_queue(QUEUE).await.unwrap());
    assert_upgraded(&server, &client, &[QUEUE]).await;
    let renamed = server.keys().into_iter().find(|key| key.contains("outbox%:")).unwrap();
    let mut stream: HashMap<String, Value> = server.query(&["XINFO", "STREAM", &renamed]);
    let last: String = from_redis_value(stream.remove("last-generated-id").unwrap()).unwrap();
    assert_eq!(last, format!("{ahead}-1"));

    client.enqueue(Task(2)).await.unwrap();
    follow_ups.reaches(2).await;
    running.stop().await;
    assert_eq!(follow_ups.in_order(), [1, 2]);
}

#[tokio::test]
async fn workers_and_producers_run_throughout() {
    const KEYS: u32 = 7;
    let (server, admin) = server_and_client().await;
    for queue in [QUEUE, SUMMARY] {
        begin_in_format_1(&server, queue);
        admin.create_group(queue, GROUP).await.unwrap();
    }
    admin.raise_shards(QUEUE, 3).await.unwrap();
    admin.limits(QUEUE, GROUP).set_override(Limits::new().per_key_concurrency(1)).await.unwrap();
    crowd(&server);

    // They are other programs than the one that upgrades, so they are not told of it.
    let program = async || Client::connect(server.url()).await.unwrap();
    let (tasks, follow_ups) = (Seen::new(), Seen::new());
    let start = async || Running::start(leading(&program().await, &tasks, &follow_ups)).await;
    let (workers, producer) = (join_all((0..2).map(|_| start())).await, program().await);
    let produce = async |numbers: Range<u32>| {
        for n in numbers {
            producer.enqueue(Task(n)).key(format!("{{{}}}", n % KEYS)).await.unwrap();
        }
    };

    let (is_upgraded, mut count) = (Cell::new(false), 0);
    let keep_producing = async {
        while !is_upgraded.get() {
            produce(count..count + 10).await;
            count += 10;
            // So that the backlog stays small however long the upgrade takes.
            tasks.reaches(count.saturating_sub(50) as usize).await;
        }
    };
    let upgrade = async {
        for queue in [QUEUE, SUMMARY] {
            let mut n = 1;
            loop {
                follow_ups.reaches(follow_ups.len() + 5).await;
                if !is_killed_upgrading(&server, queue, n, true).await {
                    break;
                }
                n += 2;
            }
        }
        is_upgraded.set(true);
    };
    tokio::join!(keep_producing, upgrade);
    produce(count..count + 50).await;

    let all: Vec<_> = (0..count + 50).collect();
    follow_ups.reaches(all.len()).await;
    for queue in [QUEUE, SUMMARY] {
        counts_become(&admin, queue, GROUP, [0; 4]).await;
    }
    join_all(workers.into_iter().map(Running::stop)).await;
    assert_eq!((&tasks.sorted(), &follow_ups.sorted()), (&all, &all));
    for key in 0..KEYS {
        let of_key: Vec<_> = tasks.in_order().into_iter().filter(|n| n % KEYS == key).collect();
        assert!(of_key.is_sorted(), "{of_key:?}");
    }
    assert_upgraded(&server, &admin, &[QUEUE, SUMMARY]).await;
}
