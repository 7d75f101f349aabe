//! The backlog stays exact, though an erasure deletes unread entries.

use rillwork::{NewJob, Worker};

use super::fixtures::*;
use crate::support::{QUEUE, Task, server_and_client};

#[tokio::test]
async fn each_groups_backlog_is_exact_wherever_it_has_read_to() {
    let (server, client) = server_and_client().await;
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client.create_group(QUEUE, "none").await.unwrap();
    let job = |n: u32| NewJob::new(Task(n)).tag(format!("rest-{}", n % 10));
    client.enqueue_all((0..3000).map(job)).await.unwrap();
    let consumer = Worker::new("some").client(client.clone()).pull::<Task>().await.unwrap();
    let take = async |count| {
        for _ in 0..count {
            consumer.next(testbed::DEADLINE).await.unwrap().unwrap().ack().await.unwrap();
        }
    };
    let waiting = async |group| {
        let stats = client.stats(QUEUE, group).await.unwrap();
        assert!(stats.waiting_is_exact(), "{group}");
        stats.waiting()
    };
    take(600).await;
    client.jobs(QUEUE).tag("rest-3").cancel().await.unwrap();
    for (rest, of_some, of_none) in [(9, 1920, 2400), (3, 1920, 2400), (0, 1680, 2100)] {
        assert_eq!(client.jobs(QUEUE).tag(format!("rest-{rest}")).erase().await.unwrap(), 300);
        assert_eq!([waiting("some").await, waiting("none").await], [of_some, of_none]);
    }
    take(80).await;
    client.enqueue_all((0..5).map(Task)).await.unwrap();
    assert_eq!([waiting("some").await, waiting("none").await], [1605, 2105]);
    assert_eq!(server.query::<u64>(&["XLEN", "rill:{task}:stream"]), 2105);
    client.create_group(QUEUE, "later").await.unwrap();
    assert_eq!(waiting("later").await, 2105);
}
