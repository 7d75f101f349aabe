//! Listing by a scan.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rillwork::{Client, ErrorKind, JobCursor, JobState, Limits, NewJob, Priority};
use testbed::{Cluster, eventually};

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Task, server_and_client, worker},
};

#[tokio::test]
async fn a_job_is_listed_in_every_state_with_what_is_known_of_it() {
    let (_server, client) = server_and_client().await;
    client.set_keep_finished(MAIL, HOUR).await.unwrap();
    let (jobs, _running) = one_in_each_state(&client, "ada").await;
    let all: Vec<_> = jobs.keys().cloned().collect();
    assert_eq!(states(client.jobs(MAIL)).await, all);
    assert_eq!(states(client.jobs(MAIL).tag("to-ada")).await, all);
    for (name, handle) in &jobs {
        let (state, status) = (name.parse().unwrap(), handle.status().await.unwrap());
        for selection in [client.jobs(MAIL), client.all_jobs().tag("to-ada")] {
            let page = selection.state(state).kind(MAIL).await.unwrap();
            let [job] = &page[..] else { panic!("{} are {name}", page.len()) };
            assert_eq!(job.handle().to_string(), handle.to_string());
            assert_eq!(job.decode::<Mail>().unwrap().to, "ada");
            assert_eq!((job.due_at(), job.error()), (status.due_at(), status.error()), "{name}");
            assert_eq!(job.ended_at().is_some(), state.has_ended(), "{name}");
            assert_eq!(job.group().is_none(), ["delayed", "blocked"].contains(&&**name));
            assert_eq!(job.worker().is_some(), ["running", "done", "dead"].contains(&&**name));
        }
    }
    let two = client.jobs(MAIL).state(JobState::Dead).state(JobState::Running);
    assert_eq!(states(two).await, ["dead", "running"]);
}

#[tokio::test]
async fn pages_have_every_job_once_whatever_their_size_and_wherever_the_jobs_wait() {
    for is_format_1 in [false, true] {
        let (server, client) = server_and_client().await;
        if is_format_1 {
            begin_in_format_1(&server, QUEUE);
        }
        let limits = Limits::new().per_key_concurrency(1);
        let hang = async |_: Task, _| std::future::pending::<rillwork::JobResult>().await;
        let _running = Running::start(worker(&client).limits(QUEUE, limits).register(hang)).await;
        let due = std::time::SystemTime::now() + HOUR;
        let job = |n: u32| match n % 3 {
            0 => NewJob::new(Task(n)).at(due),
            1 => NewJob::new(Task(n)).key("low").priority(Priority::Low),
            _ => NewJob::new(Task(n)).key(format!("key-{}", n % 2)),
        };
        client.enqueue_all((0..600).map(job)).await.unwrap();
        eventually("all are set aside", async || {
            let unread = server.try_query::<u64>(&["XLEN", "rill:{task}:stream"]).unwrap();
            unread < 10 && client.stats(QUEUE, GROUP).await.unwrap().running() == 3
        })
        .await;
        client.pause(QUEUE, GROUP).await.unwrap();
        for limit in [1, 7, 250, 1000] {
            for (selection, step) in [(client.jobs(QUEUE), 1), (client.jobs(QUEUE).key("low"), 3)] {
                let found = paged(&selection, limit).await;
                let mut found: Vec<_> =
                    found.iter().map(|job| job.decode::<Task>().unwrap().0).collect();
                found.sort_unstable();
                assert_eq!(found, (step / 3..600).step_by(step as usize).collect::<Vec<_>>());
            }
        }
    }
}

#[tokio::test]
async fn a_cursor_loses_no_job_when_those_before_it_go() {
    let (_server, client) = server_and_client().await;
    let due = std::time::SystemTime::now() + HOUR;
    client.enqueue_all((0..30).map(|n| NewJob::new(Task(n)).at(due))).await.unwrap();
    let (mut seen, mut after) = (0, None);
    loop {
        let page = client.jobs(QUEUE).limit(4).after(after).await.unwrap();
        for job in &page {
            job.handle().cancel().await.unwrap();
        }
        (seen, after) = (seen + page.len(), page.next());
        if after.is_none() {
            break;
        }
    }
    assert_eq!(seen, 30);
}

#[tokio::test]
async fn each_filter_picks_its_jobs() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(1)).key("a b").tenant("acme").await.unwrap();
    let first = client.jobs(QUEUE).await.unwrap()[0].enqueued_at();
    let between = first + Duration::from_millis(1);
    eventually("time passes", async || {
        client.server_time().await.unwrap() > between + Duration::from_millis(20)
    })
    .await;
    client.enqueue(Task(4711)).tenant("zeta").await.unwrap();
    let jobs = || client.jobs(QUEUE);
    assert_eq!(numbers(jobs().key(" a b\n")).await, [1]);
    assert_eq!(numbers(jobs().tenant("zeta ")).await, [4711]);
    assert_eq!(numbers(jobs().containing("471")).await, [4711]);
    assert_eq!(numbers(jobs().until(between)).await, [1]);
    assert_eq!(numbers(jobs().since(between)).await, [4711]);
    assert_eq!(numbers(jobs().since(first).kind("task")).await, [1, 4711]);
    assert!(numbers(jobs().kind("other")).await.is_empty());

    // As Python writes it, by a plain XADD.
    let payload = r#"{"to": "Zo\u00eb \"Z\" Smith"}"#;
    server.run(&["XADD", "rill:{task}:stream", "*", "payload", payload]);
    let page = jobs().containing("ZOË \"z\"").await.unwrap();
    assert_eq!(page.iter().map(|job| job.payload_json()).collect::<Vec<_>>(), [payload]);
    assert_eq!(page[0].handle().status().await.unwrap().state(), JobState::Waiting);
}

#[tokio::test]
async fn text_is_found_in_errors_also_from_before_a_replay() {
    let (_server, client) = server_and_client().await;
    let (_, _running) = one_in_each_state(&client, "ada").await;
    assert_eq!(states(client.jobs(MAIL).containing("IS BUSY")).await, ["retrying"]);
    assert_eq!(states(client.jobs(MAIL).containing("is unknown")).await, ["dead"]);
    client.jobs(MAIL).replay().await.unwrap();
    assert_eq!(states(client.jobs(MAIL).containing("is unknown")).await, ["waiting"]);
}

#[tokio::test]
async fn a_job_comes_once_for_each_group_that_has_it() {
    let (_server, client) = server_and_client().await;
    for group in ["a", "b"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    client.enqueue_all((0..5).map(|n| NewJob::new(Task(n)).tag("all"))).await.unwrap();
    client.enqueue(Task(9)).tag("all").delay(HOUR).await.unwrap();
    for selection in [
        client.jobs(QUEUE),
        client.jobs(QUEUE).tag("all"),
        client.all_jobs().kind("task").tag("all"),
    ] {
        for limit in [1, 3, 100] {
            let found = paged(&selection, limit).await;
            let of = |group| found.iter().filter(|job| job.group() == group).count();
            assert_eq!([of(Some("a")), of(Some("b")), of(None)], [5, 5, 1]);
        }
        assert_eq!(paged(&selection.group("b"), 2).await.len(), 6);
    }
}

#[tokio::test]
async fn a_scan_says_how_far_it_has_got_and_can_stop_early() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..2000).map(Task)).await.unwrap();
    let selection = client.jobs(QUEUE).containing("1999");
    assert_eq!(selection.estimate().await.unwrap(), 2000);
    let told = Arc::new(Mutex::new(Vec::new()));
    let report = {
        let told = told.clone();
        move |it: rillwork::ScanProgress| told.lock().unwrap().push(it.scanned())
    };
    let part = selection.clone().within(Duration::ZERO).on_progress(report.clone()).await.unwrap();
    assert_eq!((part.len(), part.progress().scanned()), (0, 250));
    let rest = selection.after(part.next()).on_progress(report).await.unwrap();
    assert_eq!((rest.len(), rest.progress().scanned(), rest.next()), (1, 2000, None));
    let told = told.lock().unwrap();
    assert!(told.is_sorted() && told.len() >= 8, "{told:?}");
}

#[tokio::test]
async fn all_queues_and_their_shards_are_searched_on_a_cluster() {
    let cluster = Cluster::start();
    let client = Client::connect(cluster.url()).await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.set_keep_finished(QUEUE, HOUR).at_most(50).await.unwrap();
    client.raise_shards(QUEUE, 4).await.unwrap();
    let task = |n: u32| NewJob::new(Task(n)).key(n.to_string()).tag("to-ada");
    client.enqueue_all((0..40).map(task)).await.unwrap();
    client.enqueue(mail(1, "ada", Act::Succeed)).await.unwrap();
    for selection in [client.all_jobs(), client.all_jobs().tag("to-ada")] {
        assert_eq!(paged(&selection, 6).await.len(), 41);
        assert_eq!(paged(&selection.group(GROUP), 6).await.len(), 40);
    }
    assert_eq!(client.jobs(QUEUE).cancel().await.unwrap(), 40);
    assert_eq!(states(client.jobs(QUEUE)).await, ["cancelled"; 40]);
    assert_eq!(client.all_jobs().tag("to-ada").erase().await.unwrap(), 41);
    assert!(client.all_jobs().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_bad_search_is_refused_with_its_cause() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    let jobs = || client.jobs(QUEUE);
    for (selection, kind, cause) in [
        (client.jobs("tusk"), ErrorKind::UnknownQueue, "tusk"),
        (jobs().group("idlers"), ErrorKind::UnknownGroup, "idlers"),
        (jobs().tag(" "), ErrorKind::InvalidInput, "the tag is 0 bytes"),
        (jobs().containing(""), ErrorKind::InvalidInput, "text to search for"),
        (jobs().tenant(""), ErrorKind::InvalidInput, "tenant to search for"),
    ] {
        for error in [selection.clone().await.unwrap_err(), selection.erase().await.unwrap_err()] {
            assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
        }
    }
    assert!(jobs().limit(0).await.unwrap_err().to_string().contains("1 to 1000"));
    assert!(
        jobs().limit(1).erase().await.unwrap_err().to_string().contains("every job that matches")
    );
    let cursor = jobs().limit(1).await.unwrap().next().unwrap().to_string();
    assert!(cursor.replacen('~', "x~", 1).parse::<JobCursor>().is_err());
    assert_eq!(numbers(jobs()).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_cursor_of_a_search_with_other_tags_is_refused() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..3).map(|n| NewJob::new(Task(n)).tag("red").tag("big"))).await.unwrap();
    let jobs = || client.jobs(QUEUE);
    let searches = [jobs(), jobs().tag("red"), jobs().tag("big")];
    for (begun, first) in searches.iter().enumerate() {
        let cursor = first.clone().limit(1).await.unwrap().next();
        for (resumed, second) in searches.iter().enumerate() {
            let rest = second.clone().after(cursor.clone()).await.map(|page| page.len());
            if resumed == begun {
                assert_eq!(rest.unwrap(), 2);
            } else {
                let error = rest.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidInput);
                assert!(error.to_string().contains("other tags"), "{error}");
            }
        }
    }
}
