//! A loopback proxy that understands enough RESP to fail at a chosen command.

mod fault;
mod line;
mod link;
mod listener;
mod resp;

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use self::fault::Armed;
pub use self::fault::{Fault, FaultHandle};
use self::link::Link;
pub(crate) use self::listener::Listener;
pub use self::resp::Request;
use crate::port::{Port, loopback};

const LOG_LIMIT: usize = 100_000;

/// A TCP proxy in front of a server. Dropping it closes every connection.
#[derive(Debug)]
pub struct Proxy {
    listener: Mutex<Option<Listener>>,
    shared: Shared,
    port: Port,
    upstream_port: u16,
}

type Shared = Arc<Mutex<State>>;

#[derive(Debug, Default)]
struct State {
    links: Vec<Weak<Link>>,
    accepted: usize,
    armed: Vec<Armed>,
    log: VecDeque<String>,
    delay: Duration,
    script_prefix: Option<String>,
    refusals: Option<Refusals>,
    blackholed: bool,
    dropped: bool,
}

type Judge = dyn FnMut(&Request<'_>) -> Option<String> + Send;

struct Refusals(Box<Judge>);

impl fmt::Debug for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Refusals")
    }
}

impl State {
    /// What to send to the server in place of a request, or `None` to send the request unchanged.
    fn substitute(&mut self, request: &Request<'_>) -> Option<Vec<u8>> {
        match self.refusals.as_mut().and_then(|refusals| (refusals.0)(request)) {
            Some(error) => Some(resp::request_for_error(&error)),
            None => request.with_prefix(self.script_prefix.as_ref()?),
        }
    }

    fn links(&self) -> impl Iterator<Item = Arc<Link>> {
        self.links.iter().filter_map(Weak::upgrade)
    }

    fn record(&mut self, request: &Request<'_>) {
        if self.log.len() == LOG_LIMIT {
            self.log.pop_front();
        }
        self.log.push_back(request.name());
    }
}

impl Proxy {
    /// Starts a proxy to the given loopback port.
    pub fn start(upstream_port: u16) -> Self {
        let port = Port::reserve();
        let proxy =
            Self { listener: Mutex::new(None), shared: Shared::default(), port, upstream_port };
        proxy.accept();
        proxy
    }

    /// The URL that clients use. For a password, see [`Server::url_via`](crate::Server::url_via).
    pub fn url(&self) -> String {
        format!("redis://{}", loopback(self.port()))
    }

    /// The port that clients use.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Closes every open connection. New ones are still accepted.
    pub fn cut(&self) {
        self.shared.lock().links().for_each(|link| link.cut());
    }

    /// Stops listening, so that new connections are refused. Open ones carry on.
    pub fn refuse(&self) {
        *self.listener.lock() = None;
    }

    /// Undoes [`refuse`](Self::refuse).
    pub fn accept(&self) {
        self.listener.lock().get_or_insert_with(|| {
            let (shared, upstream_port) = (self.shared.clone(), self.upstream_port);
            Listener::start(self.port(), move |client| {
                // On failure the client's connection just closes, as it would if the server itself had failed.
                let _ = Link::open(client, upstream_port, &shared);
            })
        });
    }

    /// Swallows all traffic both ways, on open connections and on new ones, and closes nothing.
    pub fn blackhole(&self) {
        self.shared.lock().blackholed = true;
    }

    /// Undoes [`blackhole`](Self::blackhole). Connections that lost traffic are cut, since TCP
    /// never delivers a stream with a gap.
    pub fn restore(&self) {
        let mut state = self.shared.lock();
        state.blackholed = false;
        state.links().filter(|link| link.has_gap()).for_each(|link| link.cut());
    }

    /// Adds `delay` in each direction, without limiting throughput.
    pub fn set_delay(&self, delay: Duration) {
        self.shared.lock().delay = delay;
    }

    /// Puts this Lua in front of every script from now on, or with `None` stops doing so. A client
    /// that names a script by its hash is told that the server lacks it, so that it sends the text.
    pub fn prefix_scripts(&self, lua: Option<String>) {
        self.shared.lock().script_prefix = lua;
    }

    /// From now on, each command for which `refusal` gives an error's text gets that reply, and is not run.
    pub fn refuse_commands(
        &self,
        refusal: impl FnMut(&Request<'_>) -> Option<String> + Send + 'static,
    ) {
        self.shared.lock().refusals = Some(Refusals(Box::new(refusal)));
    }

    /// Injects `fault` once, at the `n`th command from now on any connection; the next is 1.
    pub fn fail_nth(&self, fault: Fault, n: usize) -> FaultHandle {
        assert!(n > 0, "commands are counted from 1");
        let mut seen = 0;
        self.fail_on(fault, move |_| {
            seen += 1;
            seen == n
        })
    }

    /// Injects `fault` once, at the next command that `matches`. Where several faults are armed,
    /// the oldest that matches takes the command and later ones do not see it.
    pub fn fail_on(
        &self,
        fault: Fault,
        matches: impl FnMut(&Request<'_>) -> bool + Send + 'static,
    ) -> FaultHandle {
        let handle = FaultHandle::new(fault);
        self.shared.lock().armed.push(Armed { handle: handle.clone(), matches: Box::new(matches) });
        handle
    }

    /// Removes the faults that no command has matched yet.
    pub fn disarm(&self) {
        self.shared.lock().armed.clear();
    }

    /// The number of client connections open now.
    pub fn open_connections(&self) -> usize {
        self.shared.lock().links().filter(|link| link.is_open()).count()
    }

    /// The number of client connections since the start.
    pub fn total_connections(&self) -> usize {
        self.shared.lock().accepted
    }

    /// The upper-case names of the last 100,000 commands that clients sent, oldest first.
    pub fn commands(&self) -> Vec<String> {
        self.shared.lock().log.iter().cloned().collect()
    }

    /// Empties [`commands`](Self::commands).
    pub fn clear_commands(&self) {
        self.shared.lock().log.clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.shared.lock().dropped = true;
        self.cut();
    }
}
