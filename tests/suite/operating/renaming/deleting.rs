use rillwork::{Client, ErrorKind, JobError, Limits, NewJob, Priority, Schedule};
use testbed::{Cluster, Fault, Proxy, Sentinel, Server, eventually};

use super::{HOUR, MONTH, NEW, Renamed, run_renamed};
use crate::{
    operating::{STREAM, consumer, run_in_order, take},
    support::{GROUP, QUEUE, Task, WORKER_RECORDS, counts, server_and_client},
};

/// Gives the queue a key of most sorts.
async fn furnish(client: &Client) {
    let old = consumer(client).await;
    client.raise_shards(QUEUE, 2).await.unwrap();
    client.limits(QUEUE, GROUP).set_override(Limits::new().per_key_concurrency(1)).await.unwrap();
    let job = |n| NewJob::new(Task(n)).key("tenant").track();
    client.enqueue_all((0..4).map(job)).await.unwrap();
    take(&old).await.nack(JobError::permanent("rejected")).await.unwrap();
    take(&old).await.nack(JobError::retry_after(HOUR, "busy")).await.unwrap();
    assert!(old.try_next().await.unwrap().is_none());
    old.close().await.unwrap();
    client.enqueue(Task(4)).delay(MONTH).unique("3").priority(Priority::Low).await.unwrap();
    client.enqueue_all([Task(5)]).then(Task(6)).await.unwrap();
}

fn keys_of_the_queue(servers: &[Server]) -> Vec<String> {
    servers.iter().flat_map(Server::keys).filter(|key| key.contains(QUEUE)).collect()
}

#[tokio::test]
async fn nothing_is_left_of_a_deleted_queue_and_its_neighbour_is_untouched() {
    let cluster = Cluster::start();
    let client = Client::connect(cluster.url()).await.unwrap();
    furnish(&client).await;
    client.set_schedule(Schedule::every("monthly", MONTH, Task(7))).await.unwrap();
    client.enqueue(Renamed(1)).await.unwrap();

    client.delete_queue(QUEUE).await.unwrap();
    assert_eq!(
        (keys_of_the_queue(cluster.nodes()), client.queues().await.unwrap()),
        (vec![], vec![NEW.to_owned()])
    );
    assert_eq!(client.delete_queue(QUEUE).await.unwrap_err().kind(), ErrorKind::UnknownQueue);
    assert_eq!(run_renamed(&client, GROUP).await, [1]);

    client.enqueue(Task(8)).unique("3").await.unwrap();
    assert_eq!(run_in_order(&client).await, [8]);
}

#[tokio::test]
async fn a_queue_with_a_worker_is_not_deleted() {
    let (_server, client) = server_and_client().await;
    furnish(&client).await;
    let (_worker, before) = (consumer(&client).await, counts(&client, QUEUE, GROUP).await);
    assert_eq!(client.delete_queue(QUEUE).await.unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(counts(&client, QUEUE, GROUP).await, before);
}

#[tokio::test]
async fn nothing_is_deleted_though_an_outage_has_made_the_worker_look_dead() {
    let (server, client) = server_and_client().await;
    let _worker = consumer(&client).await;
    client.enqueue(Task(1)).delay(MONTH).await.unwrap();
    let name = client.workers(QUEUE, GROUP).await.unwrap()[0].name().to_owned();
    let silence = || server.run(&["HSET", WORKER_RECORDS, &name, "15000 1000 1000 0 0"]);

    silence();
    assert_eq!(client.delete_queue(QUEUE).await.unwrap_err().kind(), ErrorKind::InUse);
    silence();
    assert_eq!(client.delete_group(QUEUE, GROUP).await.unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 0]);
}

#[tokio::test]
async fn nothing_is_deleted_under_a_worker_that_has_lost_its_record() {
    let (server, client) = server_and_client().await;
    let worker = consumer(&client).await;
    for deletes_queue in [true, false] {
        client.enqueue(Task(1)).await.unwrap();
        let running = take(&worker).await;
        server.run(&["DEL", WORKER_RECORDS]);
        let outcome = if deletes_queue {
            client.delete_queue(QUEUE).await
        } else {
            client.delete_group(QUEUE, GROUP).await
        };
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InUse);
        running.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_queue_whose_stream_was_overwritten_is_deleted_once_that_key_is_moved_away() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    server.run(&["SET", STREAM, "another program's"]);
    assert_eq!(client.delete_queue(QUEUE).await.unwrap_err().kind(), ErrorKind::WrongType);

    server.run(&["RENAME", STREAM, "elsewhere"]);
    client.delete_queue(QUEUE).await.unwrap();
    assert_eq!(keys_of_the_queue(&[server]), [""; 0]);
}

#[tokio::test]
async fn a_queue_is_deleted_once_its_only_worker_has_stayed_silent() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    server.run(&["HSET", WORKER_RECORDS, "killed", "1000 1000 1000 0 0"]);
    client.delete_queue(QUEUE).await.unwrap();
    assert_eq!(keys_of_the_queue(&[server]), [""; 0]);
}

#[tokio::test]
async fn a_batch_does_not_wait_for_deleted_jobs() {
    let (_server, client) = server_and_client().await;
    let jobs = [NewJob::new(Task(1)), NewJob::new(Task(2)).delay(MONTH)];
    client.enqueue_all(jobs).then(Renamed(3)).await.unwrap();
    client.delete_queue(QUEUE).await.unwrap();
    assert_eq!(run_renamed(&client, GROUP).await, [3]);
}

#[tokio::test]
async fn a_report_to_a_deleted_batch_leaves_the_outbox_and_no_lasting_key() {
    let (server, deployment) = (Server::start(), Sentinel::start());
    let sentinel = &deployment.sentinels()[0];
    sentinel.run(&["SENTINEL", "MONITOR", "lone", "127.0.0.1", &server.port().to_string(), "9"]);
    for url in [server.url(), format!("redis+sentinel://127.0.0.1:{}/lone", sentinel.port())] {
        let client = Client::connect(url).await.unwrap();
        client.enqueue_all([Renamed(1)]).then(Task(2)).await.unwrap();
        client.delete_queue(QUEUE).await.unwrap();
        assert_eq!(run_renamed(&client, GROUP).await, [1]);

        let has_gone = async || !server.keys().iter().any(|key| key.contains(":outboxes"));
        eventually("the report has gone", has_gone).await;
        let base = format!("rill:{{{QUEUE}}}");
        for key in server.keys().into_iter().filter(|key| key.starts_with(&base)) {
            assert!(server.query::<i64>(&["PTTL", &key]) > 0, "{key} never expires");
        }
        server.run(&["FLUSHALL"]);
    }
}

#[tokio::test]
async fn a_deletion_that_is_killed_at_any_command_is_finished_by_the_next() {
    let server = [Server::start()];
    for nth in 1.. {
        let (client, proxy) =
            (Client::connect(server[0].url()).await.unwrap(), Proxy::start(server[0].port()));
        furnish(&client).await;
        let doomed = Client::connect(proxy.url()).await.unwrap();
        proxy.refuse();
        let hit = proxy.fail_nth(Fault::DropReply, nth);
        tokio::select! {
            () = eventually("the fault strikes", async || hit.fired()) => {}
            outcome = doomed.delete_queue(QUEUE) => outcome.unwrap(),
        }
        if let Err(error) = client.delete_queue(QUEUE).await {
            assert_eq!(error.kind(), ErrorKind::UnknownQueue, "{error}");
        }
        assert_eq!(
            (keys_of_the_queue(&server), client.queues().await.unwrap()),
            (vec![], vec![]),
            "at {nth}"
        );
        if !hit.fired() {
            assert!(nth > 10);
            break;
        }
    }
}
