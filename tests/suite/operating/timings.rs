//! For how long a group's jobs have waited and run.

use std::time::{Duration, UNIX_EPOCH};

use rillwork::{Client, Context, Histogram, NewJob, Timings};
use testbed::{Fault, Proxy, Server, eventually};

use super::{HOUR, STREAM, consumer, run_in_order, take};
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker},
};

const KEY: &str = "rill:{task}:group:workers:times";
const MINUTE: Duration = Duration::from_secs(60);
const SLOW: Duration = Duration::from_millis(400);

/// Waiting and running.
async fn totals(client: &Client, span: Duration) -> [Histogram; 2] {
    let periods = client.timings(QUEUE, GROUP, span).await.unwrap();
    [Timings::waiting, Timings::running].map(|sort| {
        let mut sum = Histogram::default();
        for period in &periods {
            sum.merge(sort(period));
        }
        sum
    })
}

async fn counts(client: &Client) -> [u64; 2] {
    totals(client, HOUR).await.map(|times| times.count())
}

#[tokio::test]
async fn the_times_add_up_over_workers_and_shards_for_every_span_in_both_formats() {
    for is_format_1 in [true, false] {
        let (server, client) = server_and_client().await;
        if is_format_1 {
            begin_in_format_1(&server, QUEUE);
        }
        client.create_group(QUEUE, GROUP).await.unwrap();
        let hour_ago = (UNIX_EPOCH.elapsed().unwrap().as_millis() - HOUR.as_millis()).to_string();
        server.run(&["XADD", STREAM, &hour_ago, "payload", "1"]);
        client.raise_shards(QUEUE, 3).await.unwrap();
        client
            .enqueue_all((1..40).map(|number| NewJob::new(Task(number)).key(number.to_string())))
            .await
            .unwrap();
        let timed = || {
            worker(&client).register(async |Task(number), _: Context| {
                tokio::time::sleep(SLOW * u32::from(number == 39)).await;
                Ok(())
            })
        };
        tokio::join!(drain(timed()), drain(timed()));

        for span in [HOUR, 6 * HOUR, Duration::MAX] {
            let [waiting, running] = totals(&client, span).await;
            assert_eq!([waiting.count(), running.count()], [40, 40]);
            assert!(waiting.quantile(0.5).unwrap() < MINUTE);
            assert!(waiting.quantile(0.99).unwrap().abs_diff(HOUR) <= HOUR / 8);
            assert!(running.quantile(0.5).unwrap() < SLOW / 2);
            assert!((SLOW * 7 / 8..MINUTE).contains(&running.quantile(0.99).unwrap()));
        }
    }
}

#[tokio::test]
async fn a_pulled_job_is_timed_once_and_one_that_is_handed_back_has_no_running_time() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let consumer = consumer(&client).await;
    drop(take(&consumer).await);
    take(&consumer).await.ack().await.unwrap();
    consumer.close().await.unwrap();
    assert_eq!(counts(&client).await, [2, 1]);
}

#[tokio::test]
async fn a_live_worker_sends_its_times_and_a_resent_heartbeat_counts_them_once() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(server.url()).await.unwrap();
    let heartbeat = proxy.fail_on(Fault::DropReply, |request| {
        request.is("EVALSHA") && request.args().last().is_some_and(|counts| counts.ends_with(b"=1"))
    });
    let proxied = worker(&Client::connect(proxy.url()).await.unwrap());
    let running = Running::start(proxied.register(Seen::new())).await;
    for jobs in 1..=2 {
        client.enqueue(Task(0)).await.unwrap();
        eventually("the times arrive", async || counts(&client).await[1] >= jobs).await;
    }
    running.stop().await;
    assert!(heartbeat.fired());
    assert_eq!(counts(&client).await, [2, 2]);
}

#[tokio::test]
async fn a_span_takes_at_most_73_periods_and_rows_of_other_periods_do_not_count() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let fill = "for _, length in ipairs({1, 5, 20}) do for slot = 0, 72 do \
                redis.call('HSET', KEYS[1], length .. ':' .. slot, cmsgpack.pack({slot, {[40] = 9}})) end end";
    server.run(&["EVAL", fill, "1", KEY]);
    client.enqueue(Task(0)).await.unwrap();
    run_in_order(&client).await;
    assert_eq!(server.query::<u32>(&["HLEN", KEY]), 3 * 73);

    for (span, minutes) in
        [(2 * MINUTE, 1), (73 * MINUTE, 1), (74 * MINUTE, 5), (6 * HOUR, 5), (24 * HOUR, 20)]
    {
        let periods = client.timings(QUEUE, GROUP, span).await.unwrap();
        let (length, count) = (minutes * MINUTE, u32::try_from(periods.len()).unwrap());
        assert!(count <= 73 && count * length >= span, "{count} periods for {span:?}");
        assert!(periods.iter().all(|period| period.length() == length));
        assert!(periods.windows(2).all(|pair| pair[0].start() + length == pair[1].start()));
        assert!(periods.last().unwrap().start().elapsed().unwrap() < length + MINUTE);
        assert_eq!(totals(&client, span).await[0].count(), 1);
    }
}

#[tokio::test]
async fn they_expire_by_themselves_and_go_with_their_group() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    run_in_order(&client).await;
    assert!((86_000..=86_400).contains(&server.query::<i64>(&["TTL", KEY])));
    client.delete_group(QUEUE, GROUP).await.unwrap();
    assert!(!server.query::<bool>(&["EXISTS", KEY]));
}

#[tokio::test]
async fn damaged_times_are_named_and_stop_neither_work_nor_the_history() {
    let (server, client) = server_and_client().await;
    server.run(&["SET", KEY, "text"]);
    client.enqueue(Task(1)).await.unwrap();
    assert_eq!(run_in_order(&client).await, [1]);
    assert!(
        client.history(QUEUE, GROUP, HOUR).await.unwrap().iter().any(|minute| minute.done() == 1)
    );
    let error = client.timings(QUEUE, GROUP, HOUR).await.unwrap_err();
    assert!(error.to_string().contains(KEY), "{error}");
}
