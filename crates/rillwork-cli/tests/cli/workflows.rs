//! Seeing, signalling, awaiting and replaying workflows.

use std::{
    collections::BTreeMap,
    ffi::CString,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use rillwork::{Context, Job, JobError, JobHandle, JobResult, JobState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use testbed::eventually;
use tokio::sync::oneshot;

use crate::support::{
    Mail, NOT_FOUND, REFUSED, Site, USAGE, assert_has, column, drain, start, succeed,
};

const NO_RESULT: i32 = 9;
const TIMED_OUT: i32 = 10;

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "order", output = Value, unique = "{number}")]
struct Order {
    number: u32,
}

/// Gives the value of its signal, or dies if that is `false`. The counter is of how often its step has run.
async fn shop() -> (Site, Arc<AtomicU32>, oneshot::Sender<()>) {
    let (site, reserved) = (Site::new().await, Arc::new(AtomicU32::new(0)));
    let count = Arc::clone(&reserved);
    let fulfil = move |_: Order, ctx: Context| {
        let count = Arc::clone(&count);
        async move {
            ctx.on_abort("apologise", Mail("sorry".into())).await?;
            ctx.step("reserve", async { JobResult::Ok(count.fetch_add(1, Ordering::SeqCst)) })
                .await?;
            let paid: Option<Value> = ctx.signal("paid").timeout(Duration::from_secs(3600)).await?;
            if paid == Some(false.into()) {
                return Err(JobError::permanent("declined"));
            }
            ctx.call_all("receipts", [Mail(1.into()), Mail(2.into())]).await?;
            Ok(Value::from(paid))
        }
    };
    let worker = start(site.worker().register(fulfil).register(succeed)).await;
    (site, reserved, worker)
}

async fn becomes(order: &JobHandle<Value>, state: JobState) {
    eventually(&state.to_string(), async || order.status().await.unwrap().state() == state).await;
}

async fn suspended(site: &Site, number: u32) -> JobHandle<Value> {
    let order = site.client.enqueue(Order { number }).await.unwrap();
    becomes(&order, JobState::Suspended).await;
    order
}

#[tokio::test(flavor = "multi_thread")]
async fn a_suspended_job_shows_everywhere_with_what_it_waits_for() {
    let (site, _, _worker) = shop().await;
    site.run("suspended").ok().prints("No job is suspended.");
    let order = suspended(&site, 7).await;

    assert_has(
        &site.json("stats order")[0],
        &json!({ "suspended": 1, "waiting": 0, "delayed": 0 }),
    );
    site.run("suspended order").ok().prints(r#"signal "paid""#).prints(r#"{"number":7}"#);
    let listed = &site.json("suspended")[0];
    let wait = json!([{ "kind": "signal", "name": "paid", "until": listed["due_at"] }]);
    assert_has(listed, &json!({ "id": order.id(), "waiting_for": wait }));
    let shown = site.json("job order --unique 7");
    assert_has(&shown, &json!({ "state": "suspended", "waiting_for": wait, "children_left": 0 }));
    assert_eq!(column(&shown["timeline"], "name"), json!(["apologise", "reserve", "paid"]));
    assert_eq!(column(&shown["timeline"], "state"), json!(["open", "done", "open"]));
    site.run(&format!("job {order}")).ok().prints(r#"signal "paid""#).prints("compensation");
    site.run("queues delete order").fails(REFUSED, "1 unfinished job");

    let doctor = || site.run("doctor --ignore persistence");
    assert!(
        !doctor().ok().prints(r#"most often at: signal "paid""#).stdout.contains("unread-signal")
    );
    site.run(&format!("signal {order} payed")).ok();
    doctor().ok().prints("note unread-signal").prints(r#"has a signal "payed""#);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signal_reaches_a_job_however_it_is_named_and_the_result_is_its_output() {
    let (site, _, _worker) = shop().await;
    let orders = [suspended(&site, 0).await, suspended(&site, 1).await, suspended(&site, 2).await];
    site.run(&format!("result {} --timeout 50ms", orders[0])).fails(TIMED_OUT, "has not ended");
    let names =
        [orders[0].to_string(), format!("order {}", orders[1].id()), "order --unique 2".into()];

    for ((order, name), value) in orders.iter().zip(names).zip([r#"{"cents":␣5}"#, "-3", r#""x""#])
    {
        let sent = site.json(&format!("signal {name} paid {value}"));
        assert_eq!(
            sent,
            json!({ "queue": "order", "id": order.id(), "signal": "paid", "outcome": "stored" })
        );
        assert_eq!(site.run(&format!("result {order}")).ok().stdout.trim(), value.replace('␣', ""));
    }

    let result = site.json(&format!("result {}", orders[1]));
    assert_eq!(result, json!({ "queue": "order", "id": orders[1].id(), "output": -3 }));
    site.run(&format!("signal {} paid", orders[0])).fails(REFUSED, "too late");
    site.run(&format!("job {}", orders[0])).ok().prints("2 of 2 ended");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_or_repeated_signal_changes_nothing() {
    let (site, _, _worker) = shop().await;
    let order = suspended(&site, 1).await;
    for (words, code, message) in [
        (format!("{order} paid {{cents:5}}"), USAGE, "JSON"),
        (format!("{order} paid 1 2"), USAGE, "one word of JSON"),
        (format!("{order} --unique 1 paid"), USAGE, "give a queue"),
        (format!("order {}", order.id()), USAGE, "the signal's name"),
        ("order paid 1".into(), USAGE, "not a job's handle"),
        ("order --unique 2 paid".into(), NOT_FOUND, "holds the unique key"),
    ] {
        site.run(&format!("signal {words}")).fails(code, message);
    }
    for outcome in ["stored", "duplicate"] {
        assert_eq!(site.json(&format!("signal {order} note --id evt_1"))["outcome"], outcome);
    }

    let names = column(&site.json(&format!("job {order}"))["timeline"], "name");
    assert_eq!(names, json!(["apologise", "reserve", "paid", "note"]));
    site.run("cancel order --unique 1 --yes").ok();
    site.run(&format!("result {order}")).fails(NO_RESULT, "was cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compensated_job_is_replayed_only_in_a_way_that_was_chosen() {
    let (site, reserved, _worker) = shop().await;
    let order = suspended(&site, 1).await;
    site.run(&format!("signal {order} paid false")).ok();
    site.run(&format!("result {order}")).fails(NO_RESULT, "declined");
    assert_eq!(site.json("dead list order")[0]["compensated"], true);

    site.run(&format!("dead replay {order}")).fails(REFUSED, "--resume or --restart");
    site.run("dead replay order --all --yes")
        .fails(0, "Skipped 1 compensated job")
        .prints("Replayed 0");
    site.run(&format!("dead replay {order} --resume")).ok().prints("Replayed 1");
    site.run(&format!("result {order}")).fails(NO_RESULT, "declined");
    assert_eq!(reserved.load(Ordering::SeqCst), 1);

    site.run(&format!("dead replay {order} --restart")).fails(REFUSED, "forget the steps");
    site.run(&format!("dead replay {order} --restart --yes")).ok().prints("Replayed 1");
    becomes(&order, JobState::Suspended).await;
    assert_eq!(reserved.load(Ordering::SeqCst), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_output_and_progress_with_bytes_or_integer_keys_are_shown_as_json() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "mail", output = BTreeMap<u32, CString>)]
    struct Digest;

    let site = Site::new().await;
    let job = site.client.enqueue(Digest).await.unwrap();
    let digest = async |_: Digest, ctx: Context| {
        ctx.progress(BTreeMap::from([(1, c"a")])).await?;
        JobResult::Ok(BTreeMap::from([(7, c"bc".to_owned())]))
    };
    drain(site.worker().register(digest)).await;

    let shown = json!({ "progress": { "1": "0x61" }, "output": { "7": "0x6263" } });
    assert_has(&site.json(&format!("job {job}")), &shown);
    site.run(&format!("job {job}")).ok().prints(r#"{"1":"0x61"}"#).prints(r#"{"7":"0x6263"}"#);
}
