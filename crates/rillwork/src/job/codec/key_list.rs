//! Keys as people write them in a file or a variable.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use crate::error::{Error, Result};

pub(super) fn entries(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    lines.flat_map(|line| line.split(',')).map(trim).filter(|entry| !entry.is_empty())
}

/// Gives the id and the key.
pub(super) fn parse(entry: &str) -> Result<(&str, [u8; 32])> {
    let is_separator = |c: char| c == ':' || c == '=' || c.is_whitespace();
    let (id, key) = (entry.trim_end_matches('=').split_once(is_separator))
        .ok_or_else(|| Error::invalid("it has no id; write it as `ID:KEY`"))?;
    let key = trim(key.trim_start_matches(is_separator)).trim_end_matches('=');
    let from_base64 = || STANDARD_NO_PAD.decode(key.replace('-', "+").replace('_', "/")).ok();
    let bytes = hex::decode(key).ok().or_else(from_base64).and_then(|key| key.try_into().ok());
    let bytes = bytes.ok_or_else(|| {
        Error::invalid(
            "it is not 32 bytes in hexadecimal or Base64 after its id; `openssl rand -hex 32` makes one",
        )
    })?;
    Ok((trim(id), bytes))
}

/// Editors add a byte order mark, and some files of variables keep their quotes.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || ['"', '\'', '\u{feff}'].contains(&c))
}
