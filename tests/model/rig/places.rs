//! Where Redis holds each job, read directly from its keys. A job's status shows only one place, and so would hide a
//! second copy.

use std::collections::{BTreeMap, BTreeSet};

use rillwork::JobId;

use super::Rig;
use crate::case::{GroupName, Number};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Blocked,
    Delayed,
    /// In the queue's stream, as a first entry that the group has not read.
    Unread,
    /// Unread in the group's redo stream, which has the jobs that are to run again.
    Redo,
    /// Set aside until its key is free, in format 1.
    Parked,
    /// Set aside until the turn of its tenant and key, in format 2.
    Filed,
    Pending,
    Retry,
    Suspended,
    Dead,
}

#[derive(Debug, Default)]
pub(crate) struct Places {
    /// Every copy of a job in every group. Dead letters are listed oldest first.
    pub(crate) copies: Vec<(GroupName, Number, Place)>,
    /// The time of each first entry that has not been freed, in Unix milliseconds.
    pub(crate) kept: BTreeMap<Number, u64>,
    pub(crate) key_holders: Vec<(GroupName, Number)>,
    /// Jobs in Redis whose ids the rig has not learnt.
    pub(crate) strangers: BTreeSet<JobId>,
    pub(super) deliveries: Vec<Delivery>,
    pub(super) has_outbox_rows: bool,
}

#[derive(Debug)]
pub(super) struct Delivery {
    pub(super) of: (GroupName, Number),
    pub(super) consumer: String,
    pub(super) stream: String,
    pub(super) entry: String,
}

impl Places {
    pub(crate) fn of(&self, group: GroupName, job: Number) -> Vec<Place> {
        let own = self.copies.iter().filter(|copy| (copy.0, copy.1) == (group, job));
        own.map(|copy| copy.2).collect()
    }

    pub(crate) fn jobs_in(&self, group: GroupName, place: Place) -> Vec<Number> {
        let there = self.copies.iter().filter(|copy| (copy.0, copy.2) == (group, place));
        there.map(|copy| copy.1).collect()
    }

    pub(crate) fn kept_since(&self, time: u64) -> BTreeSet<Number> {
        self.kept.iter().filter(|&(_, &at)| at >= time).map(|(&job, _)| job).collect()
    }

    fn add(&mut self, place: &str, (group, job): (GroupName, Number), detail: &str) {
        let place = match place {
            "kept" => return self.kept.extend([(job, detail.parse().unwrap())]),
            "holder" => return self.key_holders.push((group, job)),
            "pending" => {
                let words: Vec<_> = detail.split(' ').map(str::to_owned).collect();
                let [consumer, stream, entry] = words.try_into().unwrap();
                self.deliveries.push(Delivery { of: (group, job), consumer, stream, entry });
                Place::Pending
            }
            "blocked" => Place::Blocked,
            "delayed" => Place::Delayed,
            "unread" => Place::Unread,
            "redo" => Place::Redo,
            "parked" => Place::Parked,
            "filed" => Place::Filed,
            "retry" => Place::Retry,
            "suspended" => Place::Suspended,
            "dead" => Place::Dead,
            other => panic!("there is no place {other:?}"),
        };
        self.copies.push((group, job, place));
    }
}

impl Rig<'_> {
    pub(crate) fn places(&self) -> Places {
        let groups: Vec<_> = self.expected.groups.iter().map(|group| group.name).collect();
        let command =
            [&["EVAL", include_str!("places.lua"), "0", &self.base], &groups[..]].concat();
        let rows: Vec<[String; 4]> = self.redis.server().query(&command);
        let mut places = Places::default();
        for [place, group, id, detail] in rows {
            if place == "outbox" {
                places.has_outbox_rows = true;
                continue;
            }
            let group = groups.iter().copied().find(|&name| name == group).unwrap_or_default();
            let id = id.parse().unwrap();
            match self.numbers.get(&id) {
                Some(&job) => places.add(&place, (group, job), &detail),
                None => drop(places.strangers.insert(id)),
            }
        }
        places
    }

    /// The queue's keys that never expire, without their common start `base`. Left out are empty streams, and the sets
    /// that format 2 leaves under old key names so that the scripts of format 1 fail.
    pub(crate) fn lasting_keys(&self) -> Vec<String> {
        let server = self.redis.server();
        let mut keys: Vec<String> = server.query(&["KEYS", &format!("{}*", self.base)]);
        keys.retain(|key| {
            server.query::<i64>(&["PTTL", key]) == -1
                && server.try_query::<u64>(&["XLEN", key]).ok() != Some(0)
                && server.try_query(&["SISMEMBER", key, "renamed in format 2"]).ok() != Some(true)
        });
        keys.iter().map(|key| key[self.base.len()..].to_owned()).collect()
    }
}
