use std::sync::Arc;

use bytes::Bytes;

use crate::store::{Command, Delivery, Lane, Partition};

/// A worker as a member of its group, on one partition.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) partition: Arc<Partition>,
    pub(in crate::store) group: Bytes,
    pub(in crate::store) consumer: Bytes,
    pub(in crate::store) gate: Bytes,
    streams: [Bytes; Lane::ALL.len()],
}

impl Member {
    pub(crate) fn new(partition: Partition, group: &Arc<str>, consumer: &Arc<str>) -> Self {
        let streams = Lane::ALL.map(|lane| partition.stream(group, lane));
        let gate = partition.gate(group);
        let [group, consumer] = [group, consumer].map(|name| Bytes::from(name.to_string()));
        Self { partition: Arc::new(partition), group, consumer, gate, streams }
    }

    pub(crate) fn consumer_name(&self) -> String {
        String::from_utf8_lossy(&self.consumer).into_owned()
    }

    pub(in crate::store) fn hint_channel(&self) -> Bytes {
        self.partition.own_hint_channel(&self.consumer)
    }

    pub(in crate::store) fn stream(&self, lane: Lane) -> &Bytes {
        &self.streams[lane.index()]
    }

    /// Starts a call of a script whose first arguments are the group and the consumer.
    pub(in crate::store) fn call(&self, script: &'static crate::store::Script) -> Command {
        crate::store::on(script, &self.partition).arg(&self.group).arg(&self.consumer)
    }

    /// The same for members of one worker that one command can reach.
    pub(in crate::store) fn call_all(
        script: &'static crate::store::Script,
        members: &[&Self],
    ) -> Command {
        let command = crate::store::on_all(script, members.iter().map(|member| &*member.partition));
        command.args(members.iter().take(1).flat_map(|member| [&member.group, &member.consumer]))
    }
}

impl Delivery {
    /// Adds the lane, the entry id and the count, by which a script checks that the member still holds the job.
    pub(in crate::store) fn add_to(self, command: Command) -> Command {
        command.arg(self.lane.number()).arg(self.entry).arg(self.count)
    }
}
