//! A cluster's configuration, and how it is formed.

use std::time::Duration;

use super::elections::Elections;
use super::view::View;
use super::{Cluster, PRIMARIES, SLOTS};
use crate::server::Mode;
use crate::{DEADLINE, Server, ServerBinary, ServerBuilder, Tls, wait_until};

/// The configuration of a [`Cluster`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    node: ServerBuilder,
    replicas: bool,
    node_timeout: Duration,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        let mut node = ServerBuilder::default()
            // With so short a node timeout, a replica would soon think its data too stale to stand for election.
            .arg("--cluster-replica-validity-factor", "0")
            // Roles change only by failover.
            .arg("--cluster-allow-replica-migration", "no");
        node.mode = Mode::Cluster;
        Self { node, replicas: false, node_timeout: Duration::from_millis(1500) }
    }
}

impl ClusterBuilder {
    /// Gives each primary a replica.
    pub fn replicas(self) -> Self {
        Self { replicas: true, ..self }
    }

    /// Adds a command-line option to every node, as in
    /// `arg("--cluster-require-full-coverage", "no")`.
    pub fn arg(self, name: &str, value: impl Into<String>) -> Self {
        Self { node: self.node.arg(name, value), ..self }
    }

    /// Requires a password on every node.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { node: self.node.password(password), ..self }
    }

    /// Uses TLS for clients, for replication and on the cluster bus.
    pub fn tls(self, tls: &Tls) -> Self {
        Self { node: self.node.tls(tls), ..self }
    }

    /// How long a node may be silent before it counts as failing. The default is 1.5 s.
    pub fn node_timeout(self, node_timeout: Duration) -> Self {
        Self { node_timeout, ..self }
    }

    /// Runs this program in place of the one that [`ServerBinary::find`] gives.
    pub fn binary(self, binary: ServerBinary) -> Self {
        Self { node: self.node.binary(binary), ..self }
    }

    /// Starts the nodes, joins them and waits until the cluster is settled. That takes at least 2 s, because a new
    /// primary refuses to serve for that long.
    pub fn start(self) -> Cluster {
        let node =
            self.node.arg("--cluster-node-timeout", self.node_timeout.as_millis().to_string());
        let nodes = node.start_many(if self.replicas { 2 * PRIMARIES } else { PRIMARIES });
        let ids: Vec<String> = nodes.iter().map(|node| node.query(&["CLUSTER", "MYID"])).collect();
        let elections = Elections::new(self.node_timeout, ids[..PRIMARIES].to_vec());
        let cluster = Cluster { nodes, ids, elections };
        let (primaries, replicas) = cluster.nodes.split_at(PRIMARIES);
        assign_slots(primaries);
        // Nodes drop a handshake that outlasts the node timeout, as one can on a busy machine.
        set_node_timeout(&cluster.nodes, DEADLINE);
        introduce(&cluster.nodes);
        set_node_timeout(&cluster.nodes, self.node_timeout);
        for (replica, id) in replicas.iter().zip(&cluster.ids) {
            replica.run(&["CLUSTER", "REPLICATE", id]);
        }
        cluster.wait_until_settled();
        cluster
    }

    /// Starts one node that has every slot, and waits until it serves.
    pub fn start_lone_node(self) -> Server {
        let node = self.node.start();
        assign_slots(std::slice::from_ref(&node));
        wait_until("the node to serve", || {
            node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
        });
        node
    }
}

fn assign_slots(primaries: &[Server]) {
    let bound = |index| index * usize::from(SLOTS) / primaries.len();
    for (index, primary) in primaries.iter().enumerate() {
        let (first, last) = (bound(index), bound(index + 1) - 1);
        primary.run(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]);
    }
}

/// Joins the nodes into one cluster. Each gets its own epoch and meets every other, so nothing has to wait for gossip.
fn introduce(nodes: &[Server]) {
    for (epoch, node) in (1_u8..).zip(nodes) {
        node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &epoch.to_string()]);
    }
    for (index, node) in nodes.iter().enumerate() {
        for other in &nodes[..index] {
            let (port, bus) = (other.port().to_string(), other.bus_port().to_string());
            node.run(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
        }
    }
    wait_until("the nodes to meet", || {
        nodes.iter().all(|node| View::of(node).is_some_and(|view| view.healthy == nodes.len()))
    });
}

fn set_node_timeout(nodes: &[Server], timeout: Duration) {
    for node in nodes {
        node.run(&["CONFIG", "SET", "cluster-node-timeout", &timeout.as_millis().to_string()]);
    }
}
