//! Paging through lists that are spread over shards and lanes.
//!
//! Each shard, or each stream of one, is a sorted *part*. A page is a merge of the next rows of every part.

use std::{fmt, ops::Deref, str::FromStr};

use crate::{
    client::Boxed,
    error::{Error, Result},
    job::{EntryId, JobId},
    store::{Rows, Start},
};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// A position in a listing. It can be printed and parsed back, and stays valid while the list changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    millis: u64,
    rest: u128,
    part: usize,
}

impl Cursor {
    pub(in crate::client) fn of_entry(entry: EntryId, part: usize) -> Self {
        Self { millis: entry.millis, rest: entry.sequence.into(), part }
    }

    pub(in crate::client) fn of_due(millis: u64, id: JobId) -> Self {
        Self { millis, rest: u128::from_be_bytes(*id.as_bytes()), part: 0 }
    }

    /// Where one part resumes after the cursor. Parts can have equal entry ids, so the part's number breaks the tie.
    pub(in crate::client) fn start_in(cursor: Option<Self>, part: usize) -> Start {
        let Some(cursor) = cursor else { return Start::Oldest };
        let entry = cursor.entry();
        if part > cursor.part { Start::At(entry) } else { Start::After(entry) }
    }

    /// Like `start_in`, for a listing that goes backwards.
    pub(in crate::client) fn start_backwards_in(self, part: usize) -> Start {
        if part < self.part { Start::At(self.entry()) } else { Start::After(self.entry()) }
    }

    fn entry(self) -> EntryId {
        EntryId { millis: self.millis, sequence: u64::try_from(self.rest).unwrap_or(u64::MAX) }
    }

    /// A cursor that sorts the other way round.
    fn mirrored(self) -> Self {
        Self { millis: !self.millis, rest: !self.rest, part: !self.part }
    }

    pub(in crate::client) fn due(self) -> (u64, JobId) {
        (self.millis, JobId::from_bytes(self.rest.to_be_bytes()))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.millis, self.rest, self.part)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (millis, rest) = text.trim().split_once('.')?;
            let (rest, part) = rest.split_once('.')?;
            Some(Self {
                millis: millis.parse().ok()?,
                rest: rest.parse().ok()?,
                part: part.parse().ok()?,
            })
        };
        parse().ok_or_else(|| Error::invalid("this text is not a cursor"))
    }
}

/// Part of a listing, usable as a slice. Large payloads can make it shorter than its limit, so go by
/// [`next`](Self::next) to find the end.
#[derive(Debug, Clone)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<Cursor>,
}

impl<T> Page<T> {
    /// Where the next page starts, unless the listing is known to end here.
    pub fn next(&self) -> Option<Cursor> {
        self.next
    }

    /// Merges sorted parts. It stops at the earliest last row of any part that has more, since unread rows could sort
    /// next.
    pub(in crate::client) fn merge(parts: Vec<Rows<(Cursor, T)>>, limit: usize) -> Self {
        let unfinished = parts.iter().filter(|part| !part.reached_end);
        let horizon = unfinished.filter_map(|part| Some(part.rows.last()?.0)).min();
        let mut rows: Vec<_> = parts.into_iter().flat_map(|part| part.rows).collect();
        rows.retain(|(cursor, _)| horizon.is_none_or(|horizon| *cursor <= horizon));
        rows.sort_by_key(|(cursor, _)| *cursor);
        let more = horizon.is_some() || rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().filter(|_| more).map(|(cursor, _)| *cursor);
        Self { items: rows.into_iter().map(|(_, item)| item).collect(), next }
    }

    /// Like [`Self::merge`], for parts that are sorted backwards.
    pub(in crate::client) fn merge_backwards(parts: Vec<Rows<(Cursor, T)>>, limit: usize) -> Self {
        let mirror = |part: Rows<(Cursor, T)>| part.map(|(cursor, item)| (cursor.mirrored(), item));
        let Self { items, next } = Self::merge(parts.into_iter().map(mirror).collect(), limit);
        Self { items, next: next.map(Cursor::mirrored) }
    }
}

impl<T> Deref for Page<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Page<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

/// Which page is wanted.
#[derive(Debug, Clone, Copy)]
pub(in crate::client) struct Window {
    pub(in crate::client) limit: usize,
    pub(in crate::client) after: Option<Cursor>,
}

impl Window {
    pub(in crate::client) const FIRST: Self = Self { limit: DEFAULT_LIMIT, after: None };

    /// How many rows to ask of each part: one more than the limit shows whether more follow.
    pub(in crate::client) fn rows(self) -> Result<usize> {
        match self.limit {
            limit @ 1..=MAX_LIMIT => Ok(limit + 1),
            limit => Err(Error::invalid(format!("a page has 1 to {MAX_LIMIT} items, not {limit}"))),
        }
    }
}

/// The setters of [`Window`], for a type that has one as `window`.
macro_rules! window_setters {
    () => {
        /// The most items on the page: 100 by default, and up to 1,000.
        pub fn limit(mut self, limit: usize) -> Self {
            self.window.limit = limit;
            self
        }

        /// Starts after this position, which is an earlier page's [`next`](Page::next).
        pub fn after(mut self, cursor: impl Into<Option<Cursor>>) -> Self {
            self.window.after = cursor.into();
            self
        }
    };
}

pub(super) use window_setters;

type Fetch<T> = Box<dyn FnOnce(Window) -> Boxed<'static, Result<Page<T>>> + Send>;

/// A request for a [`Page`], sent when this is awaited.
#[must_use = "nothing is fetched until this is awaited"]
pub struct List<T> {
    window: Window,
    fetch: Fetch<T>,
}

impl<T> List<T> {
    pub(in crate::client) fn new(fetch: Fetch<T>) -> Self {
        Self { window: Window::FIRST, fetch }
    }

    window_setters!();
}

impl<T> IntoFuture for List<T> {
    type Output = Result<Page<T>>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        (self.fetch)(self.window)
    }
}

impl<T> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").field("window", &self.window).finish_non_exhaustive()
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
        fn a_cursor_is_refused_or_round_trips(millis: u64, rest: u128, part: usize, seed: u64) {
            let valid = Cursor { millis, rest, part };
            assert_eq!(valid.to_string().parse::<Cursor>().unwrap(), valid);
            if let Ok(cursor) = mutate_text(&valid.to_string(), seed).parse::<Cursor>() {
                assert_eq!(cursor.to_string().parse::<Cursor>().unwrap(), cursor);
            }
        }
    }
}
