//! A slower, more lenient decoder, tried only on a payload that rmp-serde or serde_json has refused. So it changes
//! the meaning of nothing that they accept. It also reads:
//!
//! - each [spelling](super::writer::Spelling), and JSON that was made from the compact one;
//! - "no fields", written as a null, an empty list or an empty map, as any struct that needs none;
//! - a tuple struct that has gained or lost optional fields at its end;
//! - a `SystemTime` from RFC 3339 text, which is how other languages write a time.
//!
//! Where it fails too, it can say at which field.

use std::{cell::Cell, slice, time::Duration};

use rmpv::Value;
use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, Visitor,
        value::{Error as Misfit, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::{JSON_PRIVATE, MAX_DEPTH, SOME_NULL, trail::Trail};
use crate::error::{Error, ErrorKind, Result};

static NULL: Value = Value::Nil;

/// How a payload is taken to have been written.
#[derive(Clone, Copy)]
struct Guess {
    is_json: bool,
    is_readable: bool,
    /// JSON writes every key as text, and under `flatten` or `tag` no type says which were not.
    had_plain_keys: bool,
}

const COMPACT: Guess = Guess { is_json: false, is_readable: false, had_plain_keys: false };
const READABLE: Guess = Guess { is_readable: true, ..COMPACT };

/// `refusal` is the strict decoder's error.
#[cold]
pub(super) fn read_message_pack<T: DeserializeOwned>(bytes: &[u8], refusal: String) -> Result<T> {
    read(rmp_serde::from_slice(bytes).ok(), &[COMPACT, READABLE], refusal)
}

#[cold]
pub(in crate::job) fn read_json<T: DeserializeOwned>(bytes: &[u8], refusal: String) -> Result<T> {
    let guesses = [(READABLE, false), (COMPACT, false), (COMPACT, true), (READABLE, true)]
        .map(|(guess, had_plain_keys)| Guess { is_json: true, had_plain_keys, ..guess });
    read(serde_json::from_slice(bytes).ok(), &guesses, refusal)
}

/// Tries each guess in turn. The first is what the strict decoder assumed. If all fail, the error is `refusal`,
/// unless another guess got further.
#[expect(clippy::needless_pass_by_value, reason = "takes what a parser gives")]
fn read<T: DeserializeOwned>(
    whole: Option<Value>,
    guesses: &[Guess],
    mut refusal: String,
) -> Result<T> {
    let (mut furthest, mut place) = (None, String::new());
    let shapes = whole.iter().flat_map(|whole| {
        let fewer_fields = as_lone_field(whole).map(|field| (field, false));
        [Some((whole, false)), fewer_fields, Some((whole, true))].into_iter().flatten()
    });
    for (value, is_first_field) in shapes {
        for &guess in guesses {
            let (parts_read, trail) = (Cell::new(0), Trail::default());
            let part =
                Reading { guess, parts_read: &parts_read, trail: &trail, depth: 0 }.of(value);
            match T::deserialize(Part { is_first_field, ..part }) {
                Ok(read) => return Ok(read),
                Err(misfit) if furthest.is_some_and(|parts| parts < parts_read.get()) => {
                    (refusal, place) = (misfit.to_string(), trail.to_string());
                }
                Err(_) if furthest.is_none() => place = trail.to_string(),
                Err(_) => {}
            }
            furthest = furthest.max(Some(parts_read.get()));
        }
    }
    Err(Error::new(ErrorKind::Decode, refusal + &place))
}

/// A struct of one unnamed field is stored as that field alone, which might itself be a list. So only a
/// further try can tell whether the payload was written with fewer fields, or with more that are `None`.
fn as_lone_field(whole: &Value) -> Option<&Value> {
    match whole.as_array().map(Vec::as_slice) {
        Some([first, rest @ ..]) => {
            (!rest.is_empty() && rest.iter().all(Value::is_nil)).then_some(first)
        }
        _ => has_no_fields(whole).then_some(&NULL),
    }
}

fn has_no_fields(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Map(pairs) => pairs.is_empty(),
        other => other.is_nil(),
    }
}

/// The two fields of a `SystemTime`.
fn since_epoch(text: &str) -> Result<[u64; 2], Misfit> {
    let time = text.parse::<jiff::Timestamp>().map_err(Misfit::custom)?;
    let since = Duration::try_from(time.as_duration())
        .map_err(|_| Misfit::custom("a `SystemTime` cannot be before 1970"))?;
    Ok([since.as_secs(), since.subsec_nanos().into()])
}

/// The integer or boolean that a key of a JSON object may stand for.
fn plain_key(text: &str) -> Option<Value> {
    let integer = || text.parse::<u64>().map(Value::from).or(text.parse::<i64>().map(Value::from));
    text.parse().map(Value::Boolean).ok().or_else(|| integer().ok())
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    guess: Guess,
    parts_read: &'a Cell<usize>,
    trail: &'a Trail,
    depth: usize,
}

impl<'a> Reading<'a> {
    fn of(self, value: &'a Value) -> Part<'a> {
        self.parts_read.set(self.parts_read.get() + 1);
        let (value, somes) = match value.as_ext() {
            Some((SOME_NULL, &[somes])) => (&NULL, somes),
            _ => (value, 0),
        };
        let reading = Self { depth: self.depth + 1, ..self };
        Part { reading, value, somes, is_json_key: false, is_first_field: false }
    }

    fn key(self, key: &'a Value) -> Part<'a> {
        Part { is_json_key: self.guess.is_json, ..self.of(key) }
    }

    /// Unnamed fields that the type lacks come from a newer type. In JSON they are more likely a mistake.
    fn check_surplus(self, surplus: &[Value]) -> Result<(), Misfit> {
        if self.guess.is_json && !surplus.iter().all(|field| field.is_map() || has_no_fields(field))
        {
            return Err(Misfit::custom("the payload has more values than the type has fields"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Part<'a> {
    reading: Reading<'a>,
    value: &'a Value,
    /// How many `Some` are around the value, which is then a null.
    somes: u8,
    is_json_key: bool,
    /// Whether a tuple struct takes the value, even a list, as its first field, which was once its only one.
    is_first_field: bool,
}

impl<'a> Part<'a> {
    fn unnamed_fields(self) -> &'a [Value] {
        match self.value {
            Value::Array(fields) => fields,
            value if has_no_fields(value) => &[],
            lone => slice::from_ref(lone),
        }
    }

    /// For a type that takes an integer or a boolean.
    fn visit_plain<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value.as_str().filter(|_| self.is_json_key).and_then(plain_key) {
            Some(key) => Part { value: &key, is_json_key: false, ..self }.visit(visitor),
            None => self.visit(visitor),
        }
    }

    fn visit<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let reading = self.reading;
        match self.value {
            Value::Nil if self.somes > 0 => self.deserialize_option(visitor),
            Value::Nil => visitor.visit_unit(),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Integer(number) => match number.as_u64() {
                Some(number) => visitor.visit_u64(number),
                None => visitor.visit_i64(number.as_i64().unwrap_or_default()),
            },
            Value::F32(number) => visitor.visit_f32(*number),
            Value::F64(number) => visitor.visit_f64(*number),
            Value::String(text) => match text.as_str() {
                Some(text) => visitor.visit_str(text),
                None => visitor.visit_bytes(text.as_bytes()),
            },
            Value::Binary(bytes) => visitor.visit_bytes(bytes),
            Value::Array(items) => {
                let parts = items.iter().map(|item| reading.of(item));
                reading.trail.visit_items(parts, visitor)
            }
            Value::Map(pairs) => {
                let parts = pairs.iter().map(|(key, value)| (reading.key(key), reading.of(value)));
                reading.trail.visit_pairs(pairs, parts, visitor)
            }
            Value::Ext(..) => Err(Misfit::custom("found a MessagePack extension")),
        }
    }

    /// rmp-serde writes an integer of 128 bits as bytes.
    fn wide_integer(self) -> Option<[u8; 16]> {
        if let Value::Binary(bytes) = self.value { bytes[..].try_into().ok() } else { None }
    }
}

type Name = &'static str;

macro_rules! plain_types {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.visit_plain(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Part<'_> {
    type Error = Misfit;

    plain_types! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    forward_to_deserialize_any! { f32 f64 char str string bytes byte_buf unit identifier }

    fn is_human_readable(&self) -> bool {
        self.reading.guess.is_readable
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.reading.guess.had_plain_keys {
            self.visit_plain(visitor)
        } else {
            self.visit(visitor)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.wide_integer() {
            Some(bytes) => visitor.visit_i128(i128::from_be_bytes(bytes)),
            None => self.visit_plain(visitor),
        }
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.wide_integer() {
            Some(bytes) => visitor.visit_u128(u128::from_be_bytes(bytes)),
            None => self.visit_plain(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match (self.value, self.somes) {
            (Value::Nil, 0) => visitor.visit_none(),
            (_, somes) => visitor.visit_some(Self { somes: somes.saturating_sub(1), ..self }),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value {
            Value::Binary(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.visit(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if has_no_fields(self.value) {
            return Part { value: &Value::Map(Vec::new()), ..self }.visit(visitor);
        }
        self.visit(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if let ("SystemTime", Some(text)) = (name, self.value.as_str()) {
            return SeqDeserializer::new(since_epoch(text)?.into_iter()).deserialize_any(visitor);
        }
        if fields.is_empty() && !self.value.is_map() {
            self.reading.check_surplus(self.unnamed_fields())?;
            return self.reading.of(&NULL).deserialize_map(visitor);
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.reading.check_surplus(self.unnamed_fields())?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if name.starts_with(JSON_PRIVATE) {
            self.visit(visitor)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        // A type that contains itself would take a lone value for its first field without end.
        if self.reading.depth > 2 * usize::from(MAX_DEPTH) {
            return Err(Misfit::custom("found a lone value where several fields are expected"));
        }
        let given =
            if self.is_first_field { slice::from_ref(self.value) } else { self.unnamed_fields() };
        let mut fields = UnnamedFields { reading: self.reading, left: given.iter() };
        let read = visitor.visit_seq(&mut fields)?;
        self.reading.check_surplus(fields.left.as_slice()).map(|()| read)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: Name,
        _: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let (name, content) = match self.value.as_map().map(Vec::as_slice) {
            Some([(name, content)]) => (name, content),
            _ => (self.value, &NULL),
        };
        visitor
            .visit_enum(Variant { name: self.reading.of(name), content: self.reading.of(content) })
    }
}

impl IntoDeserializer<'_, Misfit> for Part<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct UnnamedFields<'a> {
    reading: Reading<'a>,
    left: slice::Iter<'a, Value>,
}

impl<'de> de::SeqAccess<'de> for UnnamedFields<'_> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        match self.left.next() {
            Some(field) => seed.deserialize(self.reading.of(field)).map(Some),
            // A missing field is `None` if it can be. For the rest, the type may have a default.
            None => Ok(seed.deserialize(().into_deserializer()).map_err(|_: Misfit| ()).ok()),
        }
    }
}

/// A variant's content changes shape as a struct does.
struct Variant<'a> {
    name: Part<'a>,
    content: Part<'a>,
}

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Misfit;
    type Variant = Part<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Part<'a>), Misfit> {
        Ok((seed.deserialize(self.name)?, self.content))
    }
}

impl<'de> de::VariantAccess<'de> for Part<'_> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<(), Misfit> {
        self.reading.check_surplus(self.unnamed_fields())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Misfit> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_tuple_struct("", len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_struct("", fields, visitor)
    }
}

#[cfg(test)]
mod fuzz {
    use std::{collections::BTreeMap, time::SystemTime};

    use proptest::prelude::*;
    use serde::{Deserialize, Serialize};
    use testbed::fuzz::mutate;

    use super::*;
    use crate::job::{json, payload};

    /// No strict decoder takes it.
    const LOOSE: &str = r#"{"at":"2030-01-31T09:00:00Z","pair":[1,[2]],"wide":-7,"by_id":{"7":"é"},
        "shapes":["Dot",{"Line":[1]},{"Named":[]}]}"#;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        at: SystemTime,
        pair: Pair,
        wide: i128,
        by_id: BTreeMap<u16, String>,
        shapes: Vec<Shape>,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Pair(u8, Option<Box<Pair>>);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Shape {
        Dot,
        Line(u8, Option<u8>),
        Named { name: Option<String> },
    }

    fn check(outcome: Result<Order>) {
        match outcome {
            Ok(order) => {
                let bytes = payload::encode_result(&order, usize::MAX).unwrap();
                assert_eq!(payload::decode::<Order>(&bytes).unwrap(), order);
            }
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::Decode | ErrorKind::PayloadTooDeep));
                assert_ne!(error.to_string(), "");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn message_pack_is_outlined_and_read_or_refused(is_loose: bool, seed: u64) {
            let valid = if is_loose {
                let mut loose: serde_json::Value = serde_json::from_str(LOOSE).unwrap();
                loose["by_id"] = serde_json::Value::Null;
                rmp_serde::to_vec(&loose).unwrap()
            } else {
                let order: Order = json::decode(LOOSE.as_bytes()).unwrap();
                payload::encode_result(&order, usize::MAX).unwrap()
            };
            payload::decode::<Order>(&valid).unwrap();
            let bytes = mutate(&valid, seed);
            if payload::check_encoded(&bytes).is_ok() {
                // Another reader agrees, so every length that the bytes claim is there.
                let mut rest = &bytes[..];
                rmpv::decode::read_value(&mut rest).unwrap();
                assert!(rest.is_empty());
            }
            check(payload::decode(&bytes));
        }

        #[test]
        fn json_is_read_or_refused(seed: u64) {
            check(json::decode(&mutate(LOOSE.as_bytes(), seed)));
        }
    }
}
