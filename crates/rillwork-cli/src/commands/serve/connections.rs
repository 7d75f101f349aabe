//! `axum::serve` has no deadlines and no cap, so idle connections could use up the file descriptors.

use std::time::Duration;

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};

use crate::stop::Stop;

const MOST_AT_ONCE: usize = 200;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_IN_ALL: Duration = Duration::from_secs(120);
const LAST_REQUESTS: Duration = Duration::from_secs(5);

pub(super) async fn serve(mut listener: TcpListener, router: Router, stop: Stop) {
    let (mut http, mut open) = (http1::Builder::new(), JoinSet::new());
    // With one request to a connection, a single deadline also covers a client that does not read.
    http.timer(TokioTimer::new()).header_read_timeout(TIME_TO_ASK).keep_alive(false);
    loop {
        tokio::select! {
            (socket, _) = Listener::accept(&mut listener), if open.len() < MOST_AT_ONCE => {
                let service = TowerToHyperService::new(router.clone());
                let answering = http.serve_connection(TokioIo::new(socket), service);
                open.spawn(timeout(TIME_IN_ALL, answering));
            }
            Some(_) = open.join_next() => {}
            () = stop.clone().asked() => break,
        }
    }
    drop(listener);
    let _ = timeout(LAST_REQUESTS, async { while open.join_next().await.is_some() {} }).await;
}
