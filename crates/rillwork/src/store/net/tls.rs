use std::{fmt, fs, sync::Arc};

use fred::{
    rustls::{
        ClientConfig, RootCertStore, crypto,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    rustls_native_certs,
    types::config::TlsConnector,
};

use super::url::TlsFiles;
use crate::error::{Error, Result};

/// Certificates for a `rediss://` URL. Without them the system's roots are trusted.
#[derive(Clone, Default)]
#[must_use]
pub struct Tls {
    ca: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    /// The system's roots, and no client certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the certificates in this PEM text in place of the system's roots.
    pub fn ca(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca: Some(pem.into()), ..self }
    }

    /// Presents this certificate chain and private key, both PEM text, to the server.
    pub fn identity(self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { identity: Some((chain.into(), key.into())), ..self }
    }

    pub(super) fn or_files(mut self, files: &TlsFiles) -> Result<Self> {
        // The value is not quoted, since somebody may have pasted a key in place of its path.
        let read = |option: &str, path: &String| {
            fs::read(path).map_err(|error| {
                Error::invalid(format!(
                    "cannot read the file that the URL's `{option}` names: {error}"
                ))
            })
        };
        if let (None, Some(ca)) = (&self.ca, &files.ca) {
            self.ca = Some(read("ca", ca)?);
        }
        if let (None, Some((chain, key))) = (&self.identity, &files.identity) {
            self.identity = Some((read("cert", chain)?, read("key", key)?));
        }
        Ok(self)
    }

    #[allow(deprecated, reason = "later rustls prefers aws-lc, which is far heavier to build")]
    pub(super) fn connector(&self) -> Result<TlsConnector> {
        // Left to choose, rustls panics in a program that links two providers.
        let builder =
            ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(|error| unusable("configuration", error))?
                .with_root_certificates(self.roots()?);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let chain = certificates("client certificate", chain)?;
                // The parser's message could quote the key.
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| unusable("client key", "it is no unencrypted PEM private key"))?;
                let config = builder.with_client_auth_cert(chain, key);
                config.map_err(|error| unusable("client certificate", error))?
            }
        };
        Ok(config.into())
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        let Some(ca) = &self.ca else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err(unusable("roots", "the system has none; install them, or give a CA"));
            }
            return Ok(roots);
        };
        for certificate in certificates("CA", ca)? {
            roots.add(certificate).map_err(|error| unusable("CA", error))?;
        }
        Ok(roots)
    }
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(what, "it is not PEM text with a certificate in it")),
    }
}

fn unusable(what: &str, why: impl fmt::Display) -> Error {
    Error::invalid(format!("cannot use the TLS {what}: {why}"))
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls")
            .field("ca", &self.ca.is_some())
            .field("identity", &self.identity.is_some())
            .finish()
    }
}
