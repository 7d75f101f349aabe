//! Payloads are MessagePack with field names, bounded in size and in depth.
//!
//! Serde does not promise that a type can read what it writes. An IP address under `#[serde(flatten)]` is
//! written as numbers and expected as text, and `Some(None)` is written as `None`. So a value is read
//! back before it is stored, and written in another [`Spelling`] if it did not come back as it was.

mod lenient;
mod outline;
mod trail;
mod writer;

use std::any::TypeId;

use serde::{Serialize, de::DeserializeOwned};

use self::writer::{Spelling, Traces, write};
pub(super) use self::{lenient::read_json, trail::PLACE};
use crate::error::{Error, ErrorKind, Result};

const MAX_DEPTH: u8 = 128;
/// The MessagePack extension for a null inside `Some`. Its one byte says inside how many.
pub(super) const SOME_NULL: i8 = 83;
/// How serde_json's names start for values that only it can write as they are, such as a `RawValue`.
pub(super) const JSON_PRIVATE: &str = "$serde_json::private::";

/// Adds a job's encoding, of at most `max_bytes`, to `bytes`. It fails if the type cannot read that.
#[inline]
pub(crate) fn append<T>(bytes: Vec<u8>, job: &T, max_bytes: usize) -> Result<Vec<u8>>
where
    T: Serialize + DeserializeOwned,
{
    let (bytes, trouble) = append_best(bytes, job, max_bytes)?;
    trouble.map_or(Ok(bytes), |why| {
        let message = format!(
            "its type cannot read what it writes, so no worker could run it: {why}; check its serde \
             attributes, such as a `skip_serializing_if` with no `default`"
        );
        Err(Error::new(ErrorKind::Encode, message))
    })
}

/// Encodes an output or a step's value. One that its type cannot read is kept all the same, since the work
/// is done, and it may never be asked for.
pub(crate) fn encode_result<T>(value: &T, max_bytes: usize) -> Result<Vec<u8>>
where
    T: Serialize + DeserializeOwned,
{
    append_best(Vec::new(), value, max_bytes).map(|(bytes, _)| bytes)
}

/// Encodes a value whose type need not be able to read at all.
pub(crate) fn encode_unchecked(value: &impl Serialize, max_bytes: usize) -> Result<Vec<u8>> {
    append_unchecked(Vec::new(), value, max_bytes)
}

pub(crate) fn append_unchecked(
    bytes: Vec<u8>,
    value: &impl Serialize,
    max_bytes: usize,
) -> Result<Vec<u8>> {
    write(bytes, value, max_bytes, Spelling::Compact).map(|(bytes, _)| bytes)
}

/// Checks bytes that a caller says are MessagePack.
pub(crate) fn check_encoded(payload: &[u8]) -> Result<()> {
    outline::check(payload).map_err(|error| match error.kind() {
        ErrorKind::Decode => Error::new(ErrorKind::Encode, error.to_string()),
        _ => error,
    })
}

pub(crate) fn append_encoded(bytes: &[u8], payload: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    if payload.len() > max_bytes {
        return Err(too_large(payload.len(), max_bytes));
    }
    Ok([bytes, payload].concat())
}

/// Appends the first spelling that reads back as `value`. If none does, it appends the compact one, and gives an
/// error too if that cannot be read at all. Reading back as another value is allowed, since a type may choose to, as
/// with `skip_deserializing`.
#[inline]
fn append_best<T>(bytes: Vec<u8>, value: &T, max_bytes: usize) -> Result<(Vec<u8>, Option<Error>)>
where
    T: Serialize + DeserializeOwned,
{
    let start = bytes.len();
    let (mut bytes, traces) = write(bytes, value, max_bytes, Spelling::Compact)?;
    let reads_back = |payload: &[u8]| {
        read::<T>(payload).map(|read| traces.is_empty() || Traces::of(&read) == traces)
    };
    let mut trouble = match reads_back(&bytes[start..]) {
        Ok(true) => return Ok((bytes, None)),
        compact => compact.err(),
    };
    for spelling in traces.other_spellings() {
        let outcome = write(Vec::new(), value, max_bytes, spelling)
            .and_then(|(payload, _)| Ok(reads_back(&payload)?.then_some(payload)));
        match outcome {
            Ok(Some(payload)) => {
                bytes.splice(start.., payload);
                return Ok((bytes, None));
            }
            Ok(None) => {
                let why = "it comes back as another value, as under `untagged` when an earlier variant fits";
                trouble = trouble.map(|_| Error::new(ErrorKind::Decode, why));
            }
            Err(error) if error.kind() == ErrorKind::PayloadTooLarge => return Err(error),
            // This error is nearer to the cause than that of the compact spelling.
            Err(error) => trouble = trouble.and(Some(error)),
        }
    }
    Ok((bytes, trouble))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    outline::check(bytes)?;
    read(bytes)
}

#[inline]
fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).or_else(|error| {
        let why = match error {
            // rmp-serde's own message for this is the name of a MessagePack marker.
            rmp_serde::decode::Error::TypeMismatch(found) => {
                format!("found {} where another type is expected", outline::describe(found))
            }
            _ => error.to_string(),
        };
        lenient::read_message_pack(bytes, why)
    })
}

pub(crate) fn decode_output<T: DeserializeOwned + 'static>(output: &[u8]) -> Result<T> {
    // A caller that does not know the output's type can still wait for it.
    let (output, trouble) = if output.is_empty() || TypeId::of::<T>() == TypeId::of::<()>() {
        (
            &[0xc0][..],
            "the job is done with no output, since it was ignored or middleware answered for it",
        )
    } else {
        (output, "the job's output is of another type")
    };
    decode(output).map_err(|error| error.context(trouble))
}

pub(super) fn too_large(size: impl std::fmt::Display, limit: usize) -> Error {
    let message = format!(
        "it has {size} bytes, which is over the client's `max_payload` limit of {limit} bytes"
    );
    Error::new(ErrorKind::PayloadTooLarge, message)
}

fn too_deep() -> Error {
    let message = format!("the payload is nested more than {MAX_DEPTH} levels deep");
    Error::new(ErrorKind::PayloadTooDeep, message)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection, prelude::*};
    use serde::{Deserialize, de::IgnoredAny};
    use serde_bytes::ByteBuf;

    use super::*;
    use crate::seeded;

    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    enum Tree {
        Nothing,
        Number(i64),
        Text(String),
        Blob(ByteBuf),
        List(Vec<Tree>),
        Map(BTreeMap<u16, Tree>),
    }

    fn encode(value: &impl Serialize, max_bytes: usize) -> Result<Vec<u8>> {
        let written = write(b"header".to_vec(), value, max_bytes, Spelling::Compact);
        written.map(|(mut bytes, _)| bytes.split_off(6))
    }

    fn trees() -> impl Strategy<Value = Tree> {
        let leaves = prop_oneof![
            Just(Tree::Nothing),
            (any::<i64>(), 0..64).prop_map(|(number, shift)| Tree::Number(number >> shift)),
            ".{0,300}".prop_map(Tree::Text),
            collection::vec(any::<u8>(), 0..300).prop_map(|bytes| Tree::Blob(bytes.into())),
        ];
        leaves.prop_recursive(5, 60, 20, |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..20).prop_map(Tree::List),
                collection::btree_map(any::<u16>(), inner, 0..20).prop_map(Tree::Map),
            ]
        })
    }

    /// Lists inside lists, made up as they are serialized.
    struct Nested(usize);

    impl Serialize for Nested {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                0 => serializer.serialize_unit(),
                depth => [Self(depth - 1)].serialize(serializer),
            }
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzz_values_round_trip_and_only_whole(tree in trees(), cut: prop::sample::Index) {
            let mut bytes = encode(&tree, usize::MAX).unwrap();
            prop_assert_eq!(&decode::<Tree>(&bytes).unwrap(), &tree);
            prop_assert!(encode(&tree, bytes.len()).is_ok());
            let over = encode(&tree, bytes.len() - 1).unwrap_err();
            prop_assert_eq!(over.kind(), ErrorKind::PayloadTooLarge);
            prop_assert!(decode::<IgnoredAny>(&bytes[..cut.index(bytes.len())]).is_err());
            bytes.push(0);
            prop_assert!(decode::<IgnoredAny>(&bytes).is_err());
        }
    }

    #[test]
    fn the_depth_limit_is_the_same_both_ways() {
        let deepest = encode(&Nested(MAX_DEPTH.into()), usize::MAX).unwrap();
        assert!(decode::<IgnoredAny>(&deepest).is_ok());
        for depth in [usize::from(MAX_DEPTH) + 1, 1_000_000] {
            let refused = encode(&Nested(depth), usize::MAX).unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::PayloadTooDeep);
            let stored = [vec![0x91; depth], vec![0xc0]].concat();
            assert_eq!(
                decode::<IgnoredAny>(&stored).unwrap_err().kind(),
                ErrorKind::PayloadTooDeep
            );
        }
    }
}
