//! The doctor's checks as a dashboard uses them. The command's tests cover each cause.

use rillwork::{Cause, Finding, NewJob, Severity};

use crate::support::{GROUP, QUEUE, Seen, drain, server_and_client, worker};

fn summary(findings: &[Finding]) -> Vec<(Severity, Cause, Option<&str>)> {
    findings.iter().map(|finding| (finding.severity(), finding.cause(), finding.group())).collect()
}

#[tokio::test]
async fn with_no_sample_it_reads_no_job_and_still_finds_what_the_counts_tell() {
    let (server, client) = server_and_client().await;
    client.enqueue_all([NewJob::json(QUEUE, "mistyped", "1").unwrap()]).await.unwrap();
    drain(worker(&client).unhandled_timeout(std::time::Duration::ZERO).register(Seen::new())).await;
    client.create_group(QUEUE, "audit").await.unwrap();
    client.pause(QUEUE, "audit").await.unwrap();
    let counts = client.queue_info(QUEUE).await.unwrap().stats().await.unwrap();
    let examine = || client.examine(QUEUE, counts.clone());

    server.reset_stats();
    let quick = examine().sample(0).await.unwrap();
    assert_eq!(server.calls("xrange") + server.calls("xrevrange"), 0);
    assert!(server.calls("evalsha") <= 4, "{:?}", server.command_calls());
    assert!(summary(&quick).contains(&(Severity::Problem, Cause::Paused, Some("audit"))));
    assert!(summary(&quick).contains(&(Severity::Note, Cause::DeadLetters, Some(GROUP))));

    let thorough = examine().group(GROUP).await.unwrap();
    assert!(thorough.iter().all(|finding| finding.group() == Some(GROUP)));
    let further: Vec<_> = thorough.into_iter().filter(|finding| !quick.contains(finding)).collect();
    assert_eq!(summary(&further), [(Severity::Problem, Cause::UnknownKind, Some(GROUP))]);
}
