//! A job in a form that can wait outside Redis.

use std::{fmt, time::SystemTime};

use bytes::{BufMut, Bytes};

use crate::{
    client::{
        Client, IntoNewJob,
        enqueue::{Prepared, Role},
    },
    error::{Error, ErrorKind, Result},
    job::{Envelope, JobId, JobType, Priority, Tag, check_shards, name, time},
    store::{Due, Staged},
};

const VERSION: u8 = 1;

/// A job that is checked and encoded, with its id, its options, and what its type asks of its queue.
///
/// Its delay and its deadline count from when it was packed, however long it then waits for a relay.
#[derive(Clone)]
pub struct Parcel {
    /// The queue and the type's groups, joined by spaces.
    names: String,
    pub(super) shards: usize,
    due: Due,
    pub(super) job: Envelope,
    bytes: Bytes,
}

impl Parcel {
    /// Packs a job with the client's limits, middleware and codecs. It does not call Redis.
    pub fn pack(client: &Client, job: impl IntoNewJob) -> Result<Self> {
        let id = JobId::generate(client.store().unix_millis());
        Self::new(client, job, None, id, client.store().latest_unix_millis())
    }

    /// Like `pack`, for a job that another program has made, with its kind, id and time of creation. Unlike the kind
    /// given to [`NewJob::json`](crate::NewJob::json), this one does not count towards the process's limit on names.
    pub fn pack_as(
        client: &Client,
        job: impl IntoNewJob,
        kind: &str,
        id: JobId,
        made_at: SystemTime,
    ) -> Result<Self> {
        if !id.has_time() {
            return Err(Error::invalid(format!("the job's id {id} is not a UUID of version 7")));
        }
        name::check_kind(kind)?;
        Self::new(client, job, Some(kind), id, time::unix_millis(made_at))
    }

    fn new(
        client: &Client,
        job: impl IntoNewJob,
        kind: Option<&str>,
        id: JobId,
        unix_millis: u64,
    ) -> Result<Self> {
        let Prepared { route, staged, draft } =
            job.prepare(client, Role::Packed { id, unix_millis, kind })?;
        let JobType { options, .. } = route.job_type;
        let checked = route.job_type.check();
        draft.report(checked.as_ref().map(|()| id));
        checked?;
        let due = match staged.due {
            // The extra millisecond makes up for `unix_millis` being rounded down.
            Due::AfterMillis(delay) => Due::AtUnixMillis(unix_millis.saturating_add(delay + 1)),
            due => due,
        };
        let names = [&[route.job_type.queue()], options.groups].concat().join(" ");
        let job = Envelope::parse(staged.bytes.clone()).map_err(|_| damaged())?;
        Ok(Self { names, shards: options.shards, due, job, bytes: staged.bytes })
    }

    /// The bytes to store, which every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16 + self.names.len() + self.bytes.len());
        bytes.put_u8(VERSION);
        bytes.put_slice(&self.due.to_plan());
        bytes.put_uint(self.shards as u64, 2);
        bytes.put_uint(self.names.len() as u64, 4);
        bytes.put_slice(self.names.as_bytes());
        bytes.put_slice(&self.bytes);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has made.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let parcel = Self::parse(&bytes.into()).ok_or_else(damaged)?;
        name::check_queue(parcel.queue())?;
        parcel.groups().try_for_each(name::check_group)?;
        check_shards(parcel.shards)?;
        Ok(parcel)
    }

    fn parse(all: &Bytes) -> Option<Self> {
        let (&plan, rest) = all.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let (&shards, rest) = rest.split_first_chunk()?;
        let (&length, rest) = rest.split_first_chunk()?;
        let (names, rest) = rest.split_at_checked(u32::from_be_bytes(length).try_into().ok()?)?;
        let bytes = all.slice_ref(rest);
        Some(Self {
            names: String::from_utf8(names.to_vec()).ok()?,
            shards: u16::from_be_bytes(shards).into(),
            due: Due::from_plan(plan)?,
            job: Envelope::parse(bytes.clone()).ok().filter(|job| job.has_no_entry)?,
            bytes,
        })
    }

    /// The id that the job will have.
    pub fn id(&self) -> JobId {
        self.job.id
    }

    /// The job's queue.
    pub fn queue(&self) -> &str {
        self.names.split(' ').next().unwrap_or_default()
    }

    /// The job's kind.
    pub fn kind(&self) -> &str {
        self.job.kind(self.queue()).unwrap_or_default()
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &str> {
        self.names.split(' ').skip(1)
    }

    /// The job in the form to store, if it reaches Redis at `now`.
    pub(super) fn arriving_at(&self, now: u64) -> Staged {
        let (due, extensions) = (self.due, &self.job.extensions);
        let is_plain = due == Due::Now
            && self.job.priority == Priority::Normal
            && !extensions.has_any(&[Tag::UNIQUE, Tag::TENANT, Tag::TAGS, Tag::TIME_TO_START]);
        let is_late = matches!(due, Due::AtUnixMillis(due) if due <= now);
        let bytes = if is_late && extensions.get(Tag::TIME_TO_START).is_some() {
            // The job is already due, and with this field Redis would restart its `expires_in` from now.
            let mut job = self.job.clone();
            job.extensions.remove(Tag::TIME_TO_START);
            job.to_bytes()
        } else {
            self.bytes.clone()
        };
        Staged { id: self.id(), due, is_plain, bytes }
    }
}

fn damaged() -> Error {
    Error::new(
        ErrorKind::Decode,
        "these bytes are not a packed job, or a later release has packed it",
    )
}

impl fmt::Debug for Parcel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parcel")
            .field("id", &self.id())
            .field("queue", &self.queue())
            .field("kind", &self.kind())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;
    use crate::{IDLE_CLIENT, client::NewJob, seeded};

    /// `{}` for the kind `b` on the queue `a` with 3 shards and the group `g`, due at 5 ms.
    const STORED: &[u8] = b"\x01\x02\0\0\0\0\0\0\0\x05\0\x03\0\0\0\x03a g\
        \xc1\x01\0\x12\0\0\0\0\0\x01\x70\0\x80\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x04\x01\0\x01b{}";

    #[test]
    fn the_stored_form_stays_the_same() {
        let parcel = Parcel::from_bytes(STORED.to_vec()).expect("it is readable");
        assert_eq!((parcel.queue(), parcel.kind(), parcel.shards), ("a", "b", 3));
        assert_eq!((parcel.groups().collect(), parcel.due), (vec!["g"], Due::AtUnixMillis(5)));
        assert_eq!(parcel.id().to_string(), "00000000-0001-7000-8000-000000000009");
        assert_eq!(parcel.to_bytes(), STORED);
    }

    #[test]
    fn a_delay_counts_from_the_packing() -> Result<()> {
        let client = Client::builder().url("redis://127.0.0.1:1").connect_lazy()?;
        let job = NewJob::json("a", "a", "{}")?.delay(Duration::from_secs(7));
        let parcel =
            Parcel::pack_as(&client, job, "a", JobId::at(1000), time::from_unix_millis(1000))?;
        assert_eq!(Parcel::from_bytes(parcel.to_bytes())?.due, Due::AtUnixMillis(8001));
        Ok(())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzz_changed_bytes_are_refused_or_kept(has_options: bool, seed: u64) {
            let mut valid = Parcel::from_bytes(STORED.to_vec()).unwrap();
            if has_options {
                let time = Duration::from_secs(7);
                let job = NewJob::json("a", "a", "{}").unwrap().tenant("t").delay(time).expires_in(time);
                valid = Parcel::pack_as(&IDLE_CLIENT, job, "b", valid.id(), time::from_unix_millis(1)).unwrap();
            }
            let bytes = mutate(&valid.to_bytes(), seed);
            match Parcel::from_bytes(bytes.clone()) {
                Ok(parcel) => {
                    // A job that is due at once has no time.
                    assert_eq!(parcel.to_bytes()[10..], bytes[10..]);
                    assert_eq!(Envelope::parse(parcel.arriving_at(u64::MAX).bytes).unwrap().id, parcel.id());
                }
                Err(error) => assert_ne!(error.to_string(), ""),
            }
        }
    }
}
