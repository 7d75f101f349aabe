//! A private certificate authority and the certificates that it signs, made at run time.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fmt, fs};

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use tempfile::TempDir;

use crate::watchdog::Watchdog;

/// TLS settings for servers: a new authority, a server certificate for `127.0.0.1` and `localhost`, and a client
/// certificate.
///
/// Clones share the files, which are deleted when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Tls {
    files: Arc<Files>,
    mutual: bool,
}

/// How a server's certificate is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Make {
    /// Signed by the authority.
    Issued,
    /// Signed by the authority, and long out of date.
    Expired,
    /// Signed with its own key and marked as an authority, as by `openssl req -x509`.
    SelfSigned,
    /// Like `SelfSigned`, and long out of date.
    SelfSignedAndExpired,
}

#[derive(Debug)]
struct Files {
    ca: Pem,
    server: Identity,
    client: Identity,
    _dir: TempDir,
    _dir_watchdog: Watchdog,
}

#[derive(Debug)]
struct Identity {
    certificate: Pem,
    key: Pem,
}

/// A certificate or a PKCS #8 key in PEM form.
pub struct Pem {
    path: PathBuf,
    text: String,
}

impl Tls {
    /// Settings under which servers ask clients for no certificate.
    pub fn generate() -> Self {
        Self::generate_for(&["127.0.0.1", "localhost"])
    }

    /// [`generate`](Self::generate) with other names in the certificates.
    pub fn generate_for(hosts: &[&str]) -> Self {
        Self::generate_as(hosts, Make::Issued)
    }

    /// [`generate_for`](Self::generate_for) with the server's certificate made as `make` says.
    pub fn generate_as(hosts: &[&str], make: Make) -> Self {
        let files = Files::generate(hosts, make).expect("cannot make certificates");
        Self { files: Arc::new(files), mutual: false }
    }

    /// Makes servers refuse a client without a certificate from this authority.
    #[must_use]
    pub fn require_client_certificate(self) -> Self {
        Self { mutual: true, ..self }
    }

    /// The authority's certificate, for clients to trust.
    pub fn ca(&self) -> &Pem {
        &self.files.ca
    }

    /// The certificate for clients to present.
    pub fn client_certificate(&self) -> &Pem {
        &self.files.client.certificate
    }

    /// The key of [`client_certificate`](Self::client_certificate).
    pub fn client_key(&self) -> &Pem {
        &self.files.client.key
    }

    /// The certificate that servers present.
    pub fn server_certificate(&self) -> &Pem {
        &self.files.server.certificate
    }

    /// The key of [`server_certificate`](Self::server_certificate).
    pub fn server_key(&self) -> &Pem {
        &self.files.server.key
    }

    pub(crate) fn configure(&self, server: &mut Command) {
        server.arg("--tls-ca-cert-file").arg(self.ca().path());
        server.arg("--tls-cert-file").arg(self.server_certificate().path());
        server.arg("--tls-key-file").arg(self.server_key().path());
        server.args(["--tls-auth-clients", if self.mutual { "yes" } else { "no" }]);
        // These also decide which of its two ports a server announces to the others.
        server.args(["--tls-replication", "yes", "--tls-cluster", "yes"]);
    }
}

impl Files {
    fn generate(hosts: &[&str], make: Make) -> Result<Self, rcgen::Error> {
        let dir = TempDir::with_prefix("rillwork-").expect("cannot create a temporary directory");
        let dir_watchdog = Watchdog::removing(dir.path());

        let mut params = CertificateParams::default();
        // A name of its own, so that trusting the wrong authority fails as an unknown issuer.
        let name = format!("testbed authority {:016x}", fastrand::u64(..));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let issue = |name: &str, purposes, make| {
            let hosts: Vec<_> = hosts.iter().copied().map(str::to_owned).collect();
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, format!("testbed {name}"));
            params.extended_key_usages = purposes;
            params.use_authority_key_identifier_extension = true;
            let key = KeyPair::generate()?;
            if matches!(make, Make::Expired | Make::SelfSignedAndExpired) {
                params.not_after = rcgen::date_time_ymd(2000, 1, 1);
            }
            let certificate = if matches!(make, Make::Issued | Make::Expired) {
                params.signed_by(&key, &ca)?
            } else {
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                params.self_signed(&key)?
            };
            Ok::<_, rcgen::Error>(Identity {
                certificate: Pem::write(dir.path().join(format!("{name}.crt")), certificate.pem()),
                key: Pem::write(dir.path().join(format!("{name}.key")), key.serialize_pem()),
            })
        };
        Ok(Self {
            ca: Pem::write(dir.path().join("ca.crt"), ca.pem()),
            // A server's certificate is also a client's, since servers connect to each other.
            server: issue("server", vec![ServerAuth, ClientAuth], make)?,
            client: issue("client", vec![ClientAuth], Make::Issued)?,
            _dir: dir,
            _dir_watchdog: dir_watchdog,
        })
    }
}

impl Pem {
    fn write(path: PathBuf, text: String) -> Self {
        fs::write(&path, &text).expect("cannot write a PEM file");
        Self { path, text }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the file holds.
    pub fn bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pem").field("path", &self.path).finish_non_exhaustive()
    }
}
