//! The URLs that tests hand to clients.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::port::loopback;

/// `redis[s]{topology}://[:password@]host:port,...`, where `topology` is empty or a suffix such as `+cluster`.
pub(crate) fn url(tls: bool, topology: &str, password: Option<&str>, ports: &[u16]) -> String {
    let scheme = if tls { "rediss" } else { "redis" };
    let login = password.map(|text| format!(":{}@", utf8_percent_encode(text, NON_ALPHANUMERIC)));
    let hosts: Vec<_> = ports.iter().map(|&port| loopback(port).to_string()).collect();
    format!("{scheme}{topology}://{}{}", login.unwrap_or_default(), hosts.join(","))
}
