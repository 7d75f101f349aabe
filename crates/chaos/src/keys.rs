//! The codecs of the orders. Their keys are half-way through a rotation.

use rillwork::{Client, ClientBuilder, Compression, Encryption, Result};

const OLD: (&str, [u8; 32]) = ("old", [1; 32]);
const NEW: (&str, [u8; 32]) = ("new", [2; 32]);

pub(crate) fn sealing(url: &str) -> Result<ClientBuilder> {
    let both = Encryption::new(NEW.0, NEW.1)?.also_open(OLD.0, OLD.1)?;
    Ok(Client::builder().url(url).codec(Compression::new().min_bytes(0)).codec(both))
}

/// A client with only the old key. Its worker has to put back every job that has a value under the new key.
pub(crate) fn lacking_the_new(url: &str) -> Result<ClientBuilder> {
    Ok(Client::builder().url(url).codec(Encryption::new(OLD.0, OLD.1)?))
}
