//! Reads a Redis URL. Whatever would be ignored or misread is refused, and no message quotes a part
//! that could be a password.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use percent_encoding::percent_decode_str;
use url::Host;

use super::endpoint::{Address, Credentials, Topology};
use crate::error::{Error, ErrorKind, Result};

const SCHEMES: &str = "redis://, rediss://, redis+sentinel://, redis+cluster:// or unix://";

/// Each option, with the spellings that other clients give it, in lower case and without `_`.
const OPTIONS: &[(&str, &[&str])] = &[
    ("db", &["database"]),
    ("username", &["user"]),
    ("password", &["pass"]),
    ("prefix", &[]),
    ("tls", &["ssl"]),
    ("ca", &["cacert", "sslcacerts"]),
    ("cert", &["sslcertfile"]),
    ("key", &["sslkeyfile"]),
    ("node", &["addr"]),
    ("service", &["sentinelservicename", "sentinelmasterid", "mastername"]),
    ("sentinel_username", &["sentinelusername"]),
    ("sentinel_password", &["sentinelpassword"]),
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Url {
    pub(super) topology: Topology,
    pub(super) database: u8,
    pub(super) credentials: Option<Credentials>,
    pub(super) tls: Option<TlsFiles>,
    pub(super) prefix: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct TlsFiles {
    pub(super) ca: Option<String>,
    pub(super) identity: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Single,
    Unix,
    Sentinel,
    Cluster,
}

impl Url {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.is_empty() {
            return Err(bad("it is empty"));
        }
        if text.starts_with(['"', '\'']) {
            return Err(bad("it starts with a quotation mark"));
        }
        if text.contains(char::is_control) {
            return Err(bad("it contains a line break or another control character"));
        }
        let no_scheme = || bad(format!("it must start with {SCHEMES}"));
        let (scheme, rest) = text.split_once("://").ok_or_else(no_scheme)?;
        let (mode, secure) = read_scheme(scheme).ok_or_else(|| {
            let is_word = scheme.chars().all(|c| c.is_ascii_alphabetic() || "+-".contains(c));
            if is_word {
                bad(format!("`{scheme}://` is not one of {SCHEMES}"))
            } else {
                no_scheme()
            }
        })?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if rest.contains('#')
            || (rest.contains('@') && !(mode == Mode::Unix && authority.is_empty()))
        {
            return Err(bad("it has a `#`, or an `@` after the host; in a password write `/` as \
                            %2F, `?` as %3F, `#` as %23 and `@` as %40"));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        if query.contains('?') {
            return Err(bad("it has a second `?`; join options with `&`, and write `?` as %3F"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));

        let mut options = Options::parse(query)?;
        options.read_login(login)?;
        let topology = options.topology(mode, hosts, path)?;
        let database = options.take("db").map_or(Ok(0), |db| db.parse());
        let database = database.map_err(|_| bad("the database must be a number from 0 to 255"))?;
        if mode == Mode::Cluster && database != 0 {
            return Err(bad("a cluster has only database 0; use `?prefix=` to keep data apart"));
        }
        let credentials = options.credentials("username", "password")?;
        let tls = options.tls(secure)?;
        if mode == Mode::Unix && tls.is_some() {
            return Err(bad("TLS does not work over a Unix socket"));
        }
        let prefix = options.take("prefix");
        match options.values.keys().next().or(options.nodes.first().map(|_| &"node")) {
            Some(unused) => Err(bad(format!("the option `{unused}` does not fit its scheme"))),
            None => Ok(Self { topology, database, credentials, tls, prefix }),
        }
    }
}

fn read_scheme(scheme: &str) -> Option<(Mode, bool)> {
    let (mut mode, mut secure) = (None, false);
    for (position, word) in scheme.to_ascii_lowercase().split(['+', '-']).enumerate() {
        match (position, word, mode) {
            (0, "redis" | "valkey", _) => {}
            (0, "rediss" | "valkeys", _) | (1.., "tls" | "ssl", _) => secure = true,
            (_, "unix", None) | (1.., "socket", None) => mode = Some(Mode::Unix),
            (1.., "sentinel", None) => mode = Some(Mode::Sentinel),
            (1.., "cluster", None) => mode = Some(Mode::Cluster),
            _ => return None,
        }
    }
    Some((mode.unwrap_or(Mode::Single), secure))
}

#[derive(Default)]
struct Options {
    values: BTreeMap<&'static str, String>,
    nodes: Vec<String>,
}

impl Options {
    fn parse(query: &str) -> Result<Self> {
        let mut options = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let is_word = |name: &str| name.chars().all(is_name_character);
            let Some((name, value)) = pair.split_once('=').filter(|(name, _)| is_word(name)) else {
                return Err(bad("an option is not NAME=VALUE; in a password write `&` as %26"));
            };
            let spelling = name.to_ascii_lowercase().replace('_', "");
            let known = OPTIONS
                .iter()
                .find(|(own, others)| *own == spelling || others.contains(&spelling.as_str()));
            match known {
                Some(("node", _)) => options.nodes.push(decode(value)?),
                Some((own, _)) => options.set(own, decode(value)?)?,
                None if options.values.keys().any(|name| name.ends_with("password")) => {
                    return Err(bad(
                        "an unknown option follows a password; write `&` in it as %26",
                    ));
                }
                None => {
                    let names: Vec<_> = OPTIONS.iter().map(|(own, _)| *own).collect();
                    let names = names.join(", ");
                    return Err(bad(format!("the option {name:?} is not one of {names}")));
                }
            }
        }
        Ok(options)
    }

    fn set(&mut self, name: &'static str, value: String) -> Result<()> {
        if self.values.get(name).is_some_and(|earlier| *earlier != value) {
            return Err(bad(format!("it gives two different values for `{name}`")));
        }
        self.values.insert(name, value);
        Ok(())
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    fn read_login(&mut self, login: &str) -> Result<()> {
        let (user, password) = login.split_once(':').map_or((login, None), |(u, p)| (u, Some(p)));
        if !user.is_empty() {
            self.set("username", decode(user)?)?;
        }
        password.map_or(Ok(()), |password| self.set("password", decode(password)?))
    }

    fn credentials(&mut self, user: &str, password: &str) -> Result<Option<Credentials>> {
        match (self.take(user), self.take(password)) {
            (Some(_), None) => Err(bad(
                "it has a user name but no password; a password alone is written `://:PASSWORD@HOST`",
            )),
            (None, Some(password)) if password.is_empty() => Ok(None),
            (user, password) => Ok(password.map(|password| Credentials { user, password })),
        }
    }

    fn tls(&mut self, secure: bool) -> Result<Option<TlsFiles>> {
        let secure = match self.take("tls").map(|value| value.to_ascii_lowercase()).as_deref() {
            None => secure,
            Some("true" | "1" | "yes") => true,
            Some("false" | "0" | "no") if !secure => false,
            Some(_) => return Err(bad("`tls` must be true or false, and agree with the scheme")),
        };
        if !secure {
            return Ok(None);
        }
        let identity = match (self.take("cert"), self.take("key")) {
            (None, None) => None,
            (Some(cert), Some(key)) => Some((cert, key)),
            _ => return Err(bad("the options `cert` and `key` go together")),
        };
        Ok(Some(TlsFiles { ca: self.take("ca"), identity }))
    }

    fn topology(&mut self, mode: Mode, hosts: &str, path: &str) -> Result<Topology> {
        if mode == Mode::Unix {
            let path = path.trim_end_matches('/');
            if !hosts.is_empty() || path.len() < 2 {
                return Err(bad("a socket is written `unix:///absolute/path`, with three slashes"));
            }
            return Ok(Topology::Single(Address::Unix(Arc::new(decode(path)?.into()))));
        }
        let mut segments = path.split('/').filter(|segment| !segment.is_empty()).peekable();
        if mode == Mode::Sentinel
            && !self.values.contains_key("service")
            && let Some(service) = segments.next_if(|segment| segment.parse::<u8>().is_err())
        {
            self.set("service", decode(service)?)?;
        }
        if let Some(database) = segments.next() {
            self.set("db", database.to_owned())?;
        }
        if segments.next().is_some() {
            return Err(bad("its path goes on after the database number"));
        }
        if mode == Mode::Single {
            if hosts.contains(',') {
                return Err(bad(
                    "it lists several hosts; use redis+cluster:// or redis+sentinel://",
                ));
            }
            return read_address(hosts, 6379).map(Topology::Single);
        }
        let nodes = std::mem::take(&mut self.nodes);
        let addresses = |port| -> Result<Vec<_>> {
            let all = hosts.split(',').chain(nodes.iter().map(String::as_str));
            all.map(|host| read_address(host.trim(), port)).collect()
        };
        if mode == Mode::Cluster {
            return addresses(6379).map(Topology::Cluster);
        }
        let unnamed = || bad("it names no service; write `redis+sentinel://HOST,HOST/SERVICE`");
        Ok(Topology::Sentinel {
            sentinels: addresses(26379)?,
            service: self.take("service").ok_or_else(unnamed)?,
            credentials: self.credentials("sentinel_username", "sentinel_password")?,
        })
    }
}

fn read_address(text: &str, default_port: u16) -> Result<Address> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)),
        None => (text, Some(default_port)),
    };
    let port = port.ok_or_else(|| bad("the port must be a number from 1 to 65535"))?;
    match Host::parse(host) {
        Ok(Host::Ipv6(address)) => Ok(Address::tcp(&address.to_string(), port)),
        // Other clients put options, the password among them, after the host and a `,` or `;`.
        Ok(Host::Domain(name)) if !name.chars().all(is_name_character) => {
            Err(bad("its host is not valid; options go after a `?`"))
        }
        Ok(host) => Ok(Address::tcp(&host.to_string(), port)),
        Err(why) => Err(bad(format!("its host is not valid: {why}"))),
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| bad("a `%` escape in it is not UTF-8; write `%` as %25"))
}

fn bad(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidUrl, format!("cannot use the Redis URL: {why}"))
}
