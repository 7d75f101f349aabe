//! Pausing and limiting a group, hastening and cancelling a job, and steering a schedule.

use std::time::Duration;

use rillwork::{Context, JobError, JobResult, JobState, Limits, NewJob, Schedule};
use rillwork_web::Dashboard;
use testbed::eventually;

use crate::support::{GROUP, QUEUE, Site, Task, task};

const HOUR: Duration = Duration::from_secs(3600);
const PAGE: &str = "/queue?queue=task@crew";

async fn with_group() -> Site {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site
}

#[tokio::test]
async fn a_group_is_paused_for_good_or_for_a_time_and_resumed() {
    let site = with_group().await;
    let is_paused = async || site.client.stats(QUEUE, GROUP).await.unwrap().is_paused();
    let paused = site.press(&site.get(&format!("{PAGE}&range=6h")).await, "Pause").await;
    paused.says(&["Paused the group", "lasts until it is resumed", "6h ago"]);
    assert!(is_paused().await);
    let resumed = site.press(&paused, "Resume").await;
    resumed.says(&["Resumed the group"]).lacks("is paused");
    assert!(!is_paused().await);

    let bad = site.send_form(&resumed, "Pause", &[("seconds", "-1")]).await;
    assert_eq!(bad.says(&["number of seconds"]).status, 400);
    let timed = site.send_form(&resumed, "Pause", &[("seconds", "9030")]).await;
    site.follow(&timed).await.says(&["The pause ends in 2h 30m", "UTC"]);
}

#[tokio::test]
async fn the_form_of_limits_keeps_what_is_not_changed_and_can_be_reset() {
    let site = with_group().await;
    let millis = Duration::from_millis;
    let declared =
        (Limits::new().rate(5, millis(1100)).also_rate(90, HOUR).burst(3).concurrency(7))
            .per_key_rate(1, millis(7))
            .per_key_concurrency(2)
            .per_tenant_rate(4, millis(2300))
            .also_per_tenant_rate(50, HOUR)
            .per_tenant_concurrency(6)
            .strict_priority(millis(30_100));
    let worker = site.worker().limits(QUEUE, declared).register(async |_: Task, _: Context| Ok(()));
    crate::support::drain(worker).await;
    let limits = site.client.limits(QUEUE, GROUP);

    let form = site.get(&site.get(PAGE).await.links("Change")[0]).await;
    for (change, words) in [(("burst", "0"), "burst"), (("key_seconds", ""), "number of seconds")] {
        assert_eq!(site.send_form(&form, "Save", &[change]).await.says(&[words]).status, 400);
    }
    assert_eq!(limits.get_override().await.unwrap(), None);
    let saved = site.follow(&site.send_form(&form, "Save", &[("concurrency", " 9 ")]).await).await;
    saved.says(&["Saved the limits", "They override", "Concurrency 9"]);
    assert_eq!(limits.get().await.unwrap(), declared.concurrency(9));

    let form = site.get(&saved.links("Change")[0]).await;
    let reset =
        site.press(form.says(&["workers declare", "Concurrency 7"]), "Reset to these").await;
    reset.says(&["in force again", "Concurrency 7"]).lacks("They override");
    assert_eq!(limits.get_override().await.unwrap(), None);
}

#[tokio::test]
async fn delayed_jobs_and_retries_are_run_now_from_the_list_and_from_their_page() {
    let site = with_group().await;
    let later = site.client.enqueue(task("")).delay(HOUR).track().await.unwrap();
    let failing = site.client.enqueue(task("once")).track().await.unwrap();
    let fail_once = async |Task(error), ctx: Context| -> JobResult {
        if error.is_empty() || ctx.attempt() > 1 {
            Ok(())
        } else {
            Err(JobError::retry_after(HOUR, error))
        }
    };
    tokio::spawn(site.worker().register(fail_once).run_until(std::future::pending::<()>()));
    eventually("the retry is stored", async || site.counts().await[2] == 2).await;

    let list = "/delayed?queue=task&list=later";
    let (first, second) = (site.get(list).await, site.get(list).await);
    site.press(&first, "Run now").await.says(&["The job is due now.", "Delayed"]);
    later.result().timeout(testbed::DEADLINE).await.unwrap();
    let late = site.send_form(&second, "Run now", &[]).await;
    assert_eq!(late.says(&["too late", "Go back"]).status, 409);

    let page = site.get(&format!("/job?job={failing}")).await;
    site.press(&page, "Run now").await.says(&["The job is due now.", &failing.id().to_string()]);
    failing.result().timeout(testbed::DEADLINE).await.unwrap();
}

#[tokio::test]
async fn a_job_is_cancelled_from_a_list_which_follows_again() {
    let site = Site::start().await;
    let jobs = (1..=2).map(|hours| NewJob::new(task("")).delay(HOUR * hours));
    let jobs = site.client.enqueue_all(jobs).await.unwrap();
    let question = site.get(&site.get("/delayed?queue=task").await.links("Cancel")[0]).await;
    for _ in 0..2 {
        assert_eq!(
            site.submit(&question).await.says(&["Cancelled the job.", "Delayed"]).jobs().len(),
            1
        );
    }
    assert_eq!(jobs[0].status().await.unwrap().state(), JobState::Cancelled);
}

#[tokio::test]
async fn a_schedule_is_paused_resumed_and_triggered_once_by_a_double_click() {
    let site = with_group().await;
    site.client.set_schedule(Schedule::cron("yearly", "@yearly", task(""))).await.unwrap();
    let paused = site.press(&site.get("/schedules").await, "Pause").await;
    let resumed =
        site.press(paused.says(&["Paused the schedule", "yearly task Paused"]), "Resume").await;
    resumed.says(&["Resumed the schedule", "yearly task Active", "never"]);

    let (_, triggered) =
        tokio::join!(site.press(&resumed, "Run now"), site.press(&resumed, "Run now"));
    triggered.says(&["Enqueued the schedule's job"]);
    assert_eq!(site.counts().await[0], 1);
    site.press(&triggered, "Run now").await;
    assert_eq!(site.counts().await[0], 2);

    site.client.schedules(QUEUE).delete("yearly").await.unwrap();
    assert_eq!(site.send_form(&triggered, "Pause", &[]).await.says(&["no schedule"]).status, 404);
}

#[tokio::test]
async fn every_change_is_under_the_guards() {
    let mut site = with_group().await;
    let job = site.client.enqueue(task("")).delay(HOUR).await.unwrap();
    site.client.set_schedule(Schedule::cron("yearly", "@yearly", task(""))).await.unwrap();
    let changes = [
        format!("{PAGE}&do=pause"),
        format!("{PAGE}&do=limit&concurrency=1"),
        format!("/run-now?job={job}"),
        "/schedule?queue=task&schedule=yearly&do=trigger".to_owned(),
        "/progress?id=1".to_owned(),
    ];
    let open = Dashboard::new(site.client.clone());
    for (dashboard, method, header, statuses) in [
        (open.clone(), "GET", ("accept", "*/*"), &[200, 404, 405][..]),
        (open.clone(), "POST", ("sec-fetch-site", "cross-site"), &[403]),
        (open.clone().token("secret"), "POST", ("authorization", "Bearer guess"), &[401]),
        (open.read_only(true), "POST", ("sec-fetch-site", "same-origin"), &[403]),
    ] {
        site.router = dashboard.router();
        for path in &changes {
            let status = site.send(method, path, &[header]).await.status.as_u16();
            assert!(statuses.contains(&status), "{method} {path}: {status}");
        }
    }
    assert_eq!(site.counts().await, [0, 0, 1, 0]);
    assert!(!site.client.stats(QUEUE, GROUP).await.unwrap().is_paused());
    assert_eq!(site.client.limits(QUEUE, GROUP).get_override().await.unwrap(), None);

    for path in [PAGE, "/delayed", "/schedules", &format!("/job?job={job}")] {
        let page = site.get(path).await;
        assert!(!page.lacks("Change").lacks("Cancel").body.contains(r#"method="post""#), "{path}");
    }
    assert_eq!(site.ask("/limits?queue=task").await.status, 403);
}
