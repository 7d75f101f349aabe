//! A client's codecs, and the way of a value through them.
//!
//! The first codec is given a byte for the value's format, and the value. Each codec's output is wrapped in a
//! [`Layer`], which names the codec and is the next one's input. So a stored value says by itself how to read it.

use std::{any::TypeId, borrow::Cow, fmt, panic::RefUnwindSafe, sync::Arc};

use serde::de::DeserializeOwned;

use super::{
    Codec, Plain,
    layer::{Layer, check_name},
};
use crate::{
    error::{Error, ErrorKind, Result},
    job::{Format, json, payload},
};

/// The largest payload that any client may enqueue, and room for what codecs add. The reading client's own limit will
/// not do, since a worker also runs plain jobs that are larger than that.
const MAX_BYTES: usize = 65 << 20;
const MAX_LAYERS: usize = 8;
const NO_LAYER: &str = "it does not start with the name of a codec";

/// Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Codecs(Option<Arc<Lists>>);

#[derive(Clone, Default)]
struct Lists {
    /// In the order in which they are applied.
    encoders: Vec<Arc<dyn Codec>>,
    /// The encoders, and the codecs that only decode.
    decoders: Vec<Arc<dyn Codec>>,
}

// Codecs are shared between tasks that outlive each other's panics anyway. Without this, no public type that holds them
// could pass through `catch_unwind`.
impl RefUnwindSafe for Lists {}

impl Codecs {
    pub(crate) fn add(&mut self, codec: impl Codec) {
        let (lists, codec) = (Arc::make_mut(self.0.get_or_insert_default()), Arc::new(codec));
        lists.encoders.push(Arc::clone(&codec) as _);
        lists.decoders.push(codec);
    }

    pub(crate) fn add_decoder(&mut self, codec: impl Codec) {
        Arc::make_mut(self.0.get_or_insert_default()).decoders.push(Arc::new(codec));
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.encoders().len() > MAX_LAYERS {
            return Err(Error::invalid(format!("a client can have {MAX_LAYERS} codecs")));
        }
        self.decoders().try_for_each(|codec| {
            check_name("a codec's name", codec.name())?;
            codec.key_id().map(|id| check_name("a key's id", id)).transpose().map(drop)
        })
    }

    /// Whether values may be stored otherwise than plain.
    #[inline]
    pub(crate) fn encodes(&self) -> bool {
        !self.encoders().is_empty()
    }

    #[inline]
    fn encoders(&self) -> &[Arc<dyn Codec>] {
        self.0.as_ref().map_or(&[], |lists| &lists.encoders)
    }

    fn decoders(&self) -> impl Iterator<Item = &dyn Codec> {
        let own = self.0.iter().flat_map(|lists| &lists.decoders).map(|codec| &**codec);
        // Compression needs no key, so any program with the feature can read it without being told to.
        #[cfg(feature = "compression")]
        let own = own.chain([&super::Compression::DEFAULT as &dyn Codec]);
        own
    }

    /// Gives what is to be stored in [`Format::Coded`], unless no codec has changed the value.
    pub(crate) fn encode(&self, format: Format, value: &[u8]) -> Result<Option<Vec<u8>>> {
        if !self.encodes() {
            return Ok(None);
        } else if format == Format::Coded {
            return match self.decode(format, value) {
                Ok(plain) => self.encode(plain.format, &plain.bytes),
                Err(error) if error.kind() == ErrorKind::MissingCodec => Ok(None),
                Err(error) => Err(error),
            };
        }
        let mut bytes = [&[format as u8], value].concat();
        for codec in self.encoders() {
            let failed = |why: &dyn fmt::Display| {
                let message = format!("the codec {:?} has failed: {why}", codec.name());
                Error::new(ErrorKind::Encode, message)
            };
            if let Some(body) = codec.encode(&bytes).map_err(|error| failed(&error))? {
                bytes = Layer { codec: codec.name(), key_id: codec.key_id(), body: &body }
                    .to_bytes()?;
            }
            if bytes.len() > MAX_BYTES {
                return Err(failed(&format_args!("it has made over {MAX_BYTES} bytes")));
            }
        }
        Ok(Layer::starts(&bytes).then_some(bytes))
    }

    /// Encodes MessagePack that has no header to state its format: a step's value, an output or progress.
    #[inline]
    pub(crate) fn encode_value(&self, value: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.encode(Format::MessagePack, &value)?.unwrap_or(value))
    }

    /// Undoes [`encode_value`](Self::encode_value).
    pub(crate) fn decode_value<'a>(&self, stored: &'a [u8]) -> Result<Plain<'a>> {
        self.decode(if Layer::starts(stored) { Format::Coded } else { Format::MessagePack }, stored)
    }

    /// Decodes a job's output. For `()` it skips the stored value, so a caller that only waits for the job needs no
    /// key.
    pub(crate) fn decode_output<T: DeserializeOwned + 'static>(&self, stored: &[u8]) -> Result<T> {
        payload::decode_output(&self.plain_output::<T>(stored)?.bytes)
    }

    pub(crate) fn plain_output<'a, T: 'static>(&self, stored: &'a [u8]) -> Result<Plain<'a>> {
        let is_wanted = TypeId::of::<T>() != TypeId::of::<()>();
        self.decode_value(if is_wanted { stored } else { &[] })
            .map_err(|error| error.context("the job's output"))
    }

    /// An output or a progress value as JSON text.
    pub(crate) fn show_output(&self, stored: &[u8]) -> Result<String> {
        let output = self.decode_value(stored)?.bytes;
        Ok(if output.is_empty() { "null".to_owned() } else { json::show_message_pack(&output) })
    }

    /// Fails with `MissingCodec` if another program may be able to read the value, and otherwise with `Damaged`.
    #[inline]
    pub(crate) fn decode<'a>(&self, format: Format, stored: &'a [u8]) -> Result<Plain<'a>> {
        if format == Format::Coded {
            return self.decode_layers(stored);
        }
        Ok(Plain { format, bytes: Cow::Borrowed(stored), key_id: None })
    }

    fn decode_layers(&self, stored: &[u8]) -> Result<Plain<'static>> {
        let (mut bytes, mut key_id) = (Cow::Borrowed(stored), None);
        for _ in 0..MAX_LAYERS {
            let layer = Layer::parse(&bytes).ok_or_else(|| damaged(NO_LAYER))?;
            key_id = key_id.or(layer.key_id.map(str::to_owned));
            let mut inner = self.decode_layer(&layer)?;
            let plain_formats = [Format::MessagePack, Format::Json];
            if let Some(format) =
                plain_formats.into_iter().find(|&it| inner.first() == Some(&(it as u8)))
            {
                inner.remove(0);
                return Ok(Plain { format, bytes: inner.into(), key_id });
            }
            bytes = inner.into();
        }
        Err(damaged(format_args!("it has been through more than {MAX_LAYERS} codecs")))
    }

    /// Several codecs may have one name, and different keys.
    fn decode_layer(&self, layer: &Layer<'_>) -> Result<Vec<u8>> {
        let mut why = None;
        for codec in self.decoders().filter(|codec| codec.name() == layer.codec) {
            match codec.decode(layer.body, layer.key_id, MAX_BYTES) {
                Ok(inner) if inner.len() <= MAX_BYTES => return Ok(inner),
                Ok(_) => return Err(damaged(format_args!("it grows to over {MAX_BYTES} bytes"))),
                Err(error) if error.is_damage => return Err(damaged(error)),
                Err(error) => why = Some(error.message),
            }
        }
        let (what, lack) = match layer.key_id {
            Some(id) => (format!("is encrypted with the key `{id}`"), "key"),
            None => (format!("needs the codec `{}`", layer.codec), "codec"),
        };
        let why = why.unwrap_or_else(|| format!("this program lacks that {lack}"));
        Err(Error::new(ErrorKind::MissingCodec, format!("the value {what}, and {why}")))
    }

    /// The key of a value in [`Format::Coded`], whether or not this program has it.
    pub(crate) fn key_id(&self, stored: &[u8]) -> Option<String> {
        let outermost = Layer::parse(stored)?.key_id.map(str::to_owned);
        outermost.or_else(|| self.decode_layers(stored).ok()?.key_id)
    }

    /// Checks bytes that a caller says have come from a codec.
    pub(crate) fn check_coded(stored: &[u8]) -> Result<()> {
        let refusal = || {
            Error::new(ErrorKind::Encode, format!("the payload is not from a codec: {NO_LAYER}"))
        };
        Layer::parse(stored).map(drop).ok_or_else(refusal)
    }
}

fn damaged(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Damaged, format!("the value is damaged: {why}"))
}

impl fmt::Debug for Codecs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.encoders().iter().map(|codec| codec.name())).finish()
    }
}

#[cfg(test)]
#[cfg(all(feature = "compression", feature = "encryption"))]
mod tests {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;
    use crate::{Compression, Encryption, seeded};

    fn both() -> Codecs {
        let mut codecs = Codecs::default();
        codecs.add(Compression::new().min_bytes(0));
        codecs.add(Encryption::new("k1", [1; 32]).unwrap());
        codecs
    }

    fn failure(codecs: &Codecs, stored: &[u8]) -> Option<ErrorKind> {
        codecs.decode(Format::Coded, stored).err().map(|error| error.kind())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzz_a_value_comes_back_with_its_format(part: Vec<u8>, times in 0..20usize, is_json: bool) {
            let format = if is_json { Format::Json } else { Format::MessagePack };
            let value = part.repeat(times);
            let stored = both().encode(format, &value).unwrap().unwrap();
            let plain = both().decode(Format::Coded, &stored).unwrap();
            prop_assert_eq!((plain.format, &*plain.bytes), (format, &*value));
            prop_assert_eq!(plain.key_id.as_deref(), Some("k1"));
        }

        #[test]
        fn fuzz_no_change_goes_unnoticed(value: Vec<u8>, at: prop::sample::Index, bits in 1..=255u8) {
            let mut stored = both().encode_value(value).unwrap();
            let at = at.index(stored.len());
            prop_assert!(failure(&both(), &stored[..at]).is_some());
            stored[at] ^= bits;
            // A change to what names the key makes it another key.
            let names_key = at < b"\xc1\x07xchacha\x02k1".len() + 4;
            let kind = failure(&both(), &stored);
            prop_assert!(kind == Some(ErrorKind::Damaged) || names_key && kind == Some(ErrorKind::MissingCodec));
        }

        #[test]
        fn fuzz_a_changed_sealed_value_is_refused(value: Vec<u8>, seed: u64) {
            let valid = both().encode_value(value).unwrap();
            let stored = mutate(&valid, seed);
            if let Some(layer) = Layer::parse(&stored) {
                assert_eq!(layer.to_bytes().unwrap(), stored);
            }
            assert_eq!(failure(&both(), &stored).is_none(), stored == valid);
        }

        #[test]
        fn fuzz_a_changed_compressed_value_stays_in_proportion(part: [u8; 12], seed: u64) {
            let mut codecs = Codecs::default();
            codecs.add(Compression::new());
            let stored = mutate(&codecs.encode_value(part.repeat(40)).unwrap(), seed);
            match codecs.decode(Format::Coded, &stored) {
                Ok(plain) => assert!(plain.bytes.len() <= 255 * stored.len()),
                Err(error) => assert!(error.to_string().starts_with("the value "), "{error}"),
            }
        }

        #[test]
        fn fuzz_stray_bytes_are_no_compressed_value(size in 0..300u32, block: Vec<u8>) {
            let stored = [b"\xc1\x03lz4\0", &size.to_be_bytes()[..], &block].concat();
            match both().decode(Format::Coded, &stored) {
                Ok(plain) => prop_assert_eq!(plain.bytes.len() + 1, size as usize),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Damaged),
            }
        }
    }

    #[test]
    fn layers_within_layers_are_bounded() {
        let mut stored = vec![0, 7];
        for depth in 1..=MAX_LAYERS + 1 {
            let size = u32::try_from(stored.len()).unwrap().to_be_bytes();
            let body = [&size[..], &lz4_flex::block::compress(&stored)].concat();
            stored = Layer { codec: "lz4", key_id: None, body: &body }.to_bytes().unwrap();
            let expected = (depth > MAX_LAYERS).then_some(ErrorKind::Damaged);
            assert_eq!(failure(&Codecs::default(), &stored), expected);
        }
    }
}
