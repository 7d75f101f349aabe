//! Where a server listens. All of it stays the same across restarts.

use std::path::PathBuf;

use super::{Mode, Server, ServerBuilder};
use crate::port::Port;
use crate::url::url;

pub(super) const SOCKET: &str = "server.sock";

#[derive(Debug)]
pub(super) struct Ports {
    pub(super) plain: Port,
    pub(super) tls: Option<Port>,
    /// The port of the cluster bus. It is reserved too, because its default, the client port plus 10,000, may be taken.
    pub(super) bus: Option<Port>,
}

impl Ports {
    pub(super) fn reserve(config: &ServerBuilder) -> Self {
        Self {
            plain: Port::reserve(),
            tls: config.tls.is_some().then(Port::reserve),
            bus: (config.mode == Mode::Cluster).then(Port::reserve),
        }
    }
}

impl Server {
    /// The URL, with the password if there is one. With TLS it is a `rediss://` URL.
    pub fn url(&self) -> String {
        url(self.has_tls(), "", self.password(), &[self.port()])
    }

    /// The URL of [`plain_port`](Self::plain_port).
    pub fn plain_url(&self) -> String {
        self.url_via(self.plain_port())
    }

    /// A plaintext URL with another port, for reaching a server with a password by a proxy.
    pub fn url_via(&self, port: u16) -> String {
        url(false, "", self.password(), &[port])
    }

    /// The port for clients and other servers, which with TLS is the TLS port.
    pub fn port(&self) -> u16 {
        self.ports.tls.as_ref().unwrap_or(&self.ports.plain).number
    }

    /// The plaintext port, which without TLS is [`port`](Self::port).
    pub fn plain_port(&self) -> u16 {
        self.ports.plain.number
    }

    /// The path of the socket that [`ServerBuilder::unix_socket`] asked for.
    #[track_caller]
    pub fn socket_path(&self) -> PathBuf {
        assert!(self.config.unix_socket, "{self:?} has no Unix socket");
        self.dir().join(SOCKET)
    }

    /// `unix://` and the [`socket_path`](Self::socket_path), without any password.
    #[track_caller]
    pub fn socket_url(&self) -> String {
        format!("unix://{}", self.socket_path().display())
    }

    pub(crate) fn bus_port(&self) -> u16 {
        self.ports.bus.as_ref().expect("only a cluster node has a bus").number
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.ports.tls.is_some()
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.config.password.as_deref()
    }
}
