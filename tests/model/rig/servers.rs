//! The servers that cases run on.

use testbed::{Cluster, Sentinel, Server};

use super::QUEUE;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Topology {
    Standalone,
    Sentinel,
    Cluster,
}

pub(super) struct Servers {
    running: Running,
    /// The index of the primary that has the queue. It is stored because no case fails over, and asking would be slow.
    home: usize,
}

enum Running {
    Standalone(Box<Server>),
    Sentinel(Box<Sentinel>),
    Cluster(Cluster),
}

impl Servers {
    /// Starts the servers with long failure timeouts, so that a busy machine sets off no failover.
    pub(super) fn start(topology: Topology) -> Self {
        let (running, home) = match topology {
            Topology::Standalone => (Running::Standalone(Server::start().into()), 0),
            Topology::Sentinel => {
                let sentinel = Sentinel::builder().down_after(testbed::DEADLINE).start();
                (Running::Sentinel(sentinel.into()), 0)
            }
            Topology::Cluster => {
                let cluster = Cluster::builder().node_timeout(testbed::DEADLINE).start();
                let owner = cluster.owner(QUEUE);
                let home = cluster.nodes().iter().position(|node| node == owner).unwrap();
                (Running::Cluster(cluster), home)
            }
        };
        Self { running, home }
    }

    pub(super) fn url(&self) -> String {
        match &self.running {
            Running::Standalone(server) => server.url(),
            Running::Sentinel(sentinel) => sentinel.url(),
            Running::Cluster(cluster) => cluster.url(),
        }
    }

    fn primaries(&self) -> &[Server] {
        match &self.running {
            Running::Standalone(server) => std::slice::from_ref(server),
            Running::Sentinel(sentinel) => &sentinel.nodes()[..1],
            Running::Cluster(cluster) => cluster.nodes(),
        }
    }

    /// The server that has the queue.
    pub(super) fn home(&self) -> &Server {
        &self.primaries()[self.home]
    }

    pub(super) fn flush(&self) {
        self.primaries().iter().for_each(|primary| primary.run(&["FLUSHALL"]));
    }
}
