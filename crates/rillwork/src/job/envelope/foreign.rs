//! Entries that other programs add with a plain XADD.

use bytes::Bytes;

use crate::job::{Envelope, Format, Headers, JobId, Tag, Unreadable, name};

const WRONG_FIELDS: Unreadable = Unreadable::Malformed(
    "an entry has one field `job`, or a field `payload` and maybe `kind`, `traceparent` and `tracestate`",
);

pub(in crate::job) fn parse(fields: &[Bytes], id: JobId) -> Result<Envelope, Unreadable> {
    let (mut payload, mut kind, mut headers) = (None, None, Headers::default());
    for pair in fields.chunks_exact(2) {
        let name = String::from_utf8_lossy(pair[0].trim_ascii()).to_ascii_lowercase();
        let value = &pair[1];
        let text = || String::from_utf8_lossy(value).trim().to_owned();
        match &*name {
            "payload" if payload.is_none() => payload = Some(value.clone()),
            "kind" if kind.is_none() => kind = Some(text()),
            "traceparent" | "tracestate" => headers.set(name, text()),
            _ => return Err(WRONG_FIELDS),
        }
    }
    let mut job = Envelope::new(id, Format::Json, payload.ok_or(WRONG_FIELDS)?);
    if let Some(kind) = kind {
        name::check_kind(&kind)
            .map_err(|_| Unreadable::Malformed("the entry's `kind` is not a valid name"))?;
        job.extensions.push(Tag::KIND, kind.as_bytes());
    }
    headers
        .write(&mut job.extensions)
        .map_err(|_| Unreadable::Malformed("the entry's trace context is too long"))?;
    Ok(job)
}
