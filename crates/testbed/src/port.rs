//! Loopback ports that stay ours while nothing listens on them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ephemeral range of Linux and macOS, so that no outgoing connection takes the port of
/// a stopped server.
const RANGE: Range<u16> = 10_000..32_768;

#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// Holding the UDP port of the same number keeps other test processes off this port, with no lock file.
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        (0..1000).find_map(|_| Self::claim(fastrand::u16(RANGE))).expect("no free loopback port")
    }

    fn claim(number: u16) -> Option<Self> {
        let claim = UdpSocket::bind(loopback(number)).ok()?;
        TcpListener::bind(loopback(number)).ok()?;
        Some(Self { number, _claim: claim })
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}
