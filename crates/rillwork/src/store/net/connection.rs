//! One socket. It is never reconnected: after any doubt it is closed, and another is opened.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fred::{
    clients::Client,
    interfaces::{ClientLike, EventInterface},
    types::{
        ClusterHash, CustomCommand, Message, Resp3Frame as Frame,
        config::{
            Config, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig,
            TlsConnector,
        },
    },
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{
    net,
    sync::broadcast,
    task::AbortHandle,
    time::{self, Instant},
};

use super::{
    Command, Credentials, Reply, endpoint::Address, failure, router::first_answer, silence::Silence,
};
use crate::error::{Result, Signal};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_ADDRESSES: usize = 8;
/// A shorter silence says nothing about the connection.
const LEAST_SILENCE: Duration = Duration::from_millis(500);
/// A hang-up takes this long only if the connection's runtime is blocked, or its socket is full.
const HANG_UP_TIMEOUT: Duration = Duration::from_millis(250);

/// What a connection needs besides the address.
#[derive(Clone, Default)]
pub(super) struct Login {
    pub(super) credentials: Option<Credentials>,
    pub(super) database: u8,
    pub(super) tls: Option<TlsConnector>,
    /// The name that the certificate must have, where it is not the address's host.
    pub(super) tls_name: Option<String>,
    pub(super) subscribes: bool,
}

pub(super) struct Connection {
    pub(super) address: Address,
    client: Client,
    task: AbortHandle,
    /// fred leaves later commands waiting for ever once its task has ended, so calls watch for that.
    ended: Shared<BoxFuture<'static, Option<fred::error::Error>>>,
    closed: AtomicBool,
    silence: Silence,
}

impl Connection {
    pub(super) async fn open(address: &Address, mut login: Login) -> Result<Self> {
        let Address::Tcp { host, port } = address else {
            return Self::open_at(address, address.clone(), login).await;
        };
        let found = time::timeout(CONNECT_TIMEOUT, net::lookup_host((&**host, *port))).await;
        let found = found
            .map_err(|_| failure::unreachable(address, "looking up its name takes too long"))?;
        let sockets = found.map_err(|error| failure::unreachable(address, error))?.collect();
        login.tls_name.get_or_insert_with(|| host.to_string());
        Self::open_any(address, sockets, &login).await
    }

    /// fred would try a name's addresses in turn, so that one which hangs hides the rest.
    async fn open_any(address: &Address, sockets: Vec<SocketAddr>, login: &Login) -> Result<Self> {
        let mut attempts = Vec::new();
        for socket in sockets.into_iter().take(MOST_ADDRESSES) {
            let socket = Address::tcp(&socket.ip().to_string(), socket.port());
            attempts.push(Self::open_at(address, socket, login.clone()));
        }
        first_answer(attempts).await
    }

    async fn open_at(address: &Address, socket: Address, login: Login) -> Result<Self> {
        let password = login.credentials.as_ref().map(|given| given.password.clone());
        // A server that disagrees about TLS hangs up or stays silent, and cannot say why.
        let hint = match (address, &login.tls) {
            (Address::Unix(_), _) => "",
            (_, Some(_)) => "; does that port speak TLS, and does it want a client certificate?",
            (_, None) => "; if that port speaks TLS, write `rediss://`",
        };
        let client = fred_client(&socket, login)?;
        // Polled before the task starts, since fred announces the outcome only to those who listen.
        let mut ready = std::pin::pin!(client.wait_for_connect());
        let _ = ready.as_mut().now_or_never();
        let task = client.connect();
        let connection = Self {
            address: address.clone(),
            client: client.clone(),
            task: task.abort_handle(),
            ended: task.map(|outcome| outcome.ok()?.err()).boxed().shared(),
            closed: AtomicBool::new(false),
            silence: Silence::default(),
        };
        let handshake = async {
            tokio::select! {
                biased;
                ended = connection.ended.clone() => Err(ended),
                ready = ready => ready.map_err(Some),
            }
        };
        match time::timeout(CONNECT_TIMEOUT, handshake).await {
            Ok(Ok(())) => Ok(connection),
            Ok(Err(Some(error))) if !failure::is_hang_up(&error) => {
                failure::from_handshake(address, &error, password.as_deref())
            }
            Ok(Err(_)) => Err(failure::unreachable(address, format_args!("it hung up{hint}"))),
            Err(_) => Err(failure::unreachable(address, format_args!("it does not answer{hint}"))),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.closed.load(Ordering::Relaxed)
            && !self.task.is_finished()
            && !self.silence.is_overdue()
    }

    /// Fails every request in flight.
    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        self.task.abort();
    }

    /// Shuts the socket down, and then closes it. The server does not notice a mere close while a child process has a
    /// copy of the socket, which every child has from its fork until its exec.
    pub(super) async fn hang_up(&self) {
        self.closed.store(true, Ordering::Relaxed);
        // With no policy for reconnecting, this makes fred shut the socket down and end its task. Its `quit` would wait
        // behind a blocked read.
        let _ = self.client.force_reconnection().now_or_never();
        let _ = time::timeout(HANG_UP_TIMEOUT, self.ended.clone()).await;
        self.close();
    }

    pub(super) fn messages(&self) -> broadcast::Receiver<Message> {
        self.client.message_rx()
    }

    /// Sends a command, and a script's text if the server lacks it.
    pub(super) async fn call(&self, command: &Command, limit: Option<Instant>) -> Result<Reply> {
        match self.exchange(command, limit).await {
            Err(error) if error.signal() == Some(Signal::NoScript) => {
                Box::pin(self.exchange(&command.with_source(), limit)).await
            }
            outcome => outcome,
        }
    }

    async fn exchange(&self, command: &Command, limit: Option<Instant>) -> Result<Reply> {
        let sent_at = Instant::now();
        let expected = self.silence.expect(command, sent_at);
        let deadline = limit.map_or(expected.overdue_at, |limit| limit.min(expected.overdue_at));
        let name = CustomCommand::new_static(command.name, ClusterHash::Custom(0), false);
        let mut request = std::pin::pin!(self.client.custom_raw(name, command.args.clone()));
        let error = tokio::select! {
            biased;
            reply = &mut request => {
                expected.answered();
                match reply {
                    Ok(Frame::SimpleError { data, .. }) => command.refusal(&data),
                    Ok(frame) => return Ok(Reply(frame)),
                    Err(error) => failure::from_fred(&self.address, &error),
                }
            }
            _ = self.ended.clone() => failure::lost(&self.address, "it was closed"),
            () = time::sleep_until(deadline) => {
                let error = failure::lost(&self.address, "it did not answer in time");
                // A caller that was merely out of time must not fail the requests of others.
                if deadline < sent_at + LEAST_SILENCE {
                    return Err(error);
                }
                error
            }
        };
        if matches!(error.signal(), Some(Signal::Reconnect | Signal::LoggedOut)) {
            self.close();
        }
        Err(error)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn fred_client(address: &Address, login: Login) -> Result<Client> {
    let server = match address {
        Address::Tcp { host, port } => ServerConfig::Centralized {
            server: Server::new_with_tls(&**host, *port, login.tls_name),
        },
        Address::Unix(path) if cfg!(unix) => ServerConfig::Unix { path: path.to_path_buf() },
        Address::Unix(_) => return Err(failure::unreachable(address, "no Unix sockets here")),
    };
    let (username, password) =
        login.credentials.map_or((None, None), |given| (given.user, Some(given.password)));
    let config = Config {
        server,
        username,
        password,
        database: Some(login.database).filter(|&database| database != 0),
        tls: login.tls.map(Into::into),
        ..Config::default()
    };
    let connection = ConnectionConfig {
        // fred would otherwise send a request again after losing its reply.
        max_command_attempts: 1,
        max_redirections: 0,
        tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
        ..ConnectionConfig::default()
    };
    let performance = PerformanceConfig {
        broadcast_channel_capacity: if login.subscribes { 512 } else { 2 },
        ..PerformanceConfig::default()
    };
    Ok(Client::new(config, Some(performance), Some(connection), None))
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;

    #[tokio::test]
    async fn an_address_that_hangs_hides_no_other() {
        let (silent, server) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), testbed::Server::start());
        let sockets =
            vec![silent.local_addr().unwrap(), (Ipv4Addr::LOCALHOST, server.port()).into()];
        let connection =
            Connection::open_any(&Address::tcp("cache", 1), sockets, &Login::default()).await;
        let reply = connection.unwrap().call(&Command::new("PING", 0), None).await;
        assert_eq!(reply.unwrap().text().unwrap(), "PONG");
    }
}
