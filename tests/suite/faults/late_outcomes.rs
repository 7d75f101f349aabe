//! A worker does not stop while Redis is only slow to hear from it.

use std::time::Duration;

use rillwork::{Client, Context, JobError, JobResult};
use testbed::{Fault, Proxy, Server, eventually};

use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, worker};

async fn proxied() -> (Server, Proxy, Client) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    (server, proxy, client)
}

#[tokio::test]
async fn shutdown_spends_its_grace_period_on_outcomes_that_redis_lacks() {
    let (_server, proxy, client) = proxied().await;
    let started = Seen::<u32>::new();
    let handler = {
        let started = started.clone();
        move |task: Task, ctx: Context| {
            started.add(task.0);
            async move {
                ctx.cancelled().await;
                Ok(())
            }
        }
    };
    let running = Running::start(worker(&client).register(handler)).await;
    client.enqueue(Task(1)).await.unwrap();
    started.reaches(1).await;

    proxy.refuse();
    proxy.cut();
    let outage = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        proxy.accept();
    };
    tokio::join!(running.stop(), outage);

    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_drain_waits_for_a_retry_that_reached_redis_late() {
    let (_server, proxy, client) = proxied().await;
    client.enqueue(Task(1)).await.unwrap();
    let late = proxy.fail_on(Fault::Hold, |request| request.contains("a first failure"));
    let fail_once = async |_: Task, ctx: Context| -> JobResult {
        let error = JobError::retry_after(Duration::from_millis(500), "a first failure");
        if ctx.attempt() == 1 { Err(error) } else { Ok(()) }
    };
    let hold = async {
        eventually("the retry is on its way", async || late.fired()).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        late.release();
    };

    tokio::join!(drain(worker(&client).register(fail_once)), hold);

    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}
