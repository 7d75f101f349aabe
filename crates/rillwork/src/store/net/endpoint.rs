//! Where the servers are, and how to log in to them.

use std::{fmt, path::PathBuf, sync::Arc};

use fred::types::config::TlsConnector;
use futures_util::future::BoxFuture;

use super::{Tls, url::Url};
use crate::error::{Error, ErrorKind, Result};

/// A user name and password for Redis. `Debug` does not show the password.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub(super) user: Option<String>,
    pub(super) password: String,
}

impl Credentials {
    /// An ACL user with a password or token.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: Some(user.into()), password: password.into() }
    }

    /// The password of the default user.
    pub fn password(password: impl Into<String>) -> Self {
        Self { user: None, password: password.into() }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

pub(crate) type CredentialSource =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials>> + Send + Sync>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Tcp { host: Arc<str>, port: u16 },
    Unix(Arc<PathBuf>),
}

impl Address {
    pub(super) fn tcp(host: &str, port: u16) -> Self {
        Self::Tcp { host: host.into(), port }
    }

    pub(super) fn host(&self) -> &str {
        match self {
            Self::Tcp { host, .. } => host,
            Self::Unix(_) => "localhost",
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Topology {
    Single(Address),
    Sentinel { sentinels: Vec<Address>, service: String, credentials: Option<Credentials> },
    Cluster(Vec<Address>),
}

pub(crate) struct Endpoint {
    pub(super) topology: Topology,
    pub(super) database: u8,
    pub(super) tls: Option<TlsConnector>,
    credentials: Option<Credentials>,
    credential_source: Option<CredentialSource>,
    /// The key prefix that the URL gives.
    pub(crate) prefix: Option<String>,
}

impl Endpoint {
    pub(crate) fn new(
        url: &str,
        tls: Option<Tls>,
        credential_source: Option<CredentialSource>,
    ) -> Result<Self> {
        let url = Url::parse(url)?;
        let tls = match (url.tls, tls) {
            (Some(files), given) => Some(given.unwrap_or_default().or_files(&files)?.connector()?),
            (None, None) => None,
            (None, Some(_)) => {
                let message = "TLS settings were given, but the URL is plaintext; use `rediss://`";
                return Err(Error::new(ErrorKind::InvalidUrl, message));
            }
        };
        let Url { topology, database, credentials, prefix, .. } = url;
        Ok(Self { topology, database, tls, credentials, credential_source, prefix })
    }

    /// One with no servers, for a client that only records.
    #[cfg(feature = "testing")]
    pub(crate) fn offline() -> Self {
        let (tls, credentials, credential_source, prefix) = Default::default();
        Self {
            topology: Topology::Cluster(Vec::new()),
            database: 0,
            tls,
            credentials,
            credential_source,
            prefix,
        }
    }

    pub(super) fn check_online(&self) -> Result<()> {
        if matches!(&self.topology, Topology::Cluster(seeds) if seeds.is_empty()) {
            let message = "this client only records enqueues; use a `TestServer` for anything else";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    pub(super) async fn credentials(&self) -> Result<Option<Credentials>> {
        match &self.credential_source {
            Some(source) => source().await.map(Some),
            None => Ok(self.credentials.clone()),
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster(_))
    }

    pub(crate) fn is_sentinel(&self) -> bool {
        matches!(self.topology, Topology::Sentinel { .. })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined =
            |all: &[Address]| all.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match &self.topology {
            Topology::Single(address) => address.fmt(f),
            Topology::Sentinel { sentinels, service, .. } => {
                write!(f, "{}/{service}", joined(sentinels))
            }
            Topology::Cluster(seeds) => f.write_str(&joined(seeds)),
        }
    }
}
