//! A cluster of three primaries.

mod builder;
mod elections;
mod migration;
mod view;

use std::time::{Duration, Instant};

pub use self::builder::ClusterBuilder;
use self::elections::Elections;
pub use self::migration::Migration;
use self::view::{Claim, View, is_serving};
use crate::Server;
use crate::poll::{unanimous, wait_for, wait_until};
use crate::url::url;

const PRIMARIES: usize = 3;
const SLOTS: u16 = 16_384;

/// A replica silently gives up a manual failover after 5 s.
const FAILOVER_RETRY: Duration = Duration::from_millis(5500);

/// Three primaries, with a replica each if asked, killed on drop.
///
/// Methods that ask or wait ignore the nodes that are dead or frozen, and wait for the rest to agree.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Server>,
    /// The node ids, in the order of `nodes`. Ports cannot identify nodes: with TLS, servers differ in which port they
    /// list.
    ids: Vec<String>,
    elections: Elections,
}

impl Cluster {
    /// Starts three primaries without replicas, and waits until they are settled.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Configures a cluster before starting it.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// `redis[s]+cluster://[:password@]host:port,...`, with every node as a seed.
    pub fn url(&self) -> String {
        self.url_via(&self.ports())
    }

    /// [`url`](Self::url) with only these seeds.
    pub fn url_via(&self, ports: &[u16]) -> String {
        url(self.nodes[0].has_tls(), "+cluster", self.nodes[0].password(), ports)
    }

    /// The ports of the [`nodes`](Self::nodes).
    pub fn ports(&self) -> Vec<u16> {
        self.nodes.iter().map(Server::port).collect()
    }

    /// The three nodes that began as primaries, then any that began as their replicas.
    pub fn nodes(&self) -> &[Server] {
        &self.nodes
    }

    /// The nodes that own slots now, by their lowest slot. One may be down and not yet replaced.
    #[track_caller]
    pub fn primaries(&self) -> Vec<&Server> {
        let mut primaries = Vec::new();
        for claim in wait_for("the nodes to agree on the slots", || self.agreed_claims()) {
            let owner = self.node(&claim.id);
            if !primaries.contains(&owner) {
                primaries.push(owner);
            }
        }
        primaries
    }

    /// The replica of `primary`.
    #[track_caller]
    pub fn replica_of(&self, primary: &Server) -> &Server {
        assert!(self.nodes.len() > PRIMARIES, "this cluster has no replicas");
        let id = wait_for("the nodes to agree on a replica", || {
            unanimous(self.up().map(|node| {
                let mut replicas = View::of(node)?.replicas.into_iter();
                Some(replicas.find(|(_, of)| of == self.id(primary))?.0)
            }))
        });
        self.node(&id)
    }

    /// The slot of `key`, as a node computes it.
    #[track_caller]
    pub fn slot(&self, key: impl AsRef<[u8]>) -> u16 {
        let node = self.up().next().expect("no node is up");
        node.query(&[b"CLUSTER", b"KEYSLOT".as_slice(), key.as_ref()])
    }

    /// The primary that owns the slot of `key`.
    #[track_caller]
    pub fn owner(&self, key: impl AsRef<[u8]>) -> &Server {
        self.slot_owner(self.slot(key))
    }

    /// The primary that owns `slot`. During a migration, that is the source.
    #[track_caller]
    pub fn slot_owner(&self, slot: u16) -> &Server {
        assert!(slot < SLOTS, "there is no slot {slot}");
        wait_for("the nodes to agree on a slot's owner", || self.agreed_owner(slot))
    }

    /// Has the replica of `primary` take over with `CLUSTER FAILOVER`, and returns it once the
    /// cluster has recovered.
    #[track_caller]
    pub fn failover(&self, primary: &Server) -> &Server {
        let replica = self.replica_of(primary);
        wait_until("the replica's last election to lapse", || {
            self.elections.may_stand(self.id(replica))
        });
        let mut asked: Option<Instant> = None;
        wait_until("a manual failover", || {
            if asked.is_none_or(|time| time.elapsed() > FAILOVER_RETRY) {
                asked = replica.probe(&["CLUSTER", "FAILOVER"]).map(|()| Instant::now());
            }
            replica.is_primary()
        });
        self.wait_until_recovered();
        assert!(replica.is_primary(), "the cluster undid the failover to {replica:?}");
        replica
    }

    /// Waits until every slot has an owner that is up, and every node that is up serves commands.
    #[track_caller]
    pub fn wait_until_recovered(&self) {
        wait_until("the cluster to recover", || {
            self.agreed_claims().is_some_and(|claims| self.serves(&claims))
        });
    }

    /// Waits until the cluster has recovered, no node suspects another, and every replica is in
    /// sync and could take over. All nodes must be up. A replica that was itself promoted lately
    /// can take over only four node timeouts after that.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        assert!(self.nodes.iter().all(Server::is_up), "a node is dead or frozen");
        let view = wait_for("the cluster to settle", || {
            let view = unanimous(self.nodes.iter().map(View::of));
            view.inspect(|view| self.elections.observe(&view.claims)).filter(|view| {
                view.healthy == self.nodes.len()
                    && view.replicas.len() == self.nodes.len() - PRIMARIES
                    && view.replicas.iter().all(|(id, _)| self.elections.may_stand(id))
                    && view.replicas.iter().all(|(id, of)| self.node(id).follows(self.node(of)))
                    && self.serves(&view.claims)
            })
        });
        for (replica, primary) in &view.replicas {
            self.node(replica).wait_until_synced_with(self.node(primary));
        }
    }

    fn serves(&self, claims: &[Claim]) -> bool {
        claims.iter().map(|claim| claim.slots.len()).sum::<usize>() == usize::from(SLOTS)
            && claims.iter().all(|claim| self.node(&claim.id).is_up())
            && self.up().all(is_serving)
    }

    fn agreed_owner(&self, slot: u16) -> Option<&Server> {
        let claim = self.agreed_claims()?.into_iter().find(|claim| claim.slots.contains(&slot))?;
        Some(self.node(&claim.id))
    }

    fn agreed_claims(&self) -> Option<Vec<Claim>> {
        unanimous(self.up().map(|node| Some(View::of(node)?.claims)))
            .inspect(|claims| self.elections.observe(claims))
    }

    fn up(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().filter(|node| node.is_up())
    }

    fn node(&self, id: &str) -> &Server {
        let index = self.ids.iter().position(|known| known == id);
        &self.nodes[index.expect("a node of another cluster has joined")]
    }

    fn id(&self, node: &Server) -> &str {
        let index = self.nodes.iter().position(|known| known == node);
        &self.ids[index.expect("the server is not a node of this cluster")]
    }
}
