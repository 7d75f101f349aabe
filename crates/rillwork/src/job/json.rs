//! JSON payloads, and any payload as JSON.

use std::{collections::HashMap, fmt::Write};

use rmpv::Value;
use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Envelope, Format, payload};
use crate::error::{Error, ErrorKind, Result};

/// The parser refuses more than 128 levels by itself.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // A syntax error may only mean that valid JSON does not fit the type, as with a list that is too long. So the
    // syntax is checked separately.
    serde_json::from_slice(bytes).or_else(|error| match check(bytes) {
        Ok(()) => payload::read_json(bytes, error.to_string()),
        Err(bad) => Err(Error::new(ErrorKind::Decode, format!("it is not JSON: {bad}"))),
    })
}

fn check(bytes: &[u8]) -> serde_json::Result<()> {
    serde_json::from_slice::<serde_json::Value>(bytes).map(drop)
}

/// Adds JSON text, of at most `max_bytes`, to `bytes`.
pub(crate) fn append(mut bytes: Vec<u8>, json: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    let json = json.trim_ascii();
    if json.len() > max_bytes {
        return Err(payload::too_large(json.len(), max_bytes));
    }
    if let Err(error) = check(json) {
        return Err(Error::new(ErrorKind::Encode, format!("the payload is not JSON: {error}")));
    }
    bytes.extend_from_slice(json);
    Ok(bytes)
}

/// The value at a path such as `args.0`, whose parts are names of fields and positions in lists. A field whose own
/// name is the whole path, dots and all, takes precedence.
pub(crate) fn at_path<'a>(json: &'a [u8], path: &str) -> Result<&'a str> {
    let misfit = |why: String| Error::new(ErrorKind::Decode, why);
    let whole: &RawValue = serde_json::from_slice(json)
        .map_err(|error| misfit(format!("it is not a JSON object: {error}")))?;
    let value = part(whole, path).or_else(|| path.split('.').try_fold(whole, part));
    value.map(RawValue::get).ok_or_else(|| {
        let why = if whole.get().starts_with('{') { "" } else { "it is not a JSON object, and " };
        misfit(format!("{why}it has no field {path:?}"))
    })
}

fn part<'a>(whole: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    if whole.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(whole.get()).ok()?;
        return items.get(name.parse::<usize>().ok()?).copied();
    }
    serde_json::from_str::<HashMap<String, &RawValue>>(whole.get()).ok()?.get(name).copied()
}

pub(crate) fn show(job: &Envelope) -> String {
    let text_or_bytes =
        |bytes: &[u8]| std::str::from_utf8(bytes).map_or_else(|_| Value::from(bytes), Value::from);
    let value = match job.format {
        Format::Json if check(&job.payload).is_ok() => {
            return String::from_utf8_lossy(job.payload.trim_ascii()).into_owned();
        }
        Format::Json => text_or_bytes(&job.payload),
        Format::Coded => Value::from(&job.payload[..]),
        Format::MessagePack => return show_message_pack(&job.payload),
        Format::Wrapped => job.wrapped_fields().iter().map(|field| text_or_bytes(field)).collect(),
    };
    to_text(&value)
}

pub(crate) fn show_message_pack(bytes: &[u8]) -> String {
    to_text(&payload::decode(bytes).unwrap_or_else(|_| Value::from(bytes)))
}

fn to_text(value: &Value) -> String {
    // It has only what JSON can hold.
    serde_json::to_string(&AsJson(value)).unwrap_or_default()
}

/// Whether what [`show`] gives stands for the same value as the payload.
pub(crate) fn is_exact(job: &Envelope) -> bool {
    match job.format {
        Format::Json => check(&job.payload).is_ok(),
        Format::MessagePack => {
            payload::decode(&job.payload).is_ok_and(|value| fits_json(&value))
                && check(show(job).as_bytes()).is_ok()
        }
        Format::Wrapped | Format::Coded => false,
    }
}

/// JSON writes other keys as text, which an `untagged` enum may then take for another variant.
fn is_json_key(key: &Value) -> bool {
    key.as_str().is_some_and(|text| !text.starts_with(payload::JSON_PRIVATE))
}

fn fits_json(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(fits_json),
        Value::Map(pairs) => pairs.iter().all(|(key, value)| is_json_key(key) && fits_json(value)),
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
            Value::Ext(payload::SOME_NULL, _) => serializer.serialize_unit(),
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

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;
    use testbed::fuzz::{mutate, mutate_text};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_message_pack_is_shown_as_json(seed: u64) {
            // Keys and values that JSON lacks: bytes, a list, a NaN and an extension.
            let valid = b"\x83\xa1a\x92\x01\xc4\x01\xff\x91\xc0\xca\x7f\xc0\0\0\x07\xd4\x53\x01";
            serde_json::from_str::<IgnoredAny>(&show_message_pack(&mutate(valid, seed))).unwrap();
        }

        #[test]
        fn a_path_gives_a_whole_value_or_a_reason(seed: u64, changes_path: bool) {
            let (mut json, mut path) = (r#"{"args":[1,{"é":[2]}]}"#.to_owned(), "args.1.é".to_owned());
            assert_eq!(at_path(json.as_bytes(), &path).unwrap(), "[2]");
            let changed = if changes_path { &mut path } else { &mut json };
            *changed = mutate_text(changed, seed);
            match at_path(json.as_bytes(), &path) {
                Ok(value) => assert!(serde_json::from_str::<IgnoredAny>(value).is_ok()),
                Err(error) => assert!(error.to_string().starts_with("it "), "{error}"),
            }
        }
    }
}
