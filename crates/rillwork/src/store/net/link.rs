//! A way to every server of an endpoint, with at most one connection to each.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::time::{self, Instant};

use super::{
    Command, Endpoint, Reply,
    connection::{CONNECT_TIMEOUT, Connection, Login},
    endpoint::{Address, Topology},
    failure,
    router::{Router, first_answer},
    sentinel,
};
use crate::error::{Error, ErrorKind, Result, Signal};

/// For this long a failure to connect is given to later callers too, which spares a sick server.
const FAILURE_MEMORY: Duration = Duration::from_millis(50);

pub(crate) struct Link {
    pub(super) endpoint: Arc<Endpoint>,
    /// What the client's keys start with.
    pub(super) prefix: Arc<str>,
    pub(super) router: Router,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    /// Whether the next connection replaces one that has failed.
    has_lost_one: AtomicBool,
}

/// Keeps several requests on one server.
#[derive(Clone, Default)]
pub(crate) struct Pin(Arc<OnceLock<Address>>);

#[derive(Default)]
struct Node {
    connection: Mutex<Option<Arc<Connection>>>,
    /// Held while connecting, and holds the latest failure.
    opening: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Node {
    fn open_connection(&self) -> Option<Arc<Connection>> {
        self.connection.lock().clone().filter(|connection| connection.is_open())
    }
}

impl Link {
    pub(crate) fn new(endpoint: Arc<Endpoint>, prefix: Arc<str>) -> Self {
        // Prometheus sees no increase in a counter that first appears at 1.
        #[cfg(feature = "metrics")]
        reconnects().increment(0);
        Self {
            router: Router::new(&endpoint),
            endpoint,
            prefix,
            nodes: Mutex::default(),
            has_lost_one: false.into(),
        }
    }

    /// A link that shares no connection or lock with this one, so that neither can stall the other.
    pub(crate) fn sibling(&self) -> Self {
        let endpoint = Arc::clone(&self.endpoint);
        Self {
            router: self.router.sibling(),
            endpoint,
            prefix: Arc::clone(&self.prefix),
            nodes: Mutex::default(),
            has_lost_one: false.into(),
        }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Makes one attempt, which ends by `limit` if there is one.
    pub(crate) async fn send(&self, command: &Command, limit: Option<Instant>) -> Result<Reply> {
        let connection = self.connection_for(command.slot, limit).await?;
        connection.call(command, limit).await.inspect_err(|error| self.learn_from(error))
    }

    /// Like [`Self::send`], but only to the server that first answered a request with this `pin`.
    pub(crate) async fn send_pinned(
        &self,
        command: &Command,
        limit: Option<Instant>,
        pin: &Pin,
    ) -> Result<Reply> {
        let connection = self.connection_for(command.slot, limit).await?;
        if let Some(deposed) = pin.0.get().filter(|first| **first != connection.address) {
            let message = format!("the primary at {deposed} has been replaced meanwhile");
            return Err(Error::new(ErrorKind::Unavailable, message).with_signal(Signal::Deposed));
        }
        let reply =
            connection.call(command, limit).await.inspect_err(|error| self.learn_from(error))?;
        pin.0.get_or_init(|| connection.address.clone());
        Ok(reply)
    }

    /// Connects to whichever primary answers first, so that no particular one has to be up.
    pub(super) async fn connect_any(&self, limit: Instant) -> Result<()> {
        let slots =
            if self.endpoint.is_cluster() { self.router.slot_on_each().await? } else { vec![0] };
        let mut attempts = Vec::new();
        for slot in slots {
            attempts.push(self.connection_for(slot, Some(limit)));
        }
        first_answer(attempts).await.map(drop)
    }

    /// A slot of each primary, with that server's address.
    pub(crate) async fn primaries(&self) -> Result<Vec<(u16, String)>> {
        self.endpoint.check_online()?;
        let mut primaries = Vec::new();
        for slot in self.router.slot_on_each().await? {
            primaries.push((slot, self.router.find(slot).await?.to_string()));
        }
        Ok(primaries)
    }

    /// Sends `second` on the connection that carried `first`, if that succeeded.
    pub(crate) async fn send_pair(
        &self,
        first: &Command,
        second: &Command,
        limit: Option<Instant>,
    ) -> Result<(Reply, Result<Reply>)> {
        let learn = |error: &Error| self.learn_from(error);
        let connection = self.connection_for(first.slot, limit).await?;
        let reply = connection.call(first, limit).await.inspect_err(learn)?;
        Ok((reply, connection.call(second, limit).await.inspect_err(learn)))
    }

    /// Sends two commands at once, which the server runs in this order. Neither may be a script.
    pub(crate) async fn pipeline(
        &self,
        first: &Command,
        second: &Command,
    ) -> Result<(Reply, Reply)> {
        let connection = self.connection_for(first.slot, None).await?;
        // Each is handed to the connection when it is first polled.
        let (first, second) =
            join(connection.call(first, None), connection.call(second, None)).await;
        first.and_then(|first| Ok((first, second?))).inspect_err(|error| self.learn_from(error))
    }

    pub(crate) fn close(&self) {
        self.take_connections().iter().for_each(|connection| connection.close());
    }

    pub(crate) async fn hang_up(&self) {
        join_all(self.take_connections().iter().map(|connection| connection.hang_up())).await;
    }

    fn take_connections(&self) -> Vec<Arc<Connection>> {
        self.nodes.lock().drain().filter_map(|(_, node)| node.connection.lock().take()).collect()
    }

    fn learn_from(&self, error: &Error) {
        if matches!(
            error.signal(),
            Some(Signal::Unreachable | Signal::Reconnect | Signal::Moved | Signal::NoGroup)
        ) {
            self.router.doubt();
        }
    }

    async fn connection_for(&self, slot: u16, limit: Option<Instant>) -> Result<Arc<Connection>> {
        let known = self.router.known(slot);
        let node = known.and_then(|address| self.nodes.lock().get(&address).cloned());
        if let Some(connection) = node.and_then(|node| node.open_connection()) {
            return Ok(connection);
        }
        let connecting = Box::pin(self.connect(slot));
        let outcome = match limit {
            None => connecting.await,
            Some(limit) => time::timeout_at(limit, connecting).await.unwrap_or_else(|_| {
                let hint = if self.endpoint.tls.is_some() {
                    "; if it is up, does that port speak TLS?"
                } else {
                    ""
                };
                let message = format!("cannot connect to Redis at {} in time{hint}", self.endpoint);
                Err(Error::new(ErrorKind::Unavailable, message).with_signal(Signal::Unreachable))
            }),
        };
        // No request was sent, whatever happened to the handshake.
        outcome
            .map_err(|error| error.with_unknown_outcome(false))
            .inspect_err(|e| self.learn_from(e))
    }

    async fn connect(&self, slot: u16) -> Result<Arc<Connection>> {
        self.endpoint.check_online()?;
        let address = self.router.find(slot).await?;
        let node = {
            let mut nodes = self.nodes.lock();
            let has_failed = |node: &Arc<Node>| {
                node.connection.lock().as_ref().is_some_and(|old| !old.is_open())
            };
            self.has_lost_one.fetch_or(nodes.get(&address).is_some_and(has_failed), Relaxed);
            let before = nodes.len();
            nodes.retain(|address, _| self.router.serves(address));
            self.has_lost_one.fetch_or(nodes.len() < before, Relaxed);
            if nodes.get(&address).is_some_and(|node| node.open_connection().is_none()) {
                // The last connection has failed, and this caller may not stay to see the next fail.
                self.router.doubt();
            }
            Arc::clone(nodes.entry(address.clone()).or_default())
        };
        let mut failure = node.opening.lock().await;
        if let Some(connection) = node.open_connection() {
            return Ok(connection);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_MEMORY) {
            return Err(error.clone());
        }
        let opened = self.open_checked(&address).await.map(Arc::new);
        *failure = opened.as_ref().err().map(|error| (Instant::now(), error.clone()));
        *node.connection.lock() = opened.as_ref().ok().cloned();
        if opened.is_ok() && self.has_lost_one.swap(false, Relaxed) {
            tracing::debug!(%address, "reconnected");
            #[cfg(feature = "metrics")]
            reconnects().increment(1);
        }
        opened
    }

    async fn open_checked(&self, address: &Address) -> Result<Connection> {
        let connection = open(&self.endpoint, address, false).await?;
        if self.endpoint.is_sentinel() {
            sentinel::check_is_primary(&connection).await?;
        }
        if self.endpoint.profile.get().is_none() {
            self.probe(&connection).await?;
        }
        Ok(connection)
    }
}

/// Opens a connection to a server that holds data.
pub(super) async fn open(
    endpoint: &Endpoint,
    address: &Address,
    subscribes: bool,
) -> Result<Connection> {
    let credentials = time::timeout(CONNECT_TIMEOUT, endpoint.credentials()).await;
    let credentials = credentials
        .map_err(|_| failure::unreachable(address, "the credentials callback took too long"))??;
    // Cluster nodes announce IP addresses, while their certificates have the name in the URL.
    let tls_name = match &endpoint.topology {
        Topology::Cluster(seeds) if is_ip(address.host()) => {
            seeds.first().map(Address::host).filter(|host| !is_ip(host)).map(str::to_owned)
        }
        _ => None,
    };
    let (database, tls) = (endpoint.database, endpoint.tls.clone());
    let login = Login { credentials, database, tls, tls_name, subscribes };
    Connection::open(address, login).await.map_err(|error| match error.kind() {
        ErrorKind::Auth if endpoint.has_lone_password => error.advice(
            "the word before the URL's `@` was taken for a password, and a user is written `USER:PASSWORD@`",
        ),
        _ => error,
    })
}

#[cfg(feature = "metrics")]
fn reconnects() -> metrics::Counter {
    const NAME: &str = "rillwork_reconnects_total";
    metrics::describe_counter!(NAME, "Connections opened in place of one that failed.");
    metrics::counter!(NAME)
}

fn is_ip(host: &str) -> bool {
    host.parse::<std::net::IpAddr>().is_ok()
}
