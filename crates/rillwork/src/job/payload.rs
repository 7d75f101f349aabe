//! Payloads are MessagePack with field names, bounded in size and in depth.
//!
//! Serde recurses, and a stack overflow cannot be caught. So depth is measured without recursion,
//! while encoding and before decoding.

use std::{any::TypeId, io};

use rmp::Marker;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Error, ErrorKind, Result};

const MAX_DEPTH: usize = 128;

/// Adds the value's encoding, of at most `max_bytes`, to `bytes`.
pub(crate) fn append<T: Serialize + ?Sized>(
    bytes: Vec<u8>,
    value: &T,
    max_bytes: usize,
) -> Result<Vec<u8>> {
    let start = bytes.len();
    let scan = Scan { position: start, ..Scan::new() };
    let mut writer =
        Guarded { bytes, start, max_bytes, scan, next_scan: start + MAX_DEPTH, refusal: None };
    if let Err(error) = rmp_serde::encode::write_named(&mut writer, value) {
        let failure = || Error::new(ErrorKind::Encode, format!("cannot serialize it: {error}"));
        return Err(writer.refusal.unwrap_or_else(failure));
    }
    if writer.bytes.len() > start + MAX_DEPTH {
        writer.scan.advance(&writer.bytes)?;
    }
    Ok(writer.bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let malformed = |why: &str| Error::new(ErrorKind::Decode, why);
    let mut scan = Scan::new();
    if !scan.advance(bytes)? || scan.position > bytes.len() {
        return Err(malformed("the payload ends in the middle of a MessagePack value"));
    }
    if scan.position < bytes.len() {
        return Err(malformed("the payload is not one MessagePack value: bytes follow it"));
    }
    rmp_serde::from_slice(bytes).map_err(|error| match error {
        // rmp-serde's own message for this is the name of a MessagePack marker.
        rmp_serde::decode::Error::TypeMismatch(found) => {
            malformed(&format!("found {} where another type is expected", describe(found)))
        }
        _ => malformed(&error.to_string()),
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

pub(super) fn too_large(limit: usize) -> Error {
    Error::new(
        ErrorKind::PayloadTooLarge,
        format!("the payload is larger than the limit of {limit} bytes"),
    )
}

fn describe(marker: Marker) -> &'static str {
    match marker {
        Marker::Null => "a null",
        Marker::True | Marker::False => "a boolean",
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => "an integer",
        Marker::FixNeg(_) | Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
            "a signed integer"
        }
        Marker::F32 | Marker::F64 => "a float",
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => "a string",
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => "bytes",
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => "a list",
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => "a map or a struct",
        _ => "a MessagePack extension",
    }
}

/// Stops the serializer soon after it passes a limit.
struct Guarded {
    bytes: Vec<u8>,
    start: usize,
    max_bytes: usize,
    scan: Scan,
    next_scan: usize,
    refusal: Option<Error>,
}

impl Guarded {
    #[cold]
    fn refuse(&mut self, error: Error) -> io::Error {
        self.refusal = Some(error);
        io::ErrorKind::InvalidData.into()
    }

    #[cold]
    fn refuse_size(&mut self) -> io::Error {
        self.refuse(too_large(self.max_bytes))
    }

    fn check_depth(&mut self) -> io::Result<()> {
        // A level takes at least a byte, so the serializer gets at most twice as deep as allowed.
        self.next_scan = self.bytes.len() + MAX_DEPTH;
        self.scan.advance(&self.bytes).map(drop).map_err(|error| self.refuse(error))
    }
}

impl io::Write for Guarded {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.write_all(more).map(|()| more.len())
    }

    #[inline]
    fn write_all(&mut self, more: &[u8]) -> io::Result<()> {
        if self.bytes.len() - self.start + more.len() > self.max_bytes {
            return Err(self.refuse_size());
        }
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > self.next_scan { self.check_depth() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A walk over one MessagePack value that can resume when more bytes have been written.
struct Scan {
    position: usize,
    /// How many values the innermost open container still needs.
    missing: u64,
    /// The same for each container around it, but for the outermost, whose entry would be zero.
    outer: Vec<u64>,
    depth: usize,
}

impl Scan {
    fn new() -> Self {
        Self { position: 0, missing: 1, outer: Vec::new(), depth: 0 }
    }

    /// Whether the head of the value's last part has been seen.
    fn advance(&mut self, bytes: &[u8]) -> Result<bool> {
        loop {
            while self.missing == 0 {
                let Some(missing) = self.outer.pop() else { return Ok(true) };
                self.missing = missing;
                self.depth -= 1;
            }
            let Some((size, children)) = bytes.get(self.position..).and_then(head) else {
                return Ok(false);
            };
            self.position = self.position.saturating_add(size);
            self.missing -= 1;
            if children > 0 {
                if self.depth == MAX_DEPTH {
                    let message =
                        format!("the payload is nested more than {MAX_DEPTH} levels deep");
                    return Err(Error::new(ErrorKind::PayloadTooDeep, message));
                }
                if self.depth > 0 {
                    self.outer.push(self.missing);
                }
                self.depth += 1;
                self.missing = children;
            }
        }
    }
}

/// The size of the first value without its children, and the number of those.
#[inline]
fn head(bytes: &[u8]) -> Option<(usize, u64)> {
    let (&marker, rest) = bytes.split_first()?;
    let length = |width: usize| {
        Some(rest.get(..width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    };
    let sized = |width: usize, extra: usize| {
        Some((usize::try_from(length(width)?).ok()?.saturating_add(1 + width + extra), 0))
    };
    match Marker::from_u8(marker) {
        Marker::FixStr(length) => Some((1 + usize::from(length), 0)),
        Marker::FixPos(_)
        | Marker::FixNeg(_)
        | Marker::Null
        | Marker::Reserved
        | Marker::True
        | Marker::False => Some((1, 0)),
        Marker::U8 | Marker::I8 => Some((2, 0)),
        Marker::U16 | Marker::I16 | Marker::FixExt1 => Some((3, 0)),
        Marker::FixExt2 => Some((4, 0)),
        Marker::U32 | Marker::I32 | Marker::F32 => Some((5, 0)),
        Marker::FixExt4 => Some((6, 0)),
        Marker::U64 | Marker::I64 | Marker::F64 => Some((9, 0)),
        Marker::FixExt8 => Some((10, 0)),
        Marker::FixExt16 => Some((18, 0)),
        Marker::Str8 | Marker::Bin8 => sized(1, 0),
        Marker::Str16 | Marker::Bin16 => sized(2, 0),
        Marker::Str32 | Marker::Bin32 => sized(4, 0),
        Marker::Ext8 => sized(1, 1),
        Marker::Ext16 => sized(2, 1),
        Marker::Ext32 => sized(4, 1),
        Marker::FixArray(count) => Some((1, count.into())),
        Marker::Array16 => Some((3, length(2)?)),
        Marker::Array32 => Some((5, length(4)?)),
        Marker::FixMap(count) => Some((1, 2 * u64::from(count))),
        Marker::Map16 => Some((3, 2 * length(2)?)),
        Marker::Map32 => Some((5, 2 * length(4)?)),
    }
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
        append(b"header".to_vec(), value, max_bytes).map(|mut bytes| bytes.split_off(6))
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
        fn values_round_trip_and_only_whole(tree in trees(), cut: prop::sample::Index) {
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
        let deepest = encode(&Nested(MAX_DEPTH), usize::MAX).unwrap();
        assert!(decode::<IgnoredAny>(&deepest).is_ok());
        for depth in [MAX_DEPTH + 1, 1_000_000] {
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
