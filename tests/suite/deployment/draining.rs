//! A drain answers for every queue of its worker.

use std::time::Duration;

use rillwork::{Client, Context, ErrorKind, Job};
use serde::{Deserialize, Serialize};
use testbed::Cluster;

use crate::support::{QUEUE, Seen, Task, worker};

#[derive(Serialize, Deserialize, Job)]
struct Spare;

#[tokio::test]
async fn a_drain_fails_while_one_of_its_queues_has_never_been_reached() {
    let cluster = Cluster::builder().arg("--cluster-require-full-coverage", "no").start();
    let client = Client::builder().url(cluster.url()).timeout(Duration::from_secs(2));
    let client = client.connect().await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    assert!(cluster.owner(QUEUE) != cluster.owner(Spare::KIND));
    cluster.owner(QUEUE).kill();

    let worker =
        worker(&client).register(Seen::new()).register(async |_: Spare, _: Context| Ok(()));
    let error = worker.drain().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}
