//! The start of a listing, read a page at a time.

use std::vec;

use crate::{
    client::{Cursor, Page},
    error::Result,
};

const PAGE: usize = 250;

pub(super) struct Sample<T, F> {
    /// Takes a page's size, and the position that it follows.
    fetch: F,
    unfetched: usize,
    after: Option<Cursor>,
    page: vec::IntoIter<T>,
}

impl<T, F, R> Sample<T, F>
where
    F: Fn(usize, Option<Cursor>) -> R,
    R: IntoFuture<Output = Result<Page<T>>>,
{
    pub(super) fn of(most: usize, fetch: F) -> Self {
        Self { fetch, unfetched: most, after: None, page: Vec::new().into_iter() }
    }

    pub(super) async fn next(&mut self) -> Result<Option<T>> {
        while self.page.len() == 0 && self.unfetched > 0 {
            let page = (self.fetch)(self.unfetched.min(PAGE), self.after).await?;
            self.after = page.next();
            self.unfetched = self.after.map_or(0, |_| self.unfetched.saturating_sub(page.len()));
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}
