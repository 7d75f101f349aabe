//! Erasing leaves no copy, and disturbs no other job.

use std::time::{Duration, UNIX_EPOCH};

use rillwork::{
    Client, Context, Encryption, ErrorKind, JobError, JobResult, JobState, Limits, NewJob, Worker,
};
use testbed::{DEADLINE, eventually};

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker},
};

const SECRET: &str = "zelda";

#[tokio::test]
async fn no_key_has_a_copy_whatever_the_state_and_however_the_jobs_are_chosen() {
    for way in ["tag", "text", "handle"] {
        for takes_turns in [false, true] {
            let (server, client) = server_and_client().await;
            for group in [GROUP, "idle"] {
                client.create_group(MAIL, group).await.unwrap();
            }
            client.set_retention(MAIL, HOUR).await.unwrap();
            if takes_turns {
                client.set_keep_finished(MAIL, HOUR).await.unwrap();
                client
                    .limits(MAIL, GROUP)
                    .set_override(Limits::new().per_key_concurrency(1))
                    .await
                    .unwrap();
            }
            let (others, _first) = one_in_each_state(&client, "ada").await;
            let unique = client.enqueue(mail(0, SECRET, Act::Succeed)).unique(SECRET);
            let unique = unique.unique_for(HOUR).key(SECRET).tenant(SECRET).header("to", SECRET);
            let (jobs, _second) = one_in_each_state(&client, SECRET).await;
            let unique = unique.await.unwrap();
            assert!(copies(&server, SECRET).len() > 10);

            let erased = match way {
                "tag" => client.jobs(MAIL).tag(format!("to-{SECRET}")).erase().await.unwrap(),
                "text" => client.all_jobs().containing(SECRET).erase().await.unwrap(),
                _ => {
                    let each = jobs.values().chain([&unique]).map(rillwork::JobHandle::erase);
                    futures_util::future::try_join_all(each)
                        .await
                        .unwrap()
                        .iter()
                        .map(|&had| u64::from(had))
                        .sum()
                }
            };
            assert_eq!((erased, copies(&server, SECRET)), (10, Vec::new()), "{way} {takes_turns}");
            for (name, job) in &jobs {
                let wanted = if name == "done" { JobState::Unknown } else { JobState::Cancelled };
                assert_eq!(job.status().await.unwrap().state(), wanted, "{name}");
                assert!(!job.erase().await.unwrap(), "{name}");
            }
            // Only the first mail that waited has been run since.
            for (name, job) in others.iter().filter(|(name, _)| *name != "waiting") {
                assert_eq!(&job.status().await.unwrap().state().to_string(), name);
            }
        }
    }
}

#[tokio::test]
async fn a_running_handler_is_stopped_and_can_store_nothing_more() {
    let (server, client) = server_and_client().await;
    let seen = Seen::new();
    let handler = {
        let seen = seen.clone();
        move |job: Mail, ctx: Context| {
            let seen = seen.clone();
            async move {
                seen.add(job.order);
                if job.act == Act::Hang {
                    ctx.cancelled().await;
                    assert!(ctx.progress(&job.to).await.is_err());
                    seen.add(100);
                }
                JobResult::Ok(job.to)
            }
        }
    };
    let limits = Limits::new().per_key_concurrency(1);
    let running = Running::start(worker(&client).limits(MAIL, limits).register(handler)).await;
    let job = client.enqueue(mail(1, SECRET, Act::Hang)).key("k").await.unwrap();
    let next = client.enqueue(mail(2, "ada", Act::Succeed)).key("k").await.unwrap();
    seen.reaches(1).await;
    let (result, erased) = tokio::join!(job.result().timeout(DEADLINE), job.erase());
    assert_eq!((result.unwrap_err().kind(), erased.unwrap()), (ErrorKind::JobCancelled, true));
    assert_eq!(next.result().timeout(DEADLINE).await.unwrap(), "ada");
    seen.reaches(3).await;
    running.stop().await;
    assert_eq!(copies(&server, SECRET), Vec::<String>::new());
}

#[tokio::test]
async fn earlier_copies_go_though_no_worker_is_there_to_trim_them() {
    for is_format_1 in [false, true] {
        let (server, client) = server_and_client().await;
        if is_format_1 {
            begin_in_format_1(&server, QUEUE);
        }
        client.create_group(QUEUE, GROUP).await.unwrap();
        let job = client.enqueue(Task(1)).header("to", SECRET).await.unwrap();
        drain(worker(&client).register(async |_: Task, _| JobResult::<()>::Err("no".into()))).await;
        client.jobs(QUEUE).replay().await.unwrap();
        job.cancel().await.unwrap();
        assert!(!copies(&server, SECRET).is_empty());
        job.erase().await.unwrap();
        assert_eq!(copies(&server, SECRET), Vec::<String>::new());
        assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    }
}

#[tokio::test]
async fn a_parent_hears_of_an_erased_child_and_loses_its_output() {
    let (server, client) = server_and_client().await;
    let parent = async |task: Task, ctx: Context| -> JobResult {
        let child = ctx.call("child", mail(task.0, SECRET, Act::Succeed));
        let child = if task.0 == 0 { child.delay(HOUR) } else { child };
        child.await.map_err(|error| JobError::permanent(error.to_string()))?;
        ctx.signal::<()>("go").await?;
        Ok(())
    };
    let _running = Running::start(mailer(&client).register(parent)).await;
    let waiting = client.enqueue(Task(0)).await.unwrap();
    let woken = client.enqueue(Task(1)).await.unwrap();
    eventually("it has the output", async || {
        woken.status().await.unwrap().waiting_for().iter().any(|wait| wait.name() == "go")
    })
    .await;
    let hers = client.jobs(MAIL).tag(format!("to-{SECRET}"));
    eventually("both are there", async || hers.estimate().await.unwrap() == 2).await;
    assert_eq!(hers.erase().await.unwrap(), 2);
    becomes(&waiting, JobState::Dead).await;
    assert_eq!(copies(&server, SECRET), Vec::<String>::new());
    woken.signal("go", ()).await.unwrap();
    becomes(&woken, JobState::Dead).await;
    assert!(woken.status().await.unwrap().error().unwrap().contains("was erased"));
}

#[tokio::test]
async fn an_erased_parent_has_its_children_cancelled_and_leaves_no_key() {
    let (server, client) = server_and_client().await;
    let parent = async |job: Mail, ctx: Context| -> JobResult<String> {
        ctx.on_abort("undo", mail(0, &job.to, Act::Succeed)).await?;
        ctx.call("child", Task(1)).delay(HOUR).await?;
        Ok(job.to)
    };
    let _running = Running::start(worker(&client).register(parent)).await;
    let job = client.enqueue(mail(1, SECRET, Act::Succeed)).await.unwrap();
    becomes(&job, JobState::Suspended).await;
    eventually("the child is there", async || {
        client.all_jobs().kind("task").await.unwrap().len() == 1
    })
    .await;
    job.erase().await.unwrap();
    let is_of_workflow = |key: &String| {
        ["workflow", "journal", ":mail:", "children"].iter().any(|it| key.contains(it))
    };
    eventually("it has wound up", async || !server.keys().iter().any(is_of_workflow)).await;
    assert_eq!((client.all_jobs().await.unwrap().len(), copies(&server, SECRET)), (0, Vec::new()));
}

#[tokio::test]
async fn an_erased_job_reports_to_its_batch_frees_its_unique_key_and_never_runs() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client
        .enqueue_all([NewJob::new(Task(1)).tag("it"), NewJob::new(Task(2))])
        .then(Task(3))
        .await
        .unwrap();
    client.enqueue(Task(4)).unique("u").tag("it").await.unwrap();
    assert_eq!(client.jobs(QUEUE).tag("it").erase().await.unwrap(), 2);
    assert!(!client.enqueue(Task(5)).unique("u").await.unwrap().is_duplicate());
    for group in [GROUP, "later"] {
        let seen = Seen::new();
        client.create_group(QUEUE, group).await.unwrap();
        client.rewind(QUEUE, group, UNIX_EPOCH).await.unwrap();
        drain(Worker::new(group).client(client.clone()).register(seen.clone())).await;
        assert_eq!(seen.sorted(), [2, 3, 5]);
    }
}

#[tokio::test]
async fn a_moved_job_is_erased_in_both_queues_and_a_foreign_entry_too() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(mail(1, SECRET, Act::Succeed)).await.unwrap();
    client.move_queue(MAIL, "other").await.unwrap();
    assert!(job.erase().await.unwrap());
    server.run(&["XADD", "rill:{mail}:stream", "*", "payload", &format!("[\"{SECRET}\"]")]);
    server.run(&["XADD", "rill:{mail}:stream", "*", "nonsense", SECRET]);
    assert_eq!(client.jobs(MAIL).containing(SECRET).erase().await.unwrap(), 2);
    assert_eq!(copies(&server, SECRET), Vec::<String>::new());
}

#[tokio::test]
async fn a_job_that_has_moved_away_and_back_leaves_no_copy() {
    let (server, client) = server_and_client().await;
    client.create_group(MAIL, GROUP).await.unwrap();
    let job = client.enqueue(mail(1, SECRET, Act::Succeed)).await.unwrap();
    for _ in 0..2 {
        client.move_queue(MAIL, "other").await.unwrap();
        client.move_queue("other", MAIL).await.unwrap();
    }
    assert_eq!(counts(&client, MAIL, GROUP).await, [1, 0, 0, 0]);
    assert!(job.erase().await.unwrap());
    assert_eq!(copies(&server, SECRET), Vec::<String>::new());
}

#[tokio::test]
async fn a_job_that_has_moved_away_and_back_for_one_group_is_found_and_erased_for_both() {
    let (server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    let job = client.enqueue(Task(1)).header("to", SECRET).tag("a").await.unwrap();
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    let _held = consumer.next(DEADLINE).await.unwrap().unwrap();
    client.move_queue(QUEUE, "other").await.unwrap();
    client.move_queue("other", QUEUE).await.unwrap();
    assert_eq!(client.jobs(QUEUE).tag("a").await.unwrap().len(), 2);

    assert_eq!(client.jobs(QUEUE).group("audit").containing("1").erase().await.unwrap(), 1);
    assert!(job.job().await.unwrap().is_none());
    assert!(copies(&server, SECRET).iter().all(|copy| copy.contains("{other}")));
}

#[tokio::test]
async fn text_that_cannot_be_decrypted_is_not_passed_over_silently() {
    let (server, keyless) = server_and_client().await;
    let keys: Encryption = format!("one:{}", "ab".repeat(32)).parse().unwrap();
    let client = Client::builder().url(server.url()).codec(keys).timeout(Duration::from_secs(10));
    let client = client.connect().await.unwrap();
    client.enqueue(Task(4711)).await.unwrap();
    let page = keyless.jobs(QUEUE).containing("4711").await.unwrap();
    assert_eq!((page.len(), page.progress().unreadable()), (0, 1));
    let refusal = keyless.jobs(QUEUE).containing("4711").erase().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::MissingCodec);
    assert_eq!(client.jobs(QUEUE).containing("4711").erase().await.unwrap(), 1);

    // A finished job is kept as it was stored.
    client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    client.enqueue(Task(4712)).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;
    assert_eq!(numbers(client.jobs(QUEUE).containing("4712")).await, [4712]);
    assert_eq!(keyless.jobs(QUEUE).await.unwrap()[0].encryption_key_id().as_deref(), Some("one"));
}

#[tokio::test]
async fn a_handle_alone_erases_a_finished_childs_output_from_its_parent_too() {
    #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
    #[job(output = String)]
    struct Untagged;

    let (server, client) = server_and_client().await;
    let parent = async |_: Task, ctx: Context| -> JobResult {
        ctx.call("child", Untagged).await?;
        ctx.signal("go").await
    };
    let seen = Seen::new();
    let child = {
        let seen = seen.clone();
        move |_: Untagged, ctx: Context| {
            seen.add(ctx.handle().to_string());
            async { JobResult::Ok(SECRET.to_owned()) }
        }
    };
    let _running = Running::start(worker(&client).register(parent).register(child)).await;
    client.enqueue(Task(0)).await.unwrap();
    eventually("only its record and its report are left", async || {
        let entries = server.query::<u64>(&["XLEN", "rill:{Untagged}:stream"]);
        seen.len() == 1 && entries == 0 && copies(&server, SECRET).len() == 2
    })
    .await;
    let child = client.handle::<String>(&seen.in_order()[0]).unwrap();
    let listed = client.all_jobs().job(&child).await.unwrap();
    assert_eq!((listed[0].handle().to_string(), listed[0].kind()), (child.to_string(), None));
    assert!(child.erase().await.unwrap());
    assert_eq!(copies(&server, SECRET), Vec::<String>::new());
}
