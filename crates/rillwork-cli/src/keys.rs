//! Keys of encryption. None is ever an argument, which other users of the machine could see.

use std::{
    env::{self, VarError},
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;
use rillwork::Encryption;

use crate::failure::{Exit, Result};

const KEYS_VAR: &str = "RILLWORK_KEYS";
const LONGEST_FILE: u64 = 1 << 20;

/// What to do about a value that is encrypted.
pub(crate) const ADVICE: &str = "give keys with --key-file or RILLWORK_KEYS";

/// A variable that is set and empty is an error, or a missing secret would have jobs stored in the clear.
pub(crate) fn load(file: Option<&Path>) -> Result<Option<Encryption>> {
    let (source, text) = match (file, env::var(KEYS_VAR)) {
        (Some(path), _) => ("the key file", read(path)?),
        (None, Ok(text)) => (KEYS_VAR, text),
        (None, Err(VarError::NotPresent)) => return Ok(None),
        (None, Err(_)) => return Err(Exit::Usage.because(format!("{KEYS_VAR} is not UTF-8"))),
    };
    text.parse().map(Some).map_err(|error| Exit::Usage.because(format!("{source}: {error}")))
}

fn read(path: &Path) -> Result<String> {
    let read = || {
        let mut text = String::new();
        DecodeReaderBytes::new(File::open(path)?.take(LONGEST_FILE + 1))
            .read_to_string(&mut text)?;
        if text.len() as u64 > LONGEST_FILE {
            return Err(io::Error::other("it is over 1 MiB"));
        }
        Ok(text)
    };
    // The path is left out, since somebody may have given the key in its place.
    read().map_err(|error| Exit::Usage.because(format!("cannot read the key file: {error}")))
}
