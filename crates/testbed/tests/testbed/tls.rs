use std::error::Error;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use testbed::{DEADLINE, Server, Tls};

/// Sends inline commands over TLS, and returns the first line of the last one's reply. The replies
/// before it must be single lines.
pub(crate) fn ask(
    (host, port): (&'static str, u16),
    trusted: &Tls,
    identity: Option<&Tls>,
    commands: &[&str],
) -> Result<String, Box<dyn Error>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted.ca().bytes())?)?;
    #[expect(deprecated, reason = "ring needs no build tools beyond a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match identity {
        Some(tls) => config.with_client_auth_cert(
            vec![CertificateDer::from_pem_slice(tls.client_certificate().bytes())?],
            PrivateKeyDer::from_pem_slice(tls.client_key().bytes())?,
        )?,
        None => config.with_no_client_auth(),
    };
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_read_timeout(Some(DEADLINE))?;
    let session = ClientConnection::new(Arc::new(config), host.try_into()?)?;
    let mut stream = StreamOwned::new(session, socket);
    stream.write_all((commands.join("\r\n") + "\r\n").as_bytes())?;
    Ok(BufReader::new(stream).lines().nth(commands.len() - 1).ok_or("no reply")??)
}

#[test]
fn a_server_is_trusted_under_both_names_and_only_by_its_authority() {
    let tls = Tls::generate();
    let server = Server::builder().tls(&tls).start();
    assert_eq!(server.url(), format!("rediss://127.0.0.1:{}", server.port()));
    assert_eq!(fs::read(tls.ca().path()).unwrap(), tls.ca().bytes());
    for host in ["127.0.0.1", "localhost"] {
        assert_eq!(ask((host, server.port()), &tls, None, &["PING"]).unwrap(), "+PONG");
    }
    let error = ask(("localhost", server.port()), &Tls::generate(), None, &["PING"]).unwrap_err();
    assert!(error.to_string().contains("UnknownIssuer"), "{error}");
}

#[test]
fn a_server_can_require_a_client_certificate() {
    let tls = Tls::generate().require_client_certificate();
    let server = Server::builder().tls(&tls).start();
    let set = |identity| ask(("localhost", server.port()), &tls, identity, &["SET key 1"]);
    let stranger = Tls::generate();
    assert!(set(None).is_err() && set(Some(&stranger)).is_err());
    assert_eq!(set(Some(&tls)).unwrap(), "+OK");
    assert_eq!(Server::builder().replica_of(&server).start().keys(), ["key"]);
}
