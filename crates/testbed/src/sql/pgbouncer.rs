//! A connection pooler that gives each transaction another session.

use super::daemon::{Daemon, on_free_port};
use super::home::Home;
use super::{SqlServer, program};
use crate::install::PGBOUNCER;
use crate::port::Port;

/// A `pgbouncer` in transaction mode that takes turns among up to 3 server connections, killed on
/// drop.
#[derive(Debug)]
pub struct PgBouncer {
    // Dropped first, so that the pooler is dead before its port and directory are given up.
    daemon: Daemon,
    url: String,
    _port: Port,
    _home: Home,
}

impl PgBouncer {
    /// Starts the program that `RILLWORK_PGBOUNCER` names, else the system's, which is installed if
    /// it is missing.
    #[track_caller]
    pub fn start(server: &SqlServer) -> Self {
        assert!(server.engine.scheme() == "postgres", "{server:?} is not PostgreSQL");
        let program = program::find(&PGBOUNCER);
        let home = Home::new(true);
        home.write("users.txt", &format!("\"app\" \"{}\"\n", SqlServer::PASSWORD));
        let (daemon, port) = on_free_port(|port| {
            let file = home.write("pgbouncer.ini", &configuration(server.port(), port));
            Daemon::spawn(home.command(&program).arg(file))
                .once(|daemon| daemon.log().contains("process up"))
        });
        Self { daemon, url: server.url_at(port.number), _port: port, _home: home }
    }

    /// The URL, with user, password and database.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// What it has logged.
    pub fn log(&self) -> String {
        self.daemon.log()
    }
}

fn configuration(server_port: u16, port: u16) -> String {
    format!(
        "[databases]\n\
         app = host=127.0.0.1 port={server_port}\n\
         [pgbouncer]\n\
         listen_addr = 127.0.0.1\n\
         listen_port = {port}\n\
         unix_socket_dir =\n\
         auth_type = scram-sha-256\n\
         auth_file = users.txt\n\
         pool_mode = transaction\n\
         default_pool_size = 3\n\
         server_round_robin = 1\n"
    )
}
