//! A job as it is stored: a fixed prefix, extensions, and the payload. See `docs/internals/redis-layout.md`.

pub(super) mod extensions;
mod foreign;
pub(super) mod headers;
pub(super) mod history;
pub(super) mod past_run;
pub(super) mod tags;

use std::time::SystemTime;

use bytes::{Buf, BufMut, Bytes};
use serde_bytes::ByteBuf;

use super::{Codecs, EntryId, Extensions, JobId, Lineage, Priority, Tag, payload, time};

/// The name of a job entry's only field.
const ENTRY_FIELD: &[u8] = b"job";

/// Starts neither MessagePack nor UTF-8, so that stray data is not taken for a newer format.
const MAGIC: u8 = 0xc1;
const VERSION: u8 = 1;
const PREFIX_BYTES: usize = 28;
const FORMAT_BYTE: usize = 3;
const FORMAT_BITS: u16 = 0b11;
const PRIORITY_SHIFT: u16 = 2;
const NO_ENTRY: u16 = 1 << 4;
const NOTED: u16 = 1 << 5;
const KNOWN_FLAGS: u16 = (1 << 6) - 1;
/// Leaves a rewrite room to grow within the three-byte length.
const MAX_EXTENSION_BYTES: usize = 1 << 20;
/// The end of a job with a tag from either of these lists takes more than an XACK.
const TAKING_TURNS: [Tag; 2] = [Tag::KEY, Tag::TENANT];
const WITH_OTHER_EFFECTS: [Tag; 5] = [Tag::UNIQUE, Tag::TRACK, Tag::BATCH, Tag::AWAITED, Tag::TAGS];

/// What the payload's bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    MessagePack = 0,
    /// The fields of an entry that could not be read, as a MessagePack list of byte strings.
    Wrapped = 1,
    Json = 2,
    /// MessagePack or JSON that has been through codecs.
    Coded = 3,
}

impl Format {
    /// Reads the format byte in front of a signal's value.
    pub(crate) fn of_signal(byte: u8) -> Self {
        [Self::Json, Self::Coded]
            .into_iter()
            .find(|&it| it as u8 == byte)
            .unwrap_or(Self::MessagePack)
    }
}

/// Why an entry could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// A later release wrote it. Its id is where every version keeps it.
    Newer(JobId),
    Malformed(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) id: JobId,
    pub(crate) format: Format,
    pub(crate) priority: Priority,
    /// Whether the job's handle names no entry, since the job had none when it was enqueued.
    pub(crate) has_no_entry: bool,
    /// Whether an earlier attempt may have stored steps or progress.
    pub(crate) is_noted: bool,
    /// Attempts that have failed.
    pub(crate) failures: u32,
    /// Leases that expired before this entry was written.
    pub(crate) crashes: u8,
    pub(crate) extensions: Extensions,
    pub(crate) payload: Bytes,
}

impl Envelope {
    pub(crate) fn new(id: JobId, format: Format, payload: Bytes) -> Self {
        Self {
            id,
            format,
            priority: Priority::Normal,
            has_no_entry: false,
            is_noted: false,
            failures: 0,
            crashes: 0,
            extensions: Extensions::default(),
            payload,
        }
    }

    /// Reads a stream entry. One that cannot be read is wrapped whole, so that it can be moved like
    /// any job and loses no byte.
    pub(crate) fn from_fields(fields: &[Bytes], derived_id: impl Fn() -> JobId) -> Self {
        match Self::parse_fields(fields, &derived_id) {
            Ok(envelope) => envelope,
            Err(why) => {
                let whole: Vec<_> = fields.iter().map(|f| serde_bytes::Bytes::new(f)).collect();
                // Byte strings always serialize.
                let whole = rmp_serde::to_vec(&whole).unwrap_or_default().into();
                let Unreadable::Newer(id) = why else {
                    return Self::new(derived_id(), Format::Wrapped, whole);
                };
                match fields.last().and_then(|job| Self::readable_part_of(job)) {
                    Some(part) => Self { format: Format::Wrapped, payload: whole, ..part },
                    None => Self::new(id, Format::Wrapped, whole),
                }
            }
        }
    }

    /// Reads the known part of a job that is newer only in its flags. The wrapper keeps that part, so that the job
    /// keeps its turn and its end still reaches its batch, its key and whoever awaits it.
    fn readable_part_of(newer: &[u8]) -> Option<Self> {
        let mut known = newer.to_vec();
        let flags = known.get_mut(2..)?.first_chunk_mut()?;
        *flags = (u16::from_be_bytes(*flags) & KNOWN_FLAGS & !FORMAT_BITS).to_be_bytes();
        let mut job = Self::parse(known.into()).ok()?;
        job.extensions.retain(|tag| {
            TAKING_TURNS.contains(&tag) || WITH_OTHER_EFFECTS.contains(&tag) || tag == Tag::ORIGIN
        });
        Some(Self { failures: 0, crashes: 0, ..job })
    }

    /// Like `from_fields`, given the value of an entry's one field.
    pub(crate) fn from_value(value: Bytes, derived_id: impl Fn() -> JobId) -> Self {
        Self::from_fields(&[Bytes::from_static(ENTRY_FIELD), value], derived_id)
    }

    /// The fields of the entry inside a [`Format::Wrapped`] envelope.
    pub(crate) fn wrapped_fields(&self) -> Vec<Bytes> {
        let fields = payload::decode::<Vec<ByteBuf>>(&self.payload).unwrap_or_default();
        fields.into_iter().map(|field| field.into_vec().into()).collect()
    }

    /// Tries the wrapped entry again, since a script or an older worker may have wrapped it. What only the wrapper
    /// has is carried over, such as the job's kind, first entry and priority.
    pub(crate) fn unwrapped(&self) -> Result<Self, Unreadable> {
        let mut job = Self::parse_fields(&self.wrapped_fields(), || self.id)?;
        for tag in [Tag::KIND, Tag::ORIGIN] {
            if let (Some(value), None) = (self.extensions.get(tag), job.extensions.get(tag)) {
                job.extensions.push(tag, value);
            }
        }
        if job.priority == Priority::Normal {
            job.priority = self.priority;
        }
        Ok(Self { has_no_entry: job.has_no_entry || self.has_no_entry, ..job })
    }

    /// The job inside a wrapper, if it is one and that can be read.
    pub(crate) fn unwrapped_if_readable(self) -> Self {
        if self.format == Format::Wrapped { self.unwrapped().unwrap_or(self) } else { self }
    }

    fn parse_fields(fields: &[Bytes], derived_id: impl Fn() -> JobId) -> Result<Self, Unreadable> {
        match fields {
            [name, value] if name == ENTRY_FIELD => Self::parse(value.clone()),
            _ => foreign::parse(fields, derived_id()),
        }
    }

    pub(crate) fn parse(mut bytes: Bytes) -> Result<Self, Unreadable> {
        if bytes.len() < PREFIX_BYTES || bytes.get_u8() != MAGIC {
            return Err(Unreadable::Malformed("the `job` field does not start with a job header"));
        }
        let (version, flags) = (bytes.get_u8(), bytes.get_u16());
        let id = JobId::from_bytes(bytes.get_u128().to_be_bytes());
        // A flag changes how the job must be run, so an unknown one is a newer format.
        let format = match (version, flags & !KNOWN_FLAGS, flags & FORMAT_BITS) {
            (0, ..) => return Err(Unreadable::Malformed("the job header has version 0")),
            (VERSION, 0, 0) => Format::MessagePack,
            (VERSION, 0, 1) => Format::Wrapped,
            (VERSION, 0, 2) => Format::Json,
            (VERSION, 0, 3) => Format::Coded,
            _ => return Err(Unreadable::Newer(id)),
        };
        let priority = Priority::from_rank((flags >> PRIORITY_SHIFT & 0b11).into());
        let priority = priority.ok_or(Unreadable::Newer(id))?;
        let (has_no_entry, is_noted) = (flags & NO_ENTRY != 0, flags & NOTED != 0);
        let (failures, crashes) = (bytes.get_u32(), bytes.get_u8());
        let extensions = usize::try_from(bytes.get_uint(3))
            .ok()
            .filter(|&length| length <= bytes.len().min(MAX_EXTENSION_BYTES))
            .and_then(|length| Extensions::parse(bytes.split_to(length)))
            .ok_or(Unreadable::Malformed("the job header's extensions have a wrong length"))?;
        Ok(Self {
            id,
            format,
            priority,
            has_no_entry,
            is_noted,
            failures,
            crashes,
            extensions,
            payload: bytes,
        })
    }

    /// Puts the payload that follows a header of this size through the codecs.
    #[inline]
    pub(crate) fn encode_payload(
        mut job: Vec<u8>,
        header_size: usize,
        format: Format,
        codecs: &Codecs,
    ) -> crate::error::Result<Vec<u8>> {
        if let Some(coded) = codecs.encode(format, &job[header_size..])? {
            job.splice(header_size.., coded);
            job[FORMAT_BYTE] |= Format::Coded as u8;
        }
        Ok(job)
    }

    pub(crate) fn size(&self) -> usize {
        PREFIX_BYTES + self.extensions.as_bytes().len() + self.payload.len()
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        let mut out = Vec::with_capacity(self.size());
        self.write_header(&mut out);
        out.put_slice(&self.payload);
        out.into()
    }

    /// Writes everything that comes before the payload.
    pub(crate) fn write_header(&self, out: &mut Vec<u8>) {
        let extensions = self.extensions.as_bytes();
        out.put_slice(&[MAGIC, VERSION]);
        out.put_u16(
            self.format as u16
                | u16::from(self.priority.rank()) << PRIORITY_SHIFT
                | if self.has_no_entry { NO_ENTRY } else { 0 }
                | if self.is_noted { NOTED } else { 0 },
        );
        out.put_slice(self.id.as_bytes());
        out.put_u32(self.failures);
        out.put_u8(self.crashes);
        out.put_uint(extensions.len() as u64, 3);
        out.put_slice(extensions);
    }

    /// The job's kind, unless the entry could not be read.
    pub(crate) fn kind<'a>(&'a self, queue: &'a str) -> Option<&'a str> {
        (self.format != Format::Wrapped).then(|| self.extensions.text(Tag::KIND).unwrap_or(queue))
    }

    pub(crate) fn enqueued_at(&self) -> SystemTime {
        let of_child = Lineage::read(&self.extensions).map(|lineage| lineage.enqueued_at);
        time::from_unix_millis(of_child.unwrap_or(self.id.unix_millis()))
    }

    /// What picks the job's shard, unless any will do.
    pub(crate) fn shard_key(&self) -> Option<&str> {
        self.tenant().or(self.extensions.text(Tag::KEY)).or_else(|| self.unique_key())
    }

    pub(crate) fn unique_key(&self) -> Option<&str> {
        let kind_and_key = std::str::from_utf8(self.extensions.get(Tag::UNIQUE)?.get(9..)?).ok()?;
        Some(kind_and_key.split_once(' ')?.1)
    }

    /// Whether its end takes more than an XACK: all that `lifecycle/endings.lua` acts on.
    pub(crate) fn ending_has_effects(&self) -> bool {
        self.ending_does_more_than_end_a_turn() || self.extensions.has_any(&TAKING_TURNS)
    }

    /// Whether its end does more than free its key and its tenant's slot.
    pub(crate) fn ending_does_more_than_end_a_turn(&self) -> bool {
        self.is_noted || self.extensions.has_any(&WITH_OTHER_EFFECTS)
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        self.extensions.text(Tag::TENANT)
    }

    /// The job's first stream entry, which its handle names. It is stored once the job has left that entry.
    pub(crate) fn origin(&self) -> Option<EntryId> {
        self.extensions.pair(Tag::ORIGIN).map(|(millis, sequence)| EntryId { millis, sequence })
    }

    pub(crate) fn set_origin(&mut self, entry: EntryId) {
        let value = u128::from(entry.millis) << 64 | u128::from(entry.sequence);
        self.extensions.push(Tag::ORIGIN, &value.to_be_bytes());
    }

    /// A new job like this one, as if it had been enqueued at another time.
    pub(crate) fn copy_at(&self, unix_millis: u64) -> Self {
        let mut copy = Self { id: JobId::at(unix_millis), ..self.clone() };
        if let Some(deadline) = self.extensions.number(Tag::EXPIRES) {
            let time_to_start = deadline.saturating_sub(self.id.unix_millis());
            copy.extensions.set_number(Tag::EXPIRES, unix_millis.saturating_add(time_to_start));
        }
        copy
    }

    /// The job as if it had never been tried. It leaves its batch, which has already been told of its end.
    pub(crate) fn renewed(mut self) -> Self {
        let spent = [Tag::FAILURE, Tag::TRACEBACK, Tag::EXPIRES, Tag::BATCH];
        self.extensions.retain(|tag| !spent.contains(&tag) && !Tag::PUT_BACK.contains(&tag));
        Self { failures: 0, crashes: 0, ..self }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use proptest::{collection::vec, prelude::*};
    use testbed::fuzz::mutate;

    use super::*;
    use crate::seeded;

    const DERIVED: [u8; 16] = [7; 16];

    fn bytes_of(envelope: &Envelope) -> BytesMut {
        envelope.to_bytes().into()
    }

    fn read(fields: &[Bytes]) -> Envelope {
        Envelope::from_fields(fields, || JobId::from_bytes(DERIVED))
    }

    prop_compose! {
        fn envelopes()(
            id: [u8; 16], failures: u32, crashes: u8, payload: Vec<u8>,
            rank in 0..3usize, has_no_entry: bool, is_noted: bool,
            records in vec((any::<u8>(), vec(any::<u8>(), 0..400)), 0..6),
        ) -> Envelope {
            let mut job = Envelope::new(JobId::from_bytes(id), Format::MessagePack, payload.into());
            for (tag, value) in records {
                job.extensions.push(Tag(tag), &value);
            }
            let priority = Priority::from_rank(rank).unwrap();
            Envelope { priority, has_no_entry, is_noted, failures, crashes, ..job }
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzz_an_envelope_round_trips(job in envelopes()) {
            let bytes = bytes_of(&job);
            prop_assert_eq!(bytes.len(), job.size());
            prop_assert_eq!(Envelope::parse(bytes.freeze()), Ok(job));
        }

        #[test]
        fn fuzz_a_rewrite_keeps_unknown_extensions(job in envelopes(), tag in 100..=255u8) {
            let mut job = job;
            job.extensions.push(Tag(tag), b"later");
            let mut rewritten = job.clone().renewed();
            rewritten.extensions.set_number(Tag::UNHANDLED_SINCE, 5);
            prop_assert!(rewritten.extensions.all(Tag(tag)).eq(job.extensions.all(Tag(tag))));
            prop_assert_eq!(rewritten.payload, job.payload);
        }

        #[test]
        fn fuzz_a_damaged_entry_loses_no_byte(job in envelopes(), head in 0..120usize, seed: u64) {
            // Most bytes are in values, which any damage leaves valid.
            let valid = job.to_bytes();
            let (head, tail) = valid.split_at(head.min(valid.len()));
            let bytes = [&mutate(head, seed)[..], tail].concat();
            let fields = [Bytes::from_static(ENTRY_FIELD), Bytes::from(bytes)];
            match Envelope::parse(fields[1].clone()) {
                Ok(parsed) => prop_assert_eq!(&bytes_of(&parsed), &fields[1]),
                Err(why) => {
                    prop_assert_eq!(read(&fields).wrapped_fields(), &fields);
                    prop_assert_eq!(read(&fields).unwrapped(), Err(why));
                }
            }
        }

        #[test]
        fn fuzz_a_foreign_entry_is_a_job_or_loses_no_byte(at in 0..6usize, seed: u64) {
            let mut fields = ["payload", "[1]", "kind", "mail", "traceparent", "00-1"].map(Bytes::from);
            fields[at] = mutate(&fields[at], seed).into();
            let job = read(&fields);
            if job.format == Format::Wrapped {
                assert_eq!(job.wrapped_fields(), fields);
            } else {
                assert_eq!(crate::job::Headers::read(&job.extensions).count(), 1);
            }
            assert_eq!(Envelope::parse(job.to_bytes()), Ok(job));
        }

        #[test]
        fn fuzz_a_later_version_or_flag_is_newer_and_keeps_its_id(job in envelopes(), at in 1..4usize) {
            let mut bytes = bytes_of(&job);
            bytes[at] |= 0x80;
            let wrapper = read(&[Bytes::from_static(ENTRY_FIELD), bytes.freeze()]);
            prop_assert_eq!((wrapper.id, wrapper.unwrapped()), (job.id, Err(Unreadable::Newer(job.id))));
        }
    }

    #[test]
    fn the_layout_is_the_documented_one() {
        let mut job = Envelope::new(JobId::from_bytes(DERIVED), Format::MessagePack, "\x05".into());
        (job.failures, job.crashes) = (2, 3);
        job.extensions.push(Tag::KIND, b"k");
        let rest = [0, 0, 0, 2, 3, 0, 0, 4, 1, 0, 1, b'k', 5];
        assert_eq!(bytes_of(&job), [&[0xc1, 1, 0, 0], &DERIVED[..], &rest].concat());
    }
}
