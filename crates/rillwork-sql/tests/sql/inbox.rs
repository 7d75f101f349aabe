//! Effects that happen once.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rillwork::{Backoff, Context, JobResult, Worker};
use rillwork_sql::{Dialect, ErrorKind, Inbox, InboxStatement};
use testbed::eventually;

use crate::support::{
    Pool, QUEUE, Running, Site, Task, Tx, assert_says, run_dry, whichever, worker,
};

on_each_database!(
    an_effect_happens_once_for_each_group_however_the_attempts_end,
    of_attempts_that_overlap_one_is_new,
    each_name_is_an_effect_of_its_own,
    old_records_are_pruned_and_no_others,
);

const ADD: &str = "UPDATE account SET cents = cents + 1";

async fn site_with_account(dialect: Dialect) -> Site {
    let site = Site::new(dialect).await;
    site.pool.run("CREATE TABLE account (cents BIGINT)").await;
    site.pool.run("INSERT INTO account VALUES (0)").await;
    site
}

/// The context of a job that has run.
async fn context(site: &Site) -> Context {
    let kept = Arc::new(Mutex::new(None));
    let keep = Arc::clone(&kept);
    site.client.enqueue(Task(0)).await.unwrap();
    let handler = move |_: Task, ctx: Context| {
        *keep.lock().unwrap() = Some(ctx);
        async { Ok(()) }
    };
    run_dry(worker(&site.client).register(handler)).await;
    kept.lock().unwrap().take().unwrap()
}

async fn record(pool: &Pool, inbox: &Inbox, ctx: &Context, name: Option<&str>) -> bool {
    let mut tx = pool.begin().await.unwrap();
    let is_new = whichever!(Tx, &mut tx, |tx| match name {
        Some(name) => inbox.record_as(tx, ctx, name).await,
        None => inbox.record(tx, ctx).await,
    });
    tx.commit().await.unwrap();
    is_new.unwrap()
}

async fn an_effect_happens_once_for_each_group_however_the_attempts_end(dialect: Dialect) {
    let site = site_with_account(dialect).await;
    let (pool, inbox) = (site.pool.clone(), Inbox::new(site.database.clone()));
    let handler = move |_: Task, ctx: Context| {
        let (pool, inbox) = (pool.clone(), inbox.clone());
        async move {
            let mut tx = pool.begin().await?;
            if whichever!(Tx, &mut tx, |tx| inbox.record(tx, &ctx).await?) {
                tx.run(ADD).await?;
            }
            if ctx.attempt() == 1 {
                return Err("it fails before its commit".into());
            }
            tx.commit().await?;
            if ctx.attempt() < 4 {
                Err("it fails after its commit".into())
            } else {
                JobResult::Ok(())
            }
        }
    };
    for group in ["a", "b"] {
        site.client.create_group(QUEUE, group).await.unwrap();
    }
    for number in 0..5 {
        site.client
            .enqueue(Task(number))
            .backoff(Backoff::fixed(Duration::from_millis(1)))
            .await
            .unwrap();
    }
    for group in ["a", "b"] {
        let stats = async || site.client.stats(QUEUE, group).await.unwrap();
        let is_done = async || {
            let stats = stats().await;
            stats.waiting() + stats.running() + stats.delayed() == 0
        };
        let worker = Worker::new(group).client(site.client.clone()).register(handler.clone());
        worker.run_until(eventually("the jobs are done", is_done)).await.unwrap();
    }
    assert_eq!(site.pool.numbers("SELECT cents FROM account").await, [10]);
}

async fn of_attempts_that_overlap_one_is_new(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (ctx, inbox) = (context(&site).await, Inbox::new(site.database.clone()));
    let attempts = (0..6).map(|_| record(&site.pool, &inbox, &ctx, None));
    assert_eq!(
        futures_util::future::join_all(attempts).await.iter().filter(|&&is_new| is_new).count(),
        1
    );
}

async fn each_name_is_an_effect_of_its_own(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (ctx, inbox) = (context(&site).await, Inbox::new(site.database.clone()));
    for is_new in [true, false] {
        for name in [
            None,
            Some("pay"),
            Some("Pay"),
            Some("pay "),
            Some("páy"),
            Some("'; --"),
            Some(&*"😀".repeat(32)),
        ] {
            assert_eq!(record(&site.pool, &inbox, &ctx, name).await, is_new, "{name:?}");
        }
    }
    assert_says(
        &InboxStatement::named(dialect, &ctx, &"x".repeat(129)).unwrap_err(),
        "1 to 128 bytes",
    );

    let outside = whichever!(Pool, &site.pool, |pool| inbox
        .record(&mut pool.acquire().await.unwrap(), &ctx)
        .await);
    assert_eq!(outside.unwrap_err().kind(), ErrorKind::InvalidInput);
}

async fn old_records_are_pruned_and_no_others(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (ctx, inbox) = (context(&site).await, Inbox::new(site.database.clone()));
    let old = (0..2100).map(|n| format!("('{n}', 'workers', 5)")).collect::<Vec<_>>().join(",");
    let fill = async || site.pool.run(&format!("INSERT INTO rillwork_inbox VALUES {old}")).await;
    let one_is_left =
        async || site.pool.numbers("SELECT count(*) FROM rillwork_inbox").await == [1];
    fill().await;
    assert!(record(&site.pool, &inbox, &ctx, None).await);
    eventually("the inbox has pruned", one_is_left).await;

    fill().await;
    assert!(record(&site.pool, &inbox.clone().keep_for(Duration::ZERO), &ctx, Some("brief")).await);
    let _relay = Running::start(site.relay());
    eventually("the relay has pruned", one_is_left).await;
    assert!(!record(&site.pool, &inbox, &ctx, None).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_driver_records_with_the_statement() {
    let site = Site::new(Dialect::Postgres).await;
    let (db, connection) = tokio_postgres::connect(&site.url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let ctx = context(&site).await;
    let statement = InboxStatement::new(site.dialect, &ctx);
    let (job, effect) = statement.values();
    for changed in [1, 0] {
        assert_eq!(db.execute(&statement.sql(), &[&job, &effect]).await.unwrap(), changed);
    }
    assert!(!record(&site.pool, &Inbox::new(site.database.clone()), &ctx, None).await);
}
