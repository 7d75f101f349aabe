//! JSON payloads, and any payload as JSON.

use std::fmt::Write;

use rmpv::Value;
use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Envelope, Format, payload};
use crate::error::{Error, ErrorKind, Result};

/// The parser refuses more than 128 levels by itself.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        // A type also calls some valid JSON a syntax error, such as a list that is too long.
        let why = check(bytes)
            .map_or_else(|bad| format!("it is not JSON: {bad}"), |()| error.to_string());
        Error::new(ErrorKind::Decode, why)
    })
}

fn check(bytes: &[u8]) -> serde_json::Result<()> {
    serde_json::from_slice::<serde_json::Value>(bytes).map(drop)
}

/// Adds JSON text, of at most `max_bytes`, to `bytes`.
pub(crate) fn append(mut bytes: Vec<u8>, json: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    let json = json.trim_ascii();
    if json.len() > max_bytes {
        return Err(payload::too_large(max_bytes));
    }
    if let Err(error) = check(json) {
        return Err(Error::new(ErrorKind::Encode, format!("the payload is not JSON: {error}")));
    }
    bytes.extend_from_slice(json);
    Ok(bytes)
}

/// The value of one field of a JSON object.
pub(crate) fn field<'a>(json: &'a [u8], name: &str) -> Result<&'a str> {
    let fields: std::collections::HashMap<String, &RawValue> = serde_json::from_slice(json)
        .map_err(|error| {
            Error::new(ErrorKind::Decode, format!("it is not a JSON object: {error}"))
        })?;
    let value = fields.get(name).copied().map(RawValue::get);
    value.ok_or_else(|| Error::new(ErrorKind::Decode, format!("it has no field {name:?}")))
}

pub(crate) fn show(job: &Envelope) -> String {
    let text_or_bytes =
        |bytes: &[u8]| std::str::from_utf8(bytes).map_or_else(|_| Value::from(bytes), Value::from);
    let value = match job.format {
        Format::Json if check(&job.payload).is_ok() => {
            return String::from_utf8_lossy(job.payload.trim_ascii()).into_owned();
        }
        Format::Json => text_or_bytes(&job.payload),
        Format::MessagePack => {
            payload::decode(&job.payload).unwrap_or_else(|_| Value::from(&job.payload[..]))
        }
        Format::Wrapped => job.wrapped_fields().iter().map(|field| text_or_bytes(field)).collect(),
    };
    // It has only what JSON can hold.
    serde_json::to_string(&AsJson(&value)).unwrap_or_default()
}

/// Whether what [`show`] gives stands for the same value as the payload.
pub(crate) fn is_exact(job: &Envelope) -> bool {
    match job.format {
        Format::Json => check(&job.payload).is_ok(),
        Format::MessagePack => payload::decode(&job.payload).is_ok_and(|value| fits_json(&value)),
        Format::Wrapped => false,
    }
}

fn fits_json(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(fits_json),
        Value::Map(pairs) => pairs.iter().all(|(key, value)| {
            (key.is_str() || key.is_i64() || key.is_u64() || key.is_bool()) && fits_json(value)
        }),
        Value::Binary(_) | Value::Ext(..) => false,
        Value::String(text) => text.is_str(),
        Value::F32(number) => number.is_finite(),
        Value::F64(number) => number.is_finite(),
        Value::Nil | Value::Boolean(_) | Value::Integer(_) => true,
    }
}

struct AsJson<'a>(&'a Value);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(AsJson)),
            Value::Map(pairs) => serializer
                .collect_map(pairs.iter().map(|(key, value)| (key_text(key), AsJson(value)))),
            Value::Binary(bytes) | Value::Ext(_, bytes) => serializer.serialize_str(&hex(bytes)),
            Value::String(text) => {
                serializer.serialize_str(&String::from_utf8_lossy(text.as_bytes()))
            }
            Value::F32(number) if !number.is_finite() => serializer.collect_str(number),
            Value::F64(number) if !number.is_finite() => serializer.collect_str(number),
            plain => plain.serialize(serializer),
        }
    }
}

fn key_text(key: &Value) -> String {
    match key {
        Value::String(text) => String::from_utf8_lossy(text.as_bytes()).into_owned(),
        Value::Binary(bytes) => hex(bytes),
        Value::Nil => "null".to_owned(),
        other => other.to_string(),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("0x".to_owned(), |mut text, byte| {
        // Writing to a string cannot fail.
        let _ = write!(text, "{byte:02x}");
        text
    })
}
