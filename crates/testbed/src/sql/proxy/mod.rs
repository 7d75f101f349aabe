//! A loopback proxy that knows no protocol. It picks a request by a *marker*: text that the request contains.

mod link;
mod record;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use self::link::Link;
use self::record::Record;
use crate::port::Port;
use crate::proxy::Listener;
use crate::{Fault, FaultHandle};

/// A TCP proxy in front of any server. Dropping it closes every connection.
///
/// A client sends the text of a prepared statement only once for each connection, before it runs the statement. To pick
/// the request that runs it, take the marker from a bound value.
#[derive(Debug)]
pub struct SqlProxy {
    listener: Option<Listener>,
    shared: Shared,
    port: Port,
}

type Shared = Arc<Mutex<State>>;

#[derive(Debug, Default)]
struct State {
    links: Vec<Weak<Link>>,
    armed: Vec<(String, FaultHandle)>,
    record: Record,
}

impl SqlProxy {
    /// Starts a proxy to the given loopback port.
    pub fn start(upstream_port: u16) -> Self {
        let (port, shared) = (Port::reserve(), Shared::default());
        let state = shared.clone();
        let listener = Listener::start(port.number, move |client| {
            // On failure the client's connection just closes, as it would if the server itself had failed.
            let _ = Link::open(client, upstream_port, &state);
        });
        Self { listener: Some(listener), shared, port }
    }

    /// The port that clients use.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Forwards the next request that contains `marker`, and closes its connection in place of the
    /// reply. If the server never replies, the fault is spent without firing. Where several are
    /// armed, the oldest that matches takes the request.
    #[track_caller]
    pub fn drop_reply_to(&self, marker: &str) -> FaultHandle {
        assert!(!marker.is_empty(), "the marker is empty");
        let handle = FaultHandle::new(Fault::DropReply);
        self.shared.lock().armed.push((marker.to_owned(), handle.clone()));
        handle
    }

    /// How often clients have sent `marker` since the start. Panics once they have sent over 64 MiB.
    #[track_caller]
    pub fn count(&self, marker: &str) -> usize {
        assert!(!marker.is_empty(), "the marker is empty");
        let count = self.shared.lock().record.count(marker.as_bytes());
        count.expect("clients have sent more than the proxy keeps")
    }

    /// Closes every open connection. New ones are still accepted.
    pub fn cut(&self) {
        self.shared.lock().links.iter().filter_map(Weak::upgrade).for_each(|link| link.cut());
    }
}

impl Drop for SqlProxy {
    fn drop(&mut self) {
        self.listener = None;
        self.cut();
    }
}
