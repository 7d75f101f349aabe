//! The rule for names, which keeps them plain text inside keys and hash tags.

use crate::error::{Error, Result};

const MAX_BYTES: usize = 128;
const MAX_KEY_BYTES: usize = 512;

pub(crate) fn check_kind(name: &str) -> Result<()> {
    check("kind", name, "_-.:/")
}

pub(crate) fn check_queue(name: &str) -> Result<()> {
    check("queue name", name, "_-.:/")
}

pub(crate) fn check_prefix(name: &str) -> Result<()> {
    check("key prefix", name, "_-.:/")
}

pub(crate) fn check_worker(name: &str) -> Result<()> {
    check("worker name", name, "_-.:/")
}

/// A colon would let one group's name spell another group's key.
pub(crate) fn check_group(name: &str) -> Result<()> {
    check("group name", name, "_-./")
}

pub(crate) fn check_header(name: &str) -> Result<()> {
    check("header name", name, "_-.:/")
}

pub(crate) fn check_schedule(name: &str) -> Result<()> {
    check("schedule name", name, "_-.:/")
}

/// Space around a name would make a second tenant that looks like the first.
pub(crate) fn check_tenant(name: &str) -> Result<()> {
    check_text("tenant's name", name)?;
    if name.trim() != name {
        return Err(Error::invalid(format!(
            "the tenant's name {name:?} starts or ends with white space"
        )));
    }
    Ok(())
}

/// A key or a tenant is data, so any text of a bounded length will do.
pub(crate) fn check_text(what: &str, key: &str) -> Result<()> {
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(()),
        length => Err(Error::invalid(format!(
            "the {what} is {length} bytes long, and must have 1 to {MAX_KEY_BYTES}"
        ))),
    }
}

fn check(what: &str, name: &str, punctuation: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid(format!("the {what} is empty")));
    }
    if name.len() > MAX_BYTES {
        let length = name.len();
        return Err(Error::invalid(format!(
            "the {what} is {length} bytes long, and the limit is {MAX_BYTES}"
        )));
    }
    match name.chars().find(|&c| !c.is_alphanumeric() && !punctuation.contains(c)) {
        Some(bad) => Err(Error::invalid(format!(
            "the {what} {name:?} contains {bad:?}; use letters, digits and any of `{punctuation}`"
        ))),
        None => Ok(()),
    }
}

/// FNV-1a with its halves folded. It picks a key's shard, so it is part of the stored format.
pub(crate) fn hash_key(key: &str) -> u32 {
    let hash = key
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash ^ (hash >> 16)
}
