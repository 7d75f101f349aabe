//! Dead letters, grouped by their error.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    num::ParseIntError,
    str::FromStr,
    time::SystemTime,
};

use rillwork::{Cursor, DeadLetter, DeadLetters, DeadReason, Result};

const STEP: usize = 1000;
/// Large payloads make a step short, so steps have a bound of their own.
const MOST_STEPS: usize = 10;
/// Shorter numbers, such as HTTP statuses, tell errors apart.
const SHORTEST_ID: usize = 4;

/// Names a cause in a URL, which keeps the error's text out of access logs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CauseKey(u64);

impl CauseKey {
    pub(crate) fn of(letter: &DeadLetter) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self(hasher.hash_one((letter.reason().as_str(), without_ids(letter.error()))))
    }
}

impl fmt::Display for CauseKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for CauseKey {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// Puts `#` for each long number, hexadecimal id and UUID.
fn without_ids(error: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '-';
    let mut pattern = String::new();
    for piece in error.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_id = word.len() >= SHORTEST_ID
            && word.contains(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        pattern.push_str(if is_id { "#" } else { word });
        pattern.push_str(&piece[word.len()..]);
    }
    pattern
}

/// The letters that have one reason, and one error apart from ids.
#[derive(Debug)]
pub(crate) struct Cause {
    pub(crate) key: CauseKey,
    /// The error itself, unless the letters' ids differ.
    pub(crate) error: String,
    pub(crate) reason: DeadReason,
    pub(crate) count: u64,
    pub(crate) newest: SystemTime,
}

/// The causes in one stretch of a group's dead letters, the commonest first.
#[derive(Debug)]
pub(crate) struct Digest {
    pub(crate) causes: Vec<Cause>,
    pub(crate) letters: u64,
    /// Where the next stretch starts.
    pub(crate) next: Option<Cursor>,
}

impl Digest {
    /// How many letters a group's own page reads.
    pub(crate) const STRETCH: usize = 5000;

    pub(crate) async fn read(dead: DeadLetters, from: Option<Cursor>, most: usize) -> Result<Self> {
        let (mut causes, mut next, mut left) = (HashMap::new(), from, most);
        for _ in 0..MOST_STEPS {
            let page = dead.list().after(next).limit(left.min(STEP)).await?;
            for letter in &page {
                let key = CauseKey::of(letter);
                let cause = causes.entry(key).or_insert_with(|| Cause {
                    key,
                    error: letter.error().to_owned(),
                    reason: letter.reason(),
                    count: 0,
                    newest: letter.died_at(),
                });
                if cause.error != letter.error() {
                    cause.error = without_ids(letter.error());
                }
                (cause.count, cause.newest) = (cause.count + 1, letter.died_at());
            }
            (next, left) = (page.next(), left.saturating_sub(page.len()));
            if next.is_none() || left == 0 {
                break;
            }
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by(|a, b| b.count.cmp(&a.count).then(a.key.cmp(&b.key)));
        Ok(Self { letters: causes.iter().map(|cause| cause.count).sum(), causes, next })
    }
}

/// Up to `most` letters of one cause, and where to look for more. It can stop short of both.
pub(crate) async fn letters_of(
    dead: &DeadLetters,
    key: CauseKey,
    mut after: Option<Cursor>,
    most: usize,
) -> Result<(Vec<DeadLetter>, Option<Cursor>)> {
    let mut found = Vec::new();
    for _ in 0..MOST_STEPS {
        let mut page = dead.list().after(after).limit(STEP).await?;
        let room = most.saturating_sub(found.len());
        let surplus = (0..page.len()).filter(|&index| CauseKey::of(&page[index]) == key).nth(room);
        // Only a page's end has a cursor, so ask again for one that ends at the right letter.
        if let Some(length) = surplus {
            page = dead.list().after(after).limit(length.max(1)).await?;
        }
        after = page.next();
        found.extend(page.into_iter().filter(|letter| CauseKey::of(letter) == key));
        if after.is_none() || found.len() >= most {
            break;
        }
    }
    Ok((found, after))
}

#[cfg(test)]
mod tests {
    use super::without_ids;

    #[test]
    fn ids_are_masked_and_statuses_and_words_are_not() {
        for (error, pattern) in [
            ("order 10482: HTTP 503", "order #: HTTP 503"),
            ("no user 0198c0de-7b1f-7c3a-9d2e-0a1b2c3d4e5f", "no user #"),
            ("cus_9f3a11 is dead, façade «2048»", "cus_# is dead, façade «#»"),
            ("bad utf8 in sha256", "bad utf8 in sha256"),
            ("", ""),
        ] {
            assert_eq!(without_ids(error), pattern);
        }
    }
}
