//! All faults at once, at random moments.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use rillwork::NewJob;
use rillwork_sql::{Dialect, Relay};
use testbed::{Fault, Proxy, Server, SqlProxy};
use tokio::time::sleep;

use crate::support::{POLL, Pool, Running, Site, Task, Tx, client_of, whichever};

const WRITERS: u32 = 4;
const FAULTS: usize = 40;
/// Leaves each writer its own range of numbers.
const STRIDE: u32 = 1_000_000;

on_each_database!(exactly_the_committed_jobs_arrive_in_the_order_of_their_keys);

/// Each job has a row in a table of ours, which so says what was committed even where a reply was lost.
async fn write(site: &Site, writer: u32, is_over: &AtomicBool) {
    let (mut random, mut next) = (fastrand::Rng::with_seed(writer.into()), writer * STRIDE);
    while !is_over.load(Relaxed) {
        let numbers = next..next + random.u32(1..20);
        next = numbers.end;
        let jobs = numbers.clone().map(|number| NewJob::new(Task(number)).key(writer.to_string()));
        let values = numbers.map(|number| format!("({number})")).collect::<Vec<_>>().join(",");
        let (lingers, commits) = (Duration::from_millis(random.u64(0..10)), random.u8(..5) > 0);
        let transaction = async {
            let mut tx = site.pool.begin().await.ok()?;
            whichever!(Tx, &mut tx, |tx| site.outbox.stage_all(tx, jobs).await.ok()?);
            tx.run(&format!("INSERT INTO orders VALUES {values}")).await.ok()?;
            sleep(lingers).await;
            if commits { tx.commit().await } else { tx.rollback().await }.ok()
        };
        transaction.await;
        sleep(lingers).await;
    }
}

async fn exactly_the_committed_jobs_arrive_in_the_order_of_their_keys(dialect: Dialect) {
    let redis = Server::builder().arg("--appendonly", "yes").arg("--appendfsync", "always").start();
    let site = Site::on(dialect, redis).await;
    site.pool.run("CREATE TABLE orders (number BIGINT PRIMARY KEY)").await;
    let to_redis = Proxy::start(site.redis.port());
    let to_database = site.server.as_ref().map(|server| (server, SqlProxy::start(server.port())));
    let url = to_database
        .as_ref()
        .map_or(site.url.clone(), |(server, proxy)| server.url_at(proxy.port()));
    let relay = || {
        let relay = Relay::new(&client_of(&to_redis.url()), Pool::at(dialect, &url).database());
        Running::start(relay.poll(POLL))
    };

    let is_over = AtomicBool::new(false);
    let faults = async {
        let (mut random, mut relays) = (fastrand::Rng::with_seed(7), vec![relay()]);
        for round in 0..FAULTS {
            sleep(Duration::from_millis(random.u64(20..150))).await;
            match (round % 8, &to_database) {
                // The old relay stays active until it next renews its lease.
                (0 | 4, _) => {
                    site.end_lease().await;
                    relays.push(relay());
                }
                (1, _) if relays.len() > 2 => drop(relays.remove(random.usize(..relays.len() - 1))),
                (2, _) => drop(
                    to_redis.fail_on(Fault::DropReply, |request| request.contains("2592000000")),
                ),
                (3, Some((_, proxy))) => drop(proxy.drop_reply_to("UPDATE rillwork_outbox_stamps")),
                (5, Some((_, proxy))) => drop(proxy.drop_reply_to("DELETE ")),
                (6, _) if round % 16 == 6 => {
                    site.redis.kill();
                    site.redis.start_again();
                }
                (7, Some((server, _))) if round % 16 == 15 => server.restart(),
                _ => to_redis.cut(),
            }
        }
        is_over.store(true, Relaxed);
        relays
    };
    let (relays, _) =
        tokio::join!(faults, join_all((0..WRITERS).map(|writer| write(&site, writer, &is_over))));
    site.rows_become(0).await;
    drop(relays);

    let committed: BTreeSet<_> =
        site.pool.numbers("SELECT number FROM orders").await.into_iter().collect();
    let (arrived, mut last_of_key) = (site.work_off().await, BTreeMap::new());
    assert!(committed.len() > 200, "only {} were committed", committed.len());
    assert_eq!(arrived.len(), committed.len());
    for number in arrived {
        assert!(committed.contains(&number.into()), "{number} was not committed");
        assert!(
            last_of_key.insert(number / STRIDE, number) < Some(number),
            "{number} is out of order, or twice"
        );
    }
}
