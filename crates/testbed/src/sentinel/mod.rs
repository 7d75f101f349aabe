//! A primary and a replica under three sentinels.

mod builder;
mod view;

pub use self::builder::SentinelBuilder;
use crate::Server;
use crate::poll::{unanimous, wait_for, wait_until};
use crate::url::url;

const SERVICE: &str = "testbed";
const SENTINELS: usize = 3;
const QUORUM: usize = 2;

/// Shorter internal timers for `SENTINEL DEBUG`, in milliseconds. They cannot be much shorter: during a failover the
/// leader polls only once a second, which must stay well below three `INFO` periods, five `PING` periods and four
/// `PUBLISH` periods.
const TIMERS: [[&str; 2]; 5] = [
    ["INFO-PERIOD", "500"],
    ["PING-PERIOD", "500"],
    ["PUBLISH-PERIOD", "500"],
    ["ASK-PERIOD", "300"],
    // A sentinel that was frozen or starved would otherwise stand aside for 30 s.
    ["TILT-PERIOD", "1000"],
];

/// A primary, a replica and three sentinels, killed on drop.
///
/// Methods that ask or wait ignore the sentinels that are dead or frozen.
#[derive(Debug)]
pub struct Sentinel {
    // Dropped first, so that no sentinel is left to reconfigure the next server that gets a node's port.
    sentinels: Vec<Server>,
    nodes: [Server; 2],
    stock_timers: bool,
}

impl Sentinel {
    /// Starts all five servers and waits until they are settled.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Configures the servers before starting them.
    pub fn builder() -> SentinelBuilder {
        SentinelBuilder::default()
    }

    /// `redis[s]+sentinel://[:password@]host:port,.../service`. The password is that of the data servers; the
    /// sentinels' own is left out.
    pub fn url(&self) -> String {
        let node = &self.nodes[0];
        format!("{}/{SERVICE}", url(node.has_tls(), "+sentinel", node.password(), &self.ports()))
    }

    /// The name under which the sentinels know the primary.
    pub fn service(&self) -> &str {
        SERVICE
    }

    /// The sentinels' ports, in the order of the URL.
    pub fn ports(&self) -> Vec<u16> {
        self.sentinels.iter().map(Server::port).collect()
    }

    /// The sentinels, in the order of the URL.
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The two data servers, starting with the one that began as the primary.
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The server that the sentinels name, once they agree. It may be down.
    #[track_caller]
    pub fn primary(&self) -> &Server {
        wait_for("the sentinels to agree on a primary", || self.agreed_primary())
    }

    /// The data server that is not the [`primary`](Self::primary).
    #[track_caller]
    pub fn replica(&self) -> &Server {
        self.other_than(self.primary())
    }

    /// Has the replica promoted with `SENTINEL FAILOVER`, and returns it once the sentinels agree.
    /// The old primary takes writes for a few seconds more.
    #[track_caller]
    pub fn failover(&self) -> &Server {
        let old = self.primary();
        let leader = self.up().next().expect("a sentinel has just named the primary");
        wait_for("a manual failover", || {
            // A sentinel refuses, or gives up, while its news of the replica is stale.
            if view::is_idle_on(leader, old) {
                leader.probe::<()>(&["SENTINEL", "FAILOVER", SERVICE]);
            }
            self.successor_of(old)
        })
    }

    /// Waits until the sentinels agree on a primary other than `old`, and it has taken the role.
    #[track_caller]
    pub fn wait_for_new_primary(&self, old: &Server) -> &Server {
        wait_for("the sentinels to agree on a new primary", || self.successor_of(old))
    }

    /// Waits until the replica is in sync and the sentinels are ready for another failover. Both
    /// data servers and at least two sentinels must be up.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        assert!(self.nodes.iter().all(Server::is_up), "a data server is dead or frozen");
        assert!(self.up().count() >= QUORUM, "too few sentinels are up for a failover");
        if !self.stock_timers {
            // The timers are set each time, because a sentinel forgets them when it restarts.
            let command = [&["SENTINEL", "DEBUG"], TIMERS.as_flattened()].concat();
            self.up().for_each(|sentinel| sentinel.run(&command));
        }
        wait_until("the sentinels to settle", || {
            self.agreed_primary().is_some_and(|primary| self.is_settled_on(primary))
        });
        self.replica().wait_until_synced_with(self.primary());
    }

    fn is_settled_on(&self, primary: &Server) -> bool {
        let replica = self.other_than(primary);
        replica.follows(primary)
            && self.up().all(|sentinel| {
                let mut peers = self.up().filter(|&peer| peer != sentinel);
                view::is_ready(sentinel, primary, replica)
                    && peers.all(|peer| view::reaches(sentinel, peer))
            })
    }

    fn successor_of(&self, old: &Server) -> Option<&Server> {
        self.agreed_primary().filter(|&new| new != old && new.is_primary())
    }

    fn agreed_primary(&self) -> Option<&Server> {
        let port = unanimous(self.up().map(view::primary_port))?;
        self.nodes.iter().find(|node| node.port() == port)
    }

    fn other_than(&self, node: &Server) -> &Server {
        &self.nodes[usize::from(*node == self.nodes[0])]
    }

    fn up(&self) -> impl Iterator<Item = &Server> {
        self.sentinels.iter().filter(|sentinel| sentinel.is_up())
    }
}
