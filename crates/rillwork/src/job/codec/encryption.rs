//! XChaCha20-Poly1305, whose nonces are long enough to be random however many values a key seals.

use std::{fmt, str::FromStr};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, Payload},
};

use super::{Codec, CodecError, key_list, layer::check_name};
use crate::error::{Error, ErrorKind, Result};

/// A [`Codec`] that encrypts and authenticates with XChaCha20-Poly1305. It needs the feature `encryption`.
///
/// It encrypts with its first key, and decrypts with any. Keys are 32 random bytes, as from `openssl rand -hex 32`.
///
/// ```
/// # fn main() -> rillwork::Result<()> {
/// let text = "2027-02:9f2d6c1b0a5e4d3c8b7a69584736251403f2e1d0c9b8a7968574635241302f1e
///             2027-01:nZ3kq0yX8m1vB5tR7wL2cH9sD4fG6jA0pU8eY1iO3xM=";
/// let builder = rillwork::Client::builder().codec(text.parse::<rillwork::Encryption>()?);
/// # Ok(()) }
/// ```
///
/// The text has an `ID:KEY` on each line or between commas, with the key in hexadecimal or Base64. Blank lines are
/// skipped, and so is what follows a `#`.
#[derive(Clone)]
pub struct Encryption {
    sealing: Key,
    others: Vec<Key>,
}

#[derive(Clone)]
struct Key {
    id: String,
    cipher: XChaCha20Poly1305,
    /// Tells a wrong key under the right id, for which a job must wait, from a value that has been changed.
    fingerprint: [u8; 4],
}

impl Key {
    fn new(id: &str, key: &[u8; 32]) -> Result<Self> {
        check_name("a key's id", id)?;
        let cipher = XChaCha20Poly1305::new(key.into());
        let tag = cipher.encrypt(&XNonce::default(), &[][..]).ok();
        let fingerprint = tag.and_then(|tag| tag.first_chunk().copied());
        let fingerprint =
            fingerprint.ok_or_else(|| Error::new(ErrorKind::Encode, "the cipher has failed"))?;
        Ok(Self { id: id.to_owned(), cipher, fingerprint })
    }
}

impl Encryption {
    /// A codec that encrypts with this key. The key's id is stored in the clear, and has 1 to 32 letters, digits,
    /// `-`, `_` and `.`.
    pub fn new(id: &str, key: [u8; 32]) -> Result<Self> {
        Ok(Self { sealing: Key::new(id, &key)?, others: Vec::new() })
    }

    /// Also decrypts what was encrypted with this key.
    pub fn also_open(mut self, id: &str, key: [u8; 32]) -> Result<Self> {
        let key = Key::new(id, &key)?;
        if self.keys().any(|known| known.id == id) {
            return Err(Error::invalid(format!("two keys have the id {id:?}")));
        }
        self.others.push(key);
        Ok(self)
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        [&self.sealing].into_iter().chain(&self.others)
    }
}

impl FromStr for Encryption {
    type Err = Error;

    /// No error quotes the text.
    fn from_str(text: &str) -> Result<Self> {
        let mut all = None::<Self>;
        for (number, entry) in (1..).zip(key_list::entries(text)) {
            let added = key_list::parse(entry).and_then(|(id, key)| match all.take() {
                Some(all) => all.also_open(id, key),
                None => Self::new(id, key),
            });
            all = Some(added.map_err(|error| error.context(format_args!("key {number}")))?);
        }
        all.ok_or_else(|| Error::invalid("there is no key; write each as `ID:KEY`"))
    }
}

impl Codec for Encryption {
    fn name(&self) -> &'static str {
        "xchacha"
    }

    fn key_id(&self) -> Option<&str> {
        Some(&self.sealing.id)
    }

    fn encode(&self, value: &[u8]) -> Result<Option<Vec<u8>>, CodecError> {
        let Key { id, cipher, fingerprint } = &self.sealing;
        let nonce = XNonce::try_generate().map_err(|error| {
            CodecError::unavailable(format!("the system gives no random numbers: {error}"))
        })?;
        let sealed = cipher.encrypt(&nonce, Payload { msg: value, aad: id.as_bytes() });
        let sealed = sealed.map_err(|_| CodecError::damaged("the value is too long"))?;
        Ok(Some([&fingerprint[..], &nonce, &sealed].concat()))
    }

    fn decode(&self, stored: &[u8], key_id: Option<&str>, _: usize) -> Result<Vec<u8>, CodecError> {
        let id = key_id.ok_or_else(|| CodecError::damaged("it names no key"))?;
        let changed = || {
            CodecError::damaged(format!("it has changed since it was sealed with the key `{id}`"))
        };
        let (fingerprint, rest) = stored.split_first_chunk().ok_or_else(changed)?;
        let (nonce, sealed) = rest.split_first_chunk::<24>().ok_or_else(changed)?;
        let key = self.keys().find(|key| key.id == id);
        let key = key.ok_or_else(|| CodecError::unavailable("this program lacks that key"))?;
        if key.fingerprint != *fingerprint {
            return Err(CodecError::unavailable("this program has another key under that id"));
        }
        let sealed = Payload { msg: sealed, aad: id.as_bytes() };
        key.cipher.decrypt(nonce.into(), sealed).map_err(|_| changed())
    }
}

impl fmt::Debug for Encryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.keys().map(|key| &key.id).collect();
        f.debug_struct("Encryption").field("key_ids", &ids).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEX: &str = "fbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfbfb";
    const BASE64: &str = "+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/v7+/s=";

    #[test]
    fn keys_are_read_however_they_were_saved() {
        let sealed = Encryption::new("old", [0xfb; 32]).unwrap().encode(b"hi").unwrap().unwrap();
        let (new, url_safe) = ("ab".repeat(32), BASE64.replace('+', "-").replace('/', "_"));
        for text in [
            format!("new:{new}\nold:{HEX}"),
            format!("new:{new},old:{BASE64},"),
            format!("\u{feff}# keys, newest first\r\n\r\n new : {new} \r\nold:{HEX} # 2026\r\n"),
            format!("\"new={new}, old={}\"\n", HEX.to_uppercase()),
            format!("new {new}\nold\t'{}'", url_safe.trim_end_matches('=')),
        ] {
            let keys: Encryption = text.parse().unwrap();
            assert_eq!(keys.key_id(), Some("new"), "{text}");
            assert_eq!(keys.decode(&sealed, Some("old"), 2).unwrap(), b"hi", "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_shows_no_key() {
        for (text, expected) in [
            (" \n# none\n".to_owned(), "there is no key"),
            (HEX.to_owned(), "key 1: it has no id"),
            (BASE64.to_owned(), "key 1: it has no id"),
            (format!("{HEX}:k1"), "key 1: it is not 32 bytes"),
            (format!("{HEX}:{HEX}"), "key 1: a key's id must be"),
            (format!("k1:{HEX}\nk2:{}", &HEX[2..]), "key 2: it is not 32 bytes"),
            (format!("k1:{HEX},k1:{BASE64}"), "key 2: two keys have the id \"k1\""),
        ] {
            let error = text.parse::<Encryption>().unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
            assert!(!error.contains("fbfb") && !error.contains("v7"), "{error}");
        }
    }

    #[test]
    fn a_value_is_never_sealed_the_same_twice() {
        let keys = Encryption::new("k1", [1; 32]).unwrap();
        assert_ne!(keys.encode(b"hi").unwrap(), keys.encode(b"hi").unwrap());
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_list_works_or_is_refused_without_showing_a_key(seed: u64) {
            let (hex, base64) = ("fb".repeat(32), "+/v7".repeat(10));
            let valid = format!("\u{feff}# keys\r\nnew:{hex}, \"old={base64}+/s=\"\n");
            match mutate_text(&valid, seed).parse::<Encryption>() {
                Ok(keys) => {
                    let sealed = keys.encode(b"hi").unwrap().unwrap();
                    assert_eq!(keys.decode(&sealed, keys.key_id(), 2).unwrap(), b"hi");
                }
                Err(error) => {
                    let why = error.to_string();
                    assert!(why.contains("key"), "{why}");
                    assert!(!why.contains(&hex[..34]) && !why.contains(&base64), "{why}");
                }
            }
        }
    }
}
