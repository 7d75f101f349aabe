//! Keeps shard channels subscribed, on one connection for each server that has any.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::{sync::broadcast::error::RecvError, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{Command, Link, connection::Connection, endpoint::Address, link, slot_of};
use crate::error::{Error, ErrorKind, Result};

/// A subscriber sends nothing else, so only this shows it a dead connection.
const PING_EVERY: Duration = Duration::from_secs(10);

/// Some services have no SSUBSCRIBE, and charge for each try.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

type Listener = Arc<dyn Fn(&[u8], &[u8]) + Send + Sync>;

pub(crate) struct Subscriber {
    listener: Listener,
    nodes: HashMap<Address, Node>,
    refusal: Option<(Instant, Error)>,
}

struct Node {
    connection: Connection,
    channels: HashSet<Bytes>,
    pinged_at: Instant,
    _forwarder: AbortOnDropHandle<()>,
}

impl Subscriber {
    /// `listener` gets each message's channel and text.
    pub(crate) fn new(listener: impl Fn(&[u8], &[u8]) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), nodes: HashMap::new(), refusal: None }
    }

    pub(crate) fn has_lost_a_connection(&self) -> bool {
        self.nodes.values().any(|node| !node.connection.is_open())
    }

    /// Subscribes wherever `link` now finds the channels. It sends nothing while nothing changes.
    pub(crate) async fn follow(&mut self, link: &Link, channels: Vec<Bytes>) -> Result<()> {
        link.endpoint.check_online()?;
        if let Some((_, error)) =
            self.refusal.as_ref().filter(|(at, _)| at.elapsed() < AFTER_REFUSAL)
        {
            return Err(error.clone());
        }
        let mut wanted: HashMap<Address, HashSet<Bytes>> = HashMap::new();
        for channel in channels {
            wanted.entry(link.router.find(slot_of(&channel)).await?).or_default().insert(channel);
        }
        let mut old = std::mem::take(&mut self.nodes);
        let mut updates = Vec::new();
        for (address, channels) in wanted {
            let node = old.remove(&address).filter(|node| node.connection.is_open());
            updates.push(update(link, &self.listener, address, node, channels));
        }
        let mut outcome = Ok(());
        for updated in join_all(updates).await {
            match updated {
                Ok(node) => drop(self.nodes.insert(node.connection.address.clone(), node)),
                Err(error) => outcome = Err(error),
            }
        }
        let refusal =
            outcome.clone().err().filter(|error: &Error| error.kind() == ErrorKind::Server);
        self.refusal = refusal.map(|error| (Instant::now(), error));
        outcome
    }
}

async fn update(
    link: &Link,
    listener: &Listener,
    address: Address,
    node: Option<Node>,
    channels: HashSet<Bytes>,
) -> Result<Node> {
    let mut node = match node {
        Some(node) => node,
        None => Node::new(link::open(&link.endpoint, &address, true).await?, Arc::clone(listener)),
    };
    // Redis answers once for each channel, and fred expects one answer for each command.
    for channel in channels.difference(&node.channels) {
        node.connection.call(&Command::new("SSUBSCRIBE", 0).arg(channel), None).await?;
    }
    node.channels = channels;
    if node.pinged_at.elapsed() > PING_EVERY {
        node.connection.call(&Command::new("PING", 0), None).await?;
        node.pinged_at = Instant::now();
    }
    Ok(node)
}

impl Node {
    fn new(connection: Connection, listener: Listener) -> Self {
        let mut messages = connection.messages();
        let forwarder = tokio::spawn(async move {
            loop {
                match messages.recv().await {
                    Ok(message) => {
                        listener(
                            message.channel.as_bytes(),
                            message.value.as_bytes().unwrap_or(&[]),
                        );
                    }
                    // Every hint is backed by a poll.
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        });
        let (channels, pinged_at) = (HashSet::new(), Instant::now());
        Self { connection, channels, pinged_at, _forwarder: AbortOnDropHandle::new(forwarder) }
    }
}
