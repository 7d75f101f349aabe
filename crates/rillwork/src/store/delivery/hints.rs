//! Pub/sub messages that save workers a wait. Each is backed by a poll.

use std::time::Duration;

use crate::error::Result;
use crate::store::{Member, Store, net::Subscriber};

pub(crate) enum Hint<'a> {
    /// One of the partition's streams has gained an entry.
    Ready,
    /// This group's limits, pause or cancellations have changed.
    Control { group: &'a str },
    /// A job falls due sooner than any other: a retry of this group, or else a delayed job.
    Due { after: Duration, group: Option<&'a str> },
}

impl<'a> Hint<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let mut words = std::str::from_utf8(text).ok()?.split(' ');
        match words.next()? {
            "ready" => Some(Self::Ready),
            "control" => Some(Self::Control { group: words.next()? }),
            "due" => Some(Self::Due {
                after: Duration::from_micros(words.next()?.parse().ok()?),
                group: words.next().filter(|group| !group.is_empty()),
            }),
            _ => None,
        }
    }
}

pub(crate) struct HintListener(Subscriber);

impl HintListener {
    /// `listener` gets each hint with its [`Partition::hint_channel`](crate::store::Partition::hint_channel), also one
    /// that came on the consumer's own channel.
    pub(crate) fn new(
        consumer: &str,
        listener: impl Fn(&[u8], Hint<'_>) + Send + Sync + 'static,
    ) -> Self {
        let own = format!(":{consumer}");
        Self(Subscriber::new(move |channel, text| {
            if let Some(hint) = Hint::parse(text) {
                listener(channel.strip_suffix(own.as_bytes()).unwrap_or(channel), hint);
            }
        }))
    }

    /// Subscribes for these members, and again after a connection or a server has changed.
    pub(crate) async fn follow(&mut self, store: &Store, members: &[&Member]) -> Result<()> {
        let channels = members
            .iter()
            .flat_map(|member| [member.partition.hint_channel(), member.hint_channel()]);
        self.0.follow(&store.link, channels.collect()).await
    }
}
