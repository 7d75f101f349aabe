//! What a search costs Redis, in commands.

use rillwork::NewJob;

use super::fixtures::*;
use crate::support::{GROUP, QUEUE, Task, server_and_client};

#[tokio::test]
async fn a_tag_takes_one_call_whose_work_does_not_grow_with_the_queue() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let mut costs = Vec::new();
    for range in [0..10, 10..20_000] {
        client
            .enqueue_all(range.map(|n| NewJob::new(Task(n)).tag(format!("order-{n}"))))
            .await
            .unwrap();
        numbers(client.jobs(QUEUE).tag("order-5")).await;
        server.reset_stats();
        assert_eq!(numbers(client.jobs(QUEUE).tag("order-5")).await, [5]);
        costs.push((server.calls("evalsha"), server.total_calls()));
    }
    // The other call reads the queue's layout.
    assert_eq!((costs[0], costs[0].0), (costs[1], 2));
}

#[tokio::test]
async fn scans_and_actions_go_in_pieces() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue_all((0..5000).map(Task)).await.unwrap();
    server.reset_stats();
    assert!(client.jobs(QUEUE).containing("absent").await.unwrap().is_empty());
    assert!(server.calls("evalsha") >= 20);
    server.reset_stats();
    assert_eq!(client.jobs(QUEUE).erase().await.unwrap(), 5000);
    assert!(server.calls("evalsha") >= 70);
}
