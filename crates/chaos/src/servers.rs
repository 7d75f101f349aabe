//! The servers of a run, in one of three topologies.

use std::time::Duration;

use fastrand::Rng;
use testbed::{
    Cluster, ClusterBuilder, Proxy, Sentinel, SentinelBuilder, Server, ServerBuilder, wait_until,
};

const SETTINGS: [(&str, &str); 5] = [
    ("--appendonly", "yes"),
    // Each write then reaches the file before its reply is sent, so SIGKILL loses none.
    ("--appendfsync", "no"),
    ("--auto-aof-rewrite-min-size", "16mb"),
    ("--enable-debug-command", "local"),
    // So that clients get `LOADING` replies even while a small data set loads.
    ("--loading-process-events-interval-bytes", "1024"),
];

/// How long a primary may be silent before its replica takes over, during a fault that is meant to cause a failover.
const PATIENCE: Duration = Duration::from_millis(1500);
/// How long a primary may be silent at all other times. A busy machine can stall a server for seconds, and a failover
/// that no fault has recorded would lose writes with no excuse.
const LONG_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Standalone,
    Sentinel,
    Cluster,
}

impl Topology {
    pub(crate) const ALL: &[Self] = &[Self::Standalone, Self::Sentinel, Self::Cluster];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Sentinel => "sentinel",
            Self::Cluster => "cluster",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|topology| topology.name() == name)
    }
}

pub(crate) enum Servers {
    /// Only this topology has a proxy. The others tell clients the servers' own addresses, which would bypass it.
    Standalone(Box<Server>, Proxy),
    Sentinel(Box<Sentinel>),
    Cluster(Cluster),
}

impl Servers {
    pub(crate) fn start(topology: Topology) -> Self {
        fn with_settings<B>(builder: B, arg: fn(B, &str, &'static str) -> B) -> B {
            SETTINGS.into_iter().fold(builder, |builder, (name, value)| arg(builder, name, value))
        }
        let servers = match topology {
            Topology::Standalone => {
                let server = with_settings(Server::builder(), ServerBuilder::arg).start();
                let proxy = Proxy::start(server.port());
                Self::Standalone(Box::new(server), proxy)
            }
            Topology::Sentinel => {
                let builder = with_settings(Sentinel::builder(), SentinelBuilder::arg);
                Self::Sentinel(Box::new(builder.down_after(PATIENCE).start()))
            }
            Topology::Cluster => {
                let builder = with_settings(Cluster::builder(), ClusterBuilder::arg);
                Self::Cluster(builder.replicas().node_timeout(PATIENCE).start())
            }
        };
        servers.set_patience(LONG_PATIENCE);
        servers
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Standalone(_, proxy) => proxy.url(),
            Self::Sentinel(sentinel) => sentinel.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub(crate) fn primaries(&self) -> Vec<&Server> {
        match self {
            Self::Standalone(server, _) => vec![server],
            Self::Sentinel(sentinel) => vec![sentinel.primary()],
            Self::Cluster(cluster) => cluster.primaries(),
        }
    }

    /// One of the primaries that hold a queue.
    pub(crate) fn primary(&self, rng: &mut Rng) -> &Server {
        let mut primaries = self.primaries();
        if primaries.len() > 1 {
            rng.shuffle(&mut primaries);
            primaries.sort_by_cached_key(|primary| streams_on(primary).is_empty());
        }
        primaries[0]
    }

    pub(crate) fn replica_of(&self, primary: &Server) -> Option<&Server> {
        match self {
            Self::Standalone(..) => None,
            Self::Sentinel(sentinel) => Some(sentinel.replica()),
            Self::Cluster(cluster) => Some(cluster.replica_of(primary)),
        }
    }

    /// Waits until every server is ready for the next fault.
    pub(crate) fn settle(&self) {
        match self {
            Self::Standalone(..) => {}
            Self::Sentinel(sentinel) => sentinel.wait_until_settled(),
            Self::Cluster(cluster) => cluster.wait_until_settled(),
        }
        self.set_patience(LONG_PATIENCE);
    }

    /// Makes failovers quick until the servers have settled again.
    pub(crate) fn expect_failover(&self) {
        self.set_patience(PATIENCE);
    }

    fn set_patience(&self, patience: Duration) {
        let millis = &*patience.as_millis().to_string();
        let (servers, command): (_, &[&str]) = match self {
            Self::Standalone(..) => return,
            Self::Sentinel(sentinel) => (
                sentinel.sentinels(),
                &["SENTINEL", "SET", sentinel.service(), "down-after-milliseconds", millis],
            ),
            Self::Cluster(cluster) => {
                (cluster.nodes(), &["CONFIG", "SET", "cluster-node-timeout", millis])
            }
        };
        for server in servers {
            server.run(command);
        }
    }
}

/// The main stream of each shard on `server`, sorted.
pub(crate) fn streams_on(server: &Server) -> Vec<String> {
    server.keys().into_iter().filter(|key| key.ends_with("}:stream")).collect()
}

/// Waits until no rewrite of the append-only file is under way or scheduled. A server that has just been a replica may
/// have no complete file yet.
pub(crate) fn wait_for_aof(server: &Server) {
    wait_until("the append-only file to be rewritten", || {
        ["aof_rewrite_scheduled", "aof_rewrite_in_progress"]
            .iter()
            .all(|field| server.info::<u8>(field) == 0)
    });
}
