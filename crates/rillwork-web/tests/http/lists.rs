//! Workers, pending jobs, delayed jobs and schedules.

use std::time::Duration;

use futures_util::FutureExt;
use rillwork::{Context, JobError, JobResult, NewJob, Schedule};
use testbed::eventually;

use crate::support::{GROUP, MARKUP, QUEUE, Site, Task, page_sizes, task};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_worker_is_listed_with_its_jobs_and_then_as_silent() {
    let site = Site::start().await;
    site.client.enqueue_all([task(""), task("")]).await.unwrap();
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let proxy = testbed::Proxy::start(site.server.port());
    let stuck = async |_: Task, _: Context| std::future::pending::<JobResult>().await;
    let worker = site.worker().client(rillwork::Client::connect(proxy.url()).await.unwrap());
    let worker = worker.name("alpha").lease(Duration::from_secs(3)).register(stuck);
    tokio::spawn(worker.run_until(std::future::pending::<()>()));

    site.comes_to_say("/workers", "crew Alive task 2").await;
    site.get("/workers").await.says(&["alpha", "3s"]);
    drop(proxy);
    site.comes_to_say("/workers", "crew Silent task 2").await;
}

#[tokio::test]
async fn a_live_worker_is_marked_with_its_overdue_attempts_on_all_queues() {
    let site = Site::start().await;
    let now = jiff::Timestamp::now().as_millisecond();
    for queue in ["other", QUEUE] {
        site.client.create_group(queue, GROUP).await.unwrap();
        for (worker, seen, overdue) in [("dead", 1, 7), ("stuck", now, 2), ("well", now, 0)] {
            let key = format!("rill:{{{queue}}}:group:crew:workers");
            site.server.run(&["HSET", &key, worker, &format!("3600000 {seen} {seen} 0 {overdue}")]);
        }
    }

    let all = site.get("/workers").await;
    all.says(&["dead crew Silent", "stuck crew 4 overdue", "well crew Alive", "never yields"]);
    site.get("/queue?queue=task").await.says(&["stuck crew 2 overdue"]);
}

#[tokio::test]
async fn pending_jobs_are_paged_with_their_worker_and_payload() {
    let site = Site::start().await;
    let large = task(&"x".repeat(20_000));
    site.client
        .enqueue_all([large].into_iter().chain((0..59).map(|_| task(MARKUP))))
        .await
        .unwrap();
    let _holder = site.hold(60).await;

    let all = site.get("/pending").await;
    all.says(&["task crew 60 jobs", "20,003 bytes", MARKUP, "holder"]);
    assert!(all.jobs().len() == 5 && !all.body.contains("<script>"));
    assert_eq!(page_sizes(&site, &all.links("Show all")[0]).await, [50, 10]);
}

#[tokio::test]
async fn delayed_jobs_are_listed_once_for_a_queue_and_retries_for_each_group() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.create_group(QUEUE, "audit").await.unwrap();
    let later = (0..55).map(|hours| NewJob::new(task("")).delay(HOUR * (hours + 2) + HOUR / 2));
    site.client.enqueue_all(later).await.unwrap();
    site.client.enqueue(task(MARKUP)).await.unwrap();
    let fail =
        async |Task(error), _: Context| -> JobResult { Err(JobError::retry_after(HOUR, error)) };
    tokio::spawn(site.worker().register(fail).run_until(std::future::pending::<()>()));
    eventually("the retry is stored", async || site.counts().await[2] == 56).await;

    let all = site.get("/delayed").await;
    all.says(&["Enqueued for later", "in 2h ", "task crew Retries", MARKUP, MARKUP, "1 in "]);
    assert!(all.jobs().len() == 6 && !all.body.contains("<script>"));
    assert_eq!(page_sizes(&site, &all.links("Show all")[0]).await, [50, 5]);
    site.get("/delayed?queue=task@audit").await.lacks("Retries and snoozes");
}

#[tokio::test]
async fn a_list_of_all_queues_says_how_many_it_leaves_out() {
    let site = Site::start().await;
    let job = |number| NewJob::json(&format!("q{number:02}"), "any", "1").unwrap().delay(HOUR);
    site.client.enqueue_all((0..13).chain(3..13).map(job)).await.unwrap();
    let all = site.get("/delayed").await;
    assert!(all.links("q02").is_empty() && all.links("q03").len() == 1);
    all.says(&["Not shown: 3 shorter lists"]);
    assert_eq!(site.get("/delayed?queue=q02").await.jobs().len(), 1);
}

#[tokio::test]
async fn schedules_show_their_timing_state_and_last_job() {
    let site = Site::start().await;
    let nightly = Schedule::cron("nightly", "30 2 * * *", task("")).time_zone("Europe/Berlin");
    site.client.set_schedule(nightly).await.unwrap();
    site.client
        .set_schedule(Schedule::every("hourly", HOUR, task("")).skip_overlap())
        .await
        .unwrap();
    let schedules = site.client.schedules(QUEUE);
    schedules.pause("hourly").await.unwrap();
    let job = schedules.trigger("nightly").await.unwrap().unwrap();

    let page = site.get("/schedules").await;
    page.says(&[
        "hourly task Paused task every 1h , never overlapping never –",
        "nightly task Active task 30 2 * * * Europe/Berlin",
    ]);
    site.get(&page.jobs()[0]).await.says(&[&job.id().to_string(), "waiting"]);
}

#[tokio::test]
async fn a_schedule_that_no_live_worker_declares_is_marked() {
    let site = Site::start().await;
    let worker = site.worker().schedule(Schedule::cron("yearly", "@yearly", task("")));
    let worker = worker.register(async |_: Task, _: Context| Ok(()));
    worker.run_until(site.comes_to_say("/schedules", "yearly task Active")).await.unwrap();
    site.comes_to_say("/schedules", "Orphaned task @yearly UTC , and no live worker declares it")
        .await;
}

#[tokio::test]
async fn a_worker_that_vanishes_shows_as_lost_until_it_is_back_and_one_that_stops_does_not() {
    let site = Site::start().await;
    site.client.enqueue(task("")).await.unwrap();
    let proxy = testbed::Proxy::start(site.server.port());
    let (stop, stopping) = tokio::sync::watch::channel(false);
    let stopped = move || {
        let mut stopping = stopping.clone();
        async move { _ = stopping.wait_for(|&is_time| is_time).await }
    };
    let (end, worker) = (stopped(), site.worker().name("alpha").lease(Duration::from_secs(2)));
    let worker = worker.register(move |_: Task, _: Context| stopped().map(JobResult::Ok));
    let worker = worker.client(rillwork::Client::connect(proxy.url()).await.unwrap());
    let running = tokio::spawn(worker.run_until(end));
    site.comes_to_say("/workers", "crew Alive task 1").await;
    proxy.blackhole();

    let spare = site.worker().name("spare").register(async |_: Task, _: Context| Ok(()));
    spare.run_until(site.comes_to_say("/workers", "crew Lost task 0")).await.unwrap();
    site.get("/queue?queue=task").await.says(&["alpha", "crew Lost"]).lacks("spare");

    proxy.restore();
    site.comes_to_say("/queue?queue=task", "crew Alive").await;
    site.get("/queue?queue=task").await.lacks("Lost");
    stop.send_replace(true);
    running.await.unwrap().unwrap();
    site.get("/queue?queue=task").await.lacks("alpha");
}

#[tokio::test]
async fn only_the_last_lost_workers_of_a_day_are_kept() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let an_hour_ago = jiff::Timestamp::now().as_millisecond() - 3_600_000;
    let key = "rill:{task}:group:crew:workers";
    site.server.run(&["HSET", key, "ancient", "1000 1 1 0 0"]);
    for number in 0..30 {
        let record = format!("1000 {an_hour_ago} {an_hour_ago} 0 0");
        site.server.run(&["HSET", key, &format!("w{number}"), &record]);
    }
    site.get("/workers").await.says(&["ancient crew Silent"]);

    site.run([""]).await;
    let lost = site.client.lost_workers(QUEUE, GROUP).await.unwrap();
    assert!(lost.len() == 10 && lost.iter().all(|worker| worker.name().starts_with('w')));
}

#[tokio::test]
async fn a_workers_jobs_are_linked() {
    let site = Site::start().await;
    site.client.enqueue_all([task("held"), task("held")]).await.unwrap();
    let _holder = site.hold(2).await;
    site.client.pause(QUEUE, GROUP).await.unwrap();
    site.client.enqueue(task("another's")).await.unwrap();
    site.server.run(&["XREADGROUP", "GROUP", GROUP, "other", "STREAMS", "rill:{task}:stream", ">"]);

    let holder = site.client.workers(QUEUE, GROUP).await.unwrap().remove(0);
    let on_all_queues = format!("/pending?worker={}", holder.name());
    for path in [&site.get("/workers").await.links("2")[0], &on_all_queues] {
        let page = site.get(path).await;
        assert_eq!(
            page.says(&[holder.name(), "has taken", "2 jobs"]).lacks("another's").jobs().len(),
            2
        );
    }
    site.get("/pending?worker=nobody").await.says(&["This worker holds no job"]);
}

#[tokio::test]
async fn an_emptied_later_page_leads_to_the_first_and_claims_nothing_of_it() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.run(["no"]).await;
    site.client.enqueue(task("")).await.unwrap();
    site.client.enqueue(task("")).delay(HOUR).await.unwrap();
    site.client.set_schedule(Schedule::cron("yearly", "@yearly", task(""))).await.unwrap();
    let _holder = site.hold(1).await;
    let far = "99999999999999.0.0";
    for (path, words) in [
        (format!("/pending?queue=task&after={far}"), "holder"),
        (format!("/delayed?queue=task&after={far}"), "Enqueued for later"),
        (format!("/suspended?queue=task&after={far}"), "No suspended jobs"),
        ("/dead?queue=task&from=1.0.0".to_owned(), "1 dead letter"),
        ("/schedules?page=2".to_owned(), "yearly"),
    ] {
        let page = site.get(&path).await;
        page.says(&["Nothing is left on this page"]).lacks("No ");
        site.get(&page.links("First page")[0]).await.says(&[words]);
    }
}

#[tokio::test]
async fn overdue_jobs_are_listed_for_all_queues_however_many_longer_lists_there_are() {
    let site = Site::start().await;
    let job = |number| NewJob::json(&format!("q{number:02}"), "any", "1").unwrap().delay(HOUR);
    site.client.enqueue_all((0..12).chain(0..12).map(job)).await.unwrap();
    let late = site.client.enqueue(task("late")).delay(HOUR).await.unwrap();
    site.server.run(&["ZINCRBY", "rill:{task}:delayed", "-7200000", &late.id().to_string()]);
    site.get("/delayed").await.says(&[
        "task Enqueued for later",
        "late",
        "ago Overdue",
        "Not shown: 3",
    ]);
}
