//! One job's page.

use std::{collections::BTreeMap, ffi::CString, time::Duration};

use rillwork::{Context, Job, JobError, JobHandle, JobResult, NewJob, Priority};
use serde::{Deserialize, Serialize};

use crate::support::{Answer, GROUP, MARKUP, QUEUE, Site, Task, drain, task};

async fn page<T>(site: &Site, job: &JobHandle<T>) -> Answer {
    site.get(&format!("/job?job={job}")).await
}

#[tokio::test]
async fn a_job_in_format_1_has_a_page_though_it_has_no_log() {
    let site = Site::start().await;
    site.server.run(&["HSET", "rill:{task}:meta", "format", "1"]);
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let job = site.client.enqueue(task("")).await.unwrap();
    page(&site, &job).await.says(&["Waits for a worker"]);
}

#[tokio::test]
async fn the_timeline_has_each_failure_and_ends_in_the_present_state() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.create_group(QUEUE, "audit").await.unwrap();
    let job = site.client.enqueue(task("")).key(MARKUP).header("note", MARKUP);
    let job = job.priority(Priority::High).max_retries(29).await.unwrap();
    let fail =
        async |_: Task, ctx: Context| -> JobResult { Err(format!("no. {}", ctx.attempt()).into()) };
    drain(site.worker().name("alpha").register(fail)).await;

    let dead = page(&site, &job).await;
    dead.says(&["Enqueued", "Attempt 1 failed", "on alpha", "no. 1", "5 failed attempts not kept"]);
    dead.says(&["Attempt 7 failed", "no. 30", "Dead: exhausted", "UTC"]);
    dead.says(&[
        "Group crew dead Other group audit waiting Priority high Key",
        MARKUP,
        "note",
        MARKUP,
    ]);
    assert!(!dead.body.contains("<script>"));
    site.get(&dead.links("audit")[0]).await.says(&["Waits for a worker"]).lacks("Attempt");

    site.submit(&dead).await.says(&["Replayed 1 dead letter."]);
    page(&site, &job).await.says(&["Waits for a worker"]).lacks("Purge");
}

#[tokio::test]
async fn a_traceback_shows_as_text_under_its_failure() {
    let site = Site::start().await;
    let job = site.client.enqueue(task("")).await.unwrap();
    let fail = async |_: Task, ctx: Context| -> JobResult {
        let error = JobError::from(format!("no. {}", ctx.attempt()));
        Err(if ctx.attempt() == 2 { error.with_traceback(MARKUP) } else { error })
    };
    drain(site.worker().register(fail)).await;

    let dead = page(&site, &job).await;
    dead.says(&["no. 1", "no. 2", "Traceback", MARKUP]);
    assert_eq!(dead.text().matches("Traceback").count(), 1);
    assert!(!dead.body.contains("<script>"));
}

#[tokio::test]
async fn delayed_cancelled_and_running_jobs_show_as_such() {
    let site = Site::start().await;
    let later = site.client.enqueue(task("")).delay(Duration::from_secs(9000)).await.unwrap();
    page(&site, &later).await.says(&["delayed", "Enqueued", "Due in 2h "]);
    let now = site.client.enqueue(task("")).await.unwrap();
    let _holder = site.hold(1).await;
    page(&site, &now).await.says(&["Running on holder"]);
    later.cancel().await.unwrap();
    page(&site, &later).await.says(&["Cancelled", "does not keep the payload"]);
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "sum", output = Vec<u32>)]
struct Sum(u32, u32);

#[tokio::test]
async fn a_job_that_is_done_shows_its_output() {
    let site = Site::start().await;
    let job = site.client.enqueue(Sum(20, 22)).await.unwrap();
    let add = async |Sum(a, b), ctx: Context| -> JobResult<Vec<u32>> {
        ctx.progress("half way").await?;
        Ok(vec![a + b])
    };
    drain(site.worker().register(add)).await;
    let done = page(&site, &job).await;
    done.says(&["Done", r#"Progress "half way""#, "Output [ 42 ]"]).lacks("o record");
    assert!(done.body.contains("badge good"));
}

#[tokio::test]
async fn a_plain_job_that_is_nowhere_has_no_record_however_it_ended() {
    let site = Site::start().await;
    let jobs = site.run(["", "no"]).await;
    assert_eq!(site.client.dead_letters(QUEUE, GROUP).purge_all().await.unwrap(), 1);

    for job in &jobs {
        let page = page(&site, job).await;
        page.says(&["no record", "No record", "purged", "Group crew no record"]);
        page.lacks("done").lacks("Done").lacks("Output");
        assert!(!page.body.contains("good\""), "{}", page.body);
    }
}

#[tokio::test]
async fn a_payload_keeps_its_numbers_and_a_long_one_says_that_it_is_cut() {
    let site = Site::start().await;
    let enqueue = async |json: String| {
        let job = NewJob::json(QUEUE, "any", json).unwrap();
        site.client.enqueue_all([job]).await.unwrap().remove(0)
    };
    let exact = enqueue(r#"{"z":12345678901234567890123,"a":1.10}"#.into()).await;
    page(&site, &exact).await.says(&[r#"{ "z" : 12345678901234567890123 , "a" : 1.10 }"#]);
    let long = page(&site, &enqueue(format!("\"{}\"", "é".repeat(400_000))).await).await;
    assert!(long.says(&["first 65,536 characters"]).body.len() < 200_000);
}

#[tokio::test]
async fn an_id_is_searched_for_in_every_queue_or_in_one() {
    let site = Site::start().await;
    let id = site.client.enqueue(task("findable")).await.unwrap().id();
    site.get(&format!("/job?job=+{id}+")).await.says(&["findable"]);

    site.client.create_group("other", GROUP).await.unwrap();
    site.get(&format!("/job?job={id}")).await.says(&["findable"]);
    site.get(&format!("/job?job={id}&queue=task")).await.says(&["findable"]);
    let missing = site.ask(&format!("/job?job={id}&queue=other")).await;
    assert_eq!(missing.says(&["There is no job"]).status, 404);
}

#[tokio::test]
async fn a_handle_that_the_queue_cannot_have_issued_is_not_found() {
    let site = Site::start().await;
    site.run([""]).await;
    let invented = "task~0~01900000-0000-7000-8000-000000000000~1~0~9999999999999-0";
    let answer = site.ask(&format!("/job?job={invented}")).await;
    assert_eq!(answer.says(&["neither job"]).status, 404);
}

#[tokio::test]
async fn attempts_from_before_each_replay_stay_in_the_timeline() {
    let site = Site::start().await;
    let job = site.client.enqueue(task("")).await.unwrap();
    for run in ["first", "second"] {
        let fail = move |_: Task, ctx: Context| async move {
            JobResult::<()>::Err(format!("{run} run, no. {}", ctx.attempt()).into())
        };
        drain(site.worker().register(fail)).await;
        site.submit(&page(&site, &job).await).await;
    }

    let page = page(&site, &job).await;
    page.says(&[
        "Attempt 1 failed",
        "first run, no. 1",
        "first run, no. 2",
        "Dead: exhausted",
        "UTC",
        "Replayed",
    ]);
    page.says(&[
        "UTC Replayed",
        "UTC Attempt 1 failed",
        "second run, no. 2",
        "Dead:",
        "Replayed",
        "Waits for a worker",
    ]);
    let stored = job.job().await.unwrap().unwrap();
    assert!(stored.history().is_empty() && stored.failures() == 0);
    let [first, second] = &stored.past_runs()[..] else { panic!("{stored:?}") };
    assert_eq!((first.number(), second.number(), second.error()), (1, 2, "second run, no. 2"));
    assert!(first.died_at() <= first.replayed_at() && first.replayed_at() <= second.died_at());
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "digest", output = BTreeMap<u32, CString>)]
struct Digest;

#[tokio::test]
async fn bytes_and_integer_keys_are_shown_in_an_output_and_in_progress() {
    let site = Site::start().await;
    let job = site.client.enqueue(Digest).await.unwrap();
    let digest = async |_: Digest, ctx: Context| {
        ctx.progress(BTreeMap::from([(1, c"a")])).await?;
        JobResult::Ok(BTreeMap::from([(7, c"bc".to_owned())]))
    };
    drain(site.worker().register(digest)).await;
    page(&site, &job).await.says(&[r#"Progress { "1" : "0x61" }"#, r#"Output { "7" : "0x6263" }"#]);
}

#[tokio::test]
async fn the_heading_has_each_groups_state_where_they_differ() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.create_group(QUEUE, "audit").await.unwrap();
    let job = site.client.enqueue(task("")).track().await.unwrap();
    page(&site, &job).await.says(&[&format!("{} waiting Cancel", job.id())]);

    drain(site.worker().register(async |_: Task, _: Context| Ok(()))).await;
    let fail = async |_: Task, _: Context| -> JobResult { Err("no".into()) };
    drain(rillwork::Worker::new("audit").client(site.client.clone()).register(fail)).await;
    page(&site, &job).await.says(&[&format!("{} done in crew dead in audit", job.id())]);
}

#[tokio::test]
async fn a_letter_that_the_cap_has_dropped_has_no_record() {
    let site = Site::start().await;
    let jobs = site.run(["no", "no"]).await;
    site.client.dead_letters(QUEUE, GROUP).set_cap(1).await.unwrap();
    assert!(!page(&site, &jobs[0]).await.says(&["no record"]).body.contains("good\""));
}
