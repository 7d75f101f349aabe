//! A position in a search, and its text.

use std::{fmt, str::FromStr};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    error::{Error, Result},
    job::hash_key,
};

/// A position in a selection of [`Jobs`](crate::Jobs). It can be printed and parsed back, and stays valid while jobs
/// come and go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobCursor {
    /// The search that the position is in, from `Jobs::search_mark`.
    pub(super) search: u32,
    pub(super) queue: String,
    pub(super) shard: usize,
    /// How many jobs the search has looked at up to here.
    pub(super) scanned: u64,
    /// The position within the shard, as the search script gave it.
    pub(super) within: Option<String>,
}

impl fmt::Display for JobCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = utf8_percent_encode(self.within.as_deref().unwrap_or(""), NON_ALPHANUMERIC);
        let Self { search, queue, shard, scanned, .. } = self;
        let text = format!("{search:x}~{queue}~{shard}~{scanned}~{within}");
        // Scripts trust their cursors, so one that was cut short or mistyped must not reach them.
        write!(f, "{text}~{:x}", hash_key(&text))
    }
}

impl FromStr for JobCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (text, check) = text.trim().rsplit_once('~')?;
            let fields: Vec<_> = text.split('~').collect();
            let [search, queue, shard, scanned, within] = fields[..] else { return None };
            let within = percent_decode_str(within).decode_utf8().ok()?.into_owned();
            (u32::from_str_radix(check, 16).ok()? == hash_key(text)).then_some(Self {
                search: u32::from_str_radix(search, 16).ok()?,
                queue: queue.to_owned(),
                shard: shard.parse().ok()?,
                // A search counts on from here, which must not overflow.
                scanned: scanned.parse::<i64>().ok()?.try_into().ok()?,
                within: Some(within).filter(|within| !within.is_empty()),
            })
        };
        parse().ok_or_else(|| Error::invalid("this text is not the cursor of a search"))
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    fn signed(text: &str) -> String {
        format!("{text}~{:x}", hash_key(text))
    }

    #[test]
    fn a_count_that_would_overflow_is_refused() {
        let parse = |scanned: u64| signed(&format!("0~mail~0~{scanned}~")).parse::<JobCursor>();
        assert!(parse(1).is_ok() && parse(u64::MAX).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cursor_is_refused_or_round_trips(is_signed_anew: bool, seed: u64) {
            let valid = "9f~mail~2~150~dead%207%2D0%C3%A9";
            assert_eq!(signed(valid).parse::<JobCursor>().unwrap().to_string(), signed(valid));
            // Without a new checksum, hardly any damage would reach the fields.
            let text =
                if is_signed_anew { signed(&mutate_text(valid, seed)) } else { mutate_text(&signed(valid), seed) };
            match text.parse::<JobCursor>() {
                Ok(cursor) => assert_eq!(cursor.to_string().parse::<JobCursor>().unwrap(), cursor),
                Err(error) => assert!(error.to_string().contains("cursor"), "{error}"),
            }
        }
    }
}
