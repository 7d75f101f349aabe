//! Listing, replaying, purging and capping dead letters.

use rillwork::{Client, Cursor, ErrorKind, Job, JobError, JobHandle, JobId, NewJob};
use serde::{Deserialize, Serialize};
use testbed::Server;

use super::fixtures::{
    dead_numbers, enqueue_tasks, instant, list, noting, number, only_letter, reject,
};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

#[derive(Serialize, Deserialize, Job)]
struct Bulky(String);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "task", shards = 4)]
struct Sharded(u32);

async fn with_letters(count: u32) -> (Server, Client, Vec<JobId>) {
    let (server, client) = server_and_client().await;
    let ids = enqueue_tasks(&client, 0..count).await;
    drain(worker(&client).concurrency(1).register(reject)).await;
    (server, client, ids)
}

/// Follows the cursor to the end, by way of its text.
async fn page_through(client: &Client, queue: &str, limit: usize) -> Vec<Vec<JobId>> {
    let (mut pages, mut cursor) = (Vec::new(), None::<Cursor>);
    loop {
        let request = client.dead_letters(queue, GROUP).list().limit(limit).after(cursor);
        let page = request.await.unwrap();
        pages.push(page.iter().map(|letter| letter.id()).collect());
        let Some(next) = page.next() else { return pages };
        cursor = Some(next.to_string().parse().unwrap());
    }
}

#[tokio::test]
async fn letters_are_paged_oldest_first() {
    let (_server, client, ids) = with_letters(30).await;
    for limit in [1, 7, 10, 30, 1000] {
        assert_eq!(
            page_through(&client, QUEUE, limit).await,
            ids.chunks(limit).collect::<Vec<_>>()
        );
    }
    for limit in [0, 1001] {
        let refused = client.dead_letters(QUEUE, GROUP).list().limit(limit).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_cursor_outlives_the_letter_that_it_points_at() {
    let (_server, client, ids) = with_letters(5).await;
    let dead = client.dead_letters(QUEUE, GROUP);
    let cursor = dead.list().limit(2).await.unwrap().next();
    assert!(dead.purge(ids[1]).await.unwrap());

    let rest = dead.list().after(cursor).await.unwrap();
    assert_eq!(rest.iter().map(|letter| number(letter)).collect::<Vec<_>>(), [2, 3, 4]);
}

#[tokio::test]
async fn large_letters_come_in_short_pages_and_all_are_replayed() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..12).map(|_| Bulky("x".repeat(900_000)))).await.unwrap();
    drain(worker(&client).register(instant(|_: Bulky, _| Err(JobError::permanent("no"))))).await;

    let pages = page_through(&client, "Bulky", 100).await;
    assert!(pages.len() > 2 && pages.concat().len() == 12, "{pages:?}");
    assert_eq!(client.dead_letters("Bulky", GROUP).replay_all().await.unwrap(), 12);
}

#[tokio::test]
async fn the_letters_of_all_shards_are_one_list() {
    let (_server, client) = server_and_client().await;
    let jobs = (0..60).map(|number| NewJob::new(Sharded(number)).key(number.to_string()));
    let mut ids: Vec<_> =
        client.enqueue_all(jobs).await.unwrap().iter().map(JobHandle::id).collect();
    drain(worker(&client).register(reject)).await;

    let mut listed = page_through(&client, QUEUE, 7).await.concat();
    listed.sort_unstable();
    ids.sort_unstable();
    assert_eq!(listed, ids);
    let dead = client.dead_letters(QUEUE, GROUP);
    for &id in &ids[..10] {
        assert!(dead.replay(id).await.unwrap());
    }
    assert_eq!(dead.purge_all().await.unwrap(), 50);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [10, 0, 0, 0]);
}

#[tokio::test]
async fn a_letter_is_fetched_and_purged_by_its_jobs_id() {
    let (_server, client, ids) = with_letters(3).await;
    let dead = client.dead_letters(QUEUE, GROUP);
    let id = ids[1].to_string().parse().unwrap();
    assert_eq!(dead.get(id).await.unwrap().unwrap().error(), "rejected 1");

    assert!(dead.purge(id).await.unwrap());

    assert!(dead.get(id).await.unwrap().is_none());
    assert!(!dead.purge(id).await.unwrap() && !dead.replay(id).await.unwrap());
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 2]);
}

#[tokio::test]
async fn a_replay_keeps_the_id_and_the_options_and_has_fresh_attempts() {
    let (_server, client) = server_and_client().await;
    let id = client.enqueue(Task(0)).max_retries(1).await.unwrap().id();
    let seen = Seen::new();
    let log = seen.clone();
    let failing = instant(move |_: Task, ctx| {
        log.add((ctx.id(), ctx.attempt()));
        Err("no".into())
    });
    let _running = Running::start(worker(&client).register(failing)).await;
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;

    assert!(client.dead_letters(QUEUE, GROUP).replay(id).await.unwrap());
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;

    assert_eq!(seen.in_order(), [1, 2, 1, 2].map(|attempt| (id, attempt)));
    assert_eq!(only_letter(&client, QUEUE).await.history().len(), 2);
}

#[tokio::test]
async fn filters_choose_what_is_replayed_or_purged() {
    let (server, client, ids) = with_letters(900).await;
    let dead = client.dead_letters(QUEUE, GROUP);

    let replay = dead.replay_all().filter(|letter| number(letter) >= 600);
    assert_eq!(replay.filter(|letter| number(letter) < 800).await.unwrap(), 200);
    assert_eq!(dead.purge_all().filter(|letter| number(letter) < 600).await.unwrap(), 600);
    assert_eq!(dead_numbers(&client).await, list(800..900));

    let seen = Seen::new();
    drain(worker(&client).register(noting(&seen, |_: Task, ctx| ctx.id()))).await;
    assert_eq!(seen.sorted(), ids[600..800]);

    assert_eq!(dead.purge_all().await.unwrap(), 100);
    assert_eq!(server.query::<u32>(&["EXISTS", "rill:{task}:group:workers:dead:index"]), 0);
}

#[tokio::test]
async fn replaying_all_ends_though_the_jobs_keep_dying() {
    let (_server, client, _) = with_letters(2000).await;
    let _running = Running::start(worker(&client).register(reject)).await;

    assert_eq!(client.dead_letters(QUEUE, GROUP).replay_all().await.unwrap(), 2000);
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 2000]).await;
}

#[tokio::test]
async fn two_replays_at_once_replay_each_letter_once() {
    let (_server, client, _) = with_letters(600).await;
    let dead = client.dead_letters(QUEUE, GROUP);

    let (one, other) = tokio::join!(dead.replay_all(), dead.replay_all());

    assert_eq!(one.unwrap() + other.unwrap(), 600);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [600, 0, 0, 0]);
}

#[tokio::test]
async fn only_a_cap_drops_letters_and_each_drop_is_counted() {
    let (_server, client, ids) = with_letters(1200).await;
    let dead = client.dead_letters(QUEUE, GROUP);
    let kept_and_dropped = async || {
        let stats = client.stats(QUEUE, GROUP).await.unwrap();
        (stats.dead(), stats.dead_dropped())
    };
    let bury = async |numbers| {
        enqueue_tasks(&client, numbers).await;
        drain(worker(&client).concurrency(1).register(reject)).await;
    };
    assert!(dead.set_cap(0).await.unwrap_err().to_string().contains("a cap of zero"));
    assert_eq!(kept_and_dropped().await, (1200, 0));

    dead.set_cap(10).await.unwrap();
    assert_eq!(kept_and_dropped().await, (10, 1190));
    assert!(dead.get(ids[0]).await.unwrap().is_none());

    bury(1200..1500).await;
    assert_eq!(kept_and_dropped().await, (10, 1490));
    assert_eq!(dead_numbers(&client).await, list(1490..1500));

    dead.set_cap(None).await.unwrap();
    bury(0..20).await;
    assert_eq!(kept_and_dropped().await, (30, 1490));
}

#[tokio::test]
async fn the_cap_holds_when_small_letters_push_out_large_ones() {
    let (_server, client) = server_and_client().await;
    client.create_group("Bulky", GROUP).await.unwrap();
    client.dead_letters("Bulky", GROUP).set_cap(12).await.unwrap();

    for size in [900_000, 1] {
        client.enqueue_all((0..12).map(|_| Bulky("x".repeat(size)))).await.unwrap();
        let handler = instant(|_: Bulky, _| Err(JobError::permanent("no")));
        drain(worker(&client).register(handler)).await;
    }

    let stats = client.stats("Bulky", GROUP).await.unwrap();
    assert_eq!((stats.dead(), stats.dead_dropped()), (12, 12));
}
