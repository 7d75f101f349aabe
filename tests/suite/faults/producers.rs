//! An enqueue stores its job once, or says what it knows.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rillwork::{Client, ErrorKind};
use testbed::{Fault, Proxy, Request, Server};

use crate::support::Task;

const TIMEOUT: Duration = Duration::from_secs(1);

/// The client has stored one job already, so that its next command is an enqueue.
async fn warm_client(timeout: Duration) -> (Server, Proxy, Client) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::builder().url(proxy.url()).timeout(timeout).connect().await.unwrap();
    client.enqueue(Task(0)).await.unwrap();
    (server, proxy, client)
}

/// A lone job goes as a plain XADD where the server can drop a resend by itself.
fn is_enqueue(request: &Request<'_>) -> bool {
    request.is("EVALSHA") || request.is("XADD")
}

fn stored(server: &Server) -> u64 {
    server.query(&["XLEN", "rill:{task}:stream"])
}

#[tokio::test]
async fn a_request_that_arrives_after_its_resend_adds_nothing() {
    let (server, proxy, client) = warm_client(TIMEOUT * 10).await;
    // The last is more than the server remembers of one producer's plain XADDs.
    for later_jobs in [0, 1, 150] {
        let before = stored(&server);
        let late = proxy.fail_on(Fault::HoldAndCut, is_enqueue);
        client.enqueue(Task(1)).await.unwrap();
        for number in 0..later_jobs {
            client.enqueue(Task(number)).await.unwrap();
        }
        late.release();
        assert_eq!(stored(&server), before + 1 + u64::from(later_jobs));
    }
}

#[tokio::test]
async fn concurrent_enqueues_through_many_lost_replies_are_stored_once() {
    let (server, proxy, client) = warm_client(TIMEOUT * 10).await;
    let faults = [(); 5].map(|()| proxy.fail_on(Fault::DropReply, is_enqueue));
    let handles = join_all((1..=500).map(|n| client.enqueue(Task(n)).into_future())).await;
    assert!(faults.iter().all(testbed::FaultHandle::fired));
    let entries: std::collections::BTreeSet<_> =
        handles.into_iter().map(|handle| handle.unwrap().entry_id().unwrap()).collect();
    assert_eq!((entries.len(), stored(&server)), (500, 501));
}

#[tokio::test]
async fn an_enqueue_that_was_never_sent_is_surely_not_stored() {
    let (server, proxy, client) = warm_client(TIMEOUT).await;
    proxy.refuse();
    proxy.cut();
    // This call finds the connection broken, so that the next ones have none to write to.
    client.queues().await.unwrap_err();

    let started = Instant::now();
    for outcome in join_all((1..=50).map(|n| client.enqueue(Task(n)).into_future())).await {
        let error = outcome.unwrap_err();
        assert_eq!(
            (error.kind(), error.maybe_stored()),
            (ErrorKind::Unavailable, false),
            "{error}"
        );
    }
    assert!((TIMEOUT / 2..TIMEOUT * 3).contains(&started.elapsed()), "{:?}", started.elapsed());
    proxy.accept();
    client.enqueue(Task(51)).await.unwrap();
    assert_eq!(stored(&server), 2);
}

#[tokio::test]
async fn an_enqueue_whose_reply_never_came_may_be_stored() {
    let (server, proxy, client) = warm_client(TIMEOUT).await;
    proxy.refuse();
    proxy.fail_on(Fault::DropReply, is_enqueue);
    let error = client.enqueue(Task(1)).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_stored()), (ErrorKind::Unavailable, true), "{error}");
    assert_eq!(stored(&server), 2);
}

#[tokio::test]
async fn an_enqueue_to_a_frozen_server_ends_by_its_deadline() {
    let (server, _proxy, client) = warm_client(TIMEOUT).await;
    server.freeze();
    let started = Instant::now();
    let error = client.enqueue(Task(1)).await.unwrap_err();
    assert!(started.elapsed() < TIMEOUT * 5 / 2, "{:?}", started.elapsed());
    assert!(error.maybe_stored(), "{error}");
    server.thaw();
    client.enqueue(Task(2)).await.unwrap();
}

#[tokio::test]
async fn a_late_request_adds_nothing_when_its_resend_found_no_stream() {
    let (server, proxy, client) = warm_client(TIMEOUT * 10).await;
    server.run(&["DEL", "rill:{task}:stream"]);
    let late = proxy.fail_on(Fault::HoldAndCut, is_enqueue);
    client.enqueue(Task(1)).await.unwrap();
    late.release();
    assert_eq!(stored(&server), 1);
}
