//! Follow-ups are enqueued if and only if their attempt completes.

use rillwork::{Cancellation, Context, ErrorKind, JobError, JobState, NewJob, Priority};
use testbed::{DEADLINE, Fault, eventually};

use super::fixtures::{
    Act, Actor, CHORES, Chore, HOUR, SHORT_LEASE, assert_fails, becomes, keys_with, proxied,
};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

fn chore(number: u32) -> Chore {
    Chore(number, Act::Succeed)
}

#[tokio::test]
async fn only_the_attempt_that_completes_has_its_follow_ups_enqueued() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all([Task(10), Task(20)]).await.unwrap();
    let (actor, ids) = (Actor::new(), Seen::new());
    let staged = ids.clone();
    let third_time_lucky = move |task: Task, ctx: Context| {
        let staged = staged.clone();
        async move {
            let id = ctx.follow_up(chore(task.0 + ctx.attempt())).await?;
            match (task.0, ctx.attempt()) {
                (10, 3) => staged.add(id.to_string()),
                (_, 2) => panic!("out of paper"),
                _ => return Err("out of ink".into()),
            }
            Ok(())
        }
    };

    drain(actor.worker(&client).register(third_time_lucky)).await;

    let [(13, handle)] = &actor.handles.in_order()[..] else { panic!("{:?}", actor.handles) };
    assert_eq!(ids.in_order(), [client.handle::<()>(handle).unwrap().id().to_string()]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_drain_follows_a_chain_within_one_queue_to_its_end() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let seen = Seen::new();
    let links = seen.clone();
    let link = move |task: Task, ctx: Context| {
        links.add(task.0);
        async move {
            if task.0 < 29 {
                ctx.follow_up(Task(task.0 + 1)).await?;
            }
            Ok(())
        }
    };

    drain(worker(&client).register(link)).await;

    assert_eq!(seen.in_order(), (0..30).collect::<Vec<_>>());
}

#[tokio::test]
async fn follow_ups_keep_their_options_and_pass_a_cap() {
    let (_server, client) = server_and_client().await;
    client.create_group(CHORES, GROUP).await.unwrap();
    client.enqueue(chore(0)).unique("report").await.unwrap();
    client.set_max_backlog(CHORES, 1).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    let stage = async |_: Task, ctx: Context| {
        ctx.follow_up(NewJob::new(chore(1)).delay(HOUR)).await?;
        ctx.follow_up(NewJob::new(chore(2)).priority(Priority::High)).await?;
        ctx.follow_up(NewJob::new(chore(3)).unique("report")).await?;
        ctx.follow_up(NewJob::new(chore(4)).unique("digest")).await?;
        ctx.follow_up(NewJob::new(chore(5)).unique("digest")).await?;
        Ok(())
    };

    drain(worker(&client).register(stage)).await;

    assert_eq!(counts(&client, CHORES, GROUP).await, [3, 0, 1, 0]);
    let actor = Actor::new();
    drain(actor.worker(&client)).await;
    assert_eq!(actor.starts.sorted(), [0, 2, 4]);
}

#[tokio::test]
async fn an_attempt_can_stage_a_thousand_follow_ups_and_no_more() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    let fan_out = async |task: Task, ctx: Context| {
        for number in 0..1000 {
            ctx.follow_up(chore(1000 * task.0 + number)).await?;
        }
        assert_fails(ctx.follow_up(chore(0)).await, ErrorKind::InvalidInput, "use a batch");
        Ok(())
    };

    let actor = Actor::new();
    drain(actor.worker(&client).register(fan_out)).await;

    assert_eq!(actor.starts.sorted(), (0..3000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_job_that_stops_when_cancelled_has_no_follow_ups() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).await.unwrap();
    let obey = async |_: Task, ctx: Context| {
        ctx.follow_up(chore(1)).await?;
        ctx.progress("staged").await?;
        ctx.cancelled().await;
        Err(JobError::from("interrupted"))
    };
    let running = Running::start(worker(&client).register(obey)).await;
    eventually("it is staged", async || !keys_with(&server, ":job:").is_empty()).await;

    assert_eq!(job.cancel().await.unwrap(), Cancellation::Asked);

    becomes(&job, JobState::Cancelled).await;
    running.stop().await;
    assert_eq!(counts(&client, CHORES, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_worker_delivers_follow_ups_before_it_stops() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).await.unwrap();
    let at_the_last_moment = async |_: Task, ctx: Context| {
        ctx.progress("started").await?;
        ctx.cancelled().await;
        ctx.follow_up(chore(1)).await?;
        Ok(())
    };
    let running = Running::start(worker(&client).register(at_the_last_moment)).await;
    let progress = async || job.status().await.unwrap().progress::<String>().unwrap();
    eventually("the job has started", async || progress().await.is_some()).await;

    running.stop().await;

    assert_eq!(counts(&client, CHORES, GROUP).await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn a_pulled_job_has_its_follow_ups_enqueued_by_its_ack() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(1)).await.unwrap();
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
    pulled.context().follow_up(chore(1)).await.unwrap();
    assert_eq!(counts(&client, CHORES, GROUP).await, [0; 4]);

    pulled.ack().await.unwrap();
    consumer.close().await.unwrap();

    assert_eq!(counts(&client, CHORES, GROUP).await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn the_follow_ups_of_a_worker_that_has_lost_the_job_are_dropped() {
    let (server, client) = server_and_client().await;
    let (proxy, stale) = proxied(&server).await;
    client.enqueue(Task(0)).track().await.unwrap();
    let consumer = worker(&stale).lease(SHORT_LEASE).pull::<Task>().await.unwrap();
    // This loads the script, so that the call that is held can run.
    consumer.next(DEADLINE).await.unwrap().unwrap().ack().await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
    pulled.context().follow_up(chore(1)).await.unwrap();
    let success =
        proxy.fail_on(Fault::HoldAndCut, |request| request.args().contains(&&b"done"[..]));
    proxy.refuse();
    let _acking = tokio::spawn(pulled.ack());
    eventually("the success is on its way", async || success.fired()).await;
    proxy.cut();
    let heir = worker(&client).lease(SHORT_LEASE).pull::<Task>().await.unwrap();
    let pulled = heir.next(DEADLINE).await.unwrap().unwrap();
    pulled.context().follow_up(chore(2)).await.unwrap();

    success.release();

    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 1, 0, 0]);
    pulled.ack().await.unwrap();
    counts_become(&client, CHORES, GROUP, [1, 0, 0, 0]).await;
    let actor = Actor::new();
    drain(actor.worker(&client)).await;
    assert_eq!(actor.starts.in_order(), [2]);
}
