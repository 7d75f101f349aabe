//! A job that Redis has no record of is never called done.

use serde_json::json;

use crate::support::{Mail, NOT_FOUND, QUEUE, REFUSED, Site, assert_has};

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_job_that_is_nowhere_has_no_record_however_it_ended() {
    let site = Site::new().await;
    site.bury(["dead"]).await;
    let purged = site.json("dead list")[0]["handle"].as_str().unwrap().to_owned();
    assert_has(
        &site.json(&format!("job {purged}")),
        &json!({ "state": "dead", "inferred": false }),
    );
    site.run("dead purge mail --all --yes").ok();
    let succeeded = site.client.enqueue(Mail(json!(1))).await.unwrap().to_string();
    site.work_off().await;

    for job in [purged, succeeded] {
        let released =
            json!({ "state": "done", "states": { "senders": "done" }, "inferred": true });
        assert_has(&site.json(&format!("job {job}")), &released);
        let shown = site.run(&format!("job {job}"));
        shown.ok().prints("no record").prints("purged");
        assert!(!shown.stdout.contains("done"), "{shown:?}");
        site.run(&format!("cancel {job} --yes")).fails(REFUSED, "no record of job");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_tracked_job_is_done_in_another_group() {
    let site = Site::new().await;
    site.client.create_group(QUEUE, "audit").await.unwrap();
    let plain = site.client.enqueue(Mail(json!(1))).await.unwrap();
    let tracked = site.client.enqueue(Mail(json!(2))).track().await.unwrap();
    site.work_off().await;

    site.run(&format!("job {plain} --group audit")).ok().prints("no record in senders");
    site.run(&format!("job {tracked} --group audit")).ok().prints("done in senders");
    let fields = |words: String| site.json(&words);
    assert_has(&fields(format!("job {tracked}")), &json!({ "state": "done", "inferred": false }));
    let waiting = json!({ "state": "waiting", "inferred": false });
    assert_has(&fields(format!("job {plain} --group audit")), &waiting);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_that_the_queue_cannot_have_issued_is_not_found() {
    let site = Site::new().await;
    let job = site.client.enqueue(Mail(json!(1))).await.unwrap();
    let invented = "mail~0~01900000-0000-7000-8000-000000000000~1~0~9999999999999-0";
    site.run(&format!("job {job}")).ok().prints("waiting");

    site.run(&format!("job {invented}")).fails(NOT_FOUND, "neither job");
    site.run(&format!("cancel {invented} --yes")).fails(NOT_FOUND, "neither job");
}
