//! Typed access to replies. One of an unexpected shape is an error, never a panic.

use bytes::Bytes;
use fred::types::Resp3Frame as Frame;

use crate::{
    error::{Error, ErrorKind, Result},
    job::EntryId,
};

pub(crate) struct Reply(pub(super) Frame);

impl Reply {
    pub(crate) fn number<T: TryFrom<i64>>(self) -> Result<T> {
        let number = match self.0 {
            Frame::Number { data, .. } => Some(data),
            _ => self.text()?.parse().ok(),
        };
        number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| unexpected("a number"))
    }

    #[inline]
    pub(crate) fn bytes(self) -> Result<Bytes> {
        match self.0 {
            Frame::BlobString { data, .. } | Frame::SimpleString { data, .. } => Ok(data),
            _ => Err(unexpected("a string")),
        }
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.0, Frame::BlobString { .. })
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.0, Frame::Array { .. })
    }

    /// Nil counts as an empty list.
    #[inline]
    pub(crate) fn list(self) -> Result<Items> {
        match self.0 {
            Frame::Array { data, .. } => Ok(Items(data.into_iter())),
            Frame::Null => Ok(Items(Vec::new().into_iter())),
            // fred takes a list that starts like a pub/sub message for one, and puts a marker first.
            Frame::Push { data, .. } => {
                let mut items = data.into_iter();
                items.next();
                Ok(Items(items))
            }
            _ => Err(unexpected("a list")),
        }
    }
}

/// The items of a list, taken from the front.
pub(crate) struct Items(std::vec::IntoIter<Frame>);

impl Items {
    #[inline]
    pub(crate) fn item(&mut self) -> Result<Reply> {
        self.next().ok_or_else(|| unexpected("a longer list"))
    }

    pub(crate) fn number<T: TryFrom<i64>>(&mut self) -> Result<T> {
        self.item()?.number()
    }

    pub(crate) fn flag(&mut self) -> Result<bool> {
        Ok(self.number::<i64>()? != 0)
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<Bytes> {
        self.item()?.bytes()
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        self.item()?.text()
    }

    #[inline]
    pub(crate) fn entry_id(&mut self) -> Result<EntryId> {
        EntryId::parse(&self.bytes()?).ok_or_else(|| unexpected("an entry id"))
    }

    #[inline]
    pub(crate) fn list(&mut self) -> Result<Self> {
        self.item()?.list()
    }

    pub(crate) fn texts(&mut self) -> Result<Vec<String>> {
        self.list()?.map(Reply::text).collect()
    }

    /// Reads the next item as a list of lists.
    pub(crate) fn rows<T>(&mut self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.list()?.map(|row| read(row.list()?)).collect()
    }
}

impl Iterator for Items {
    type Item = Reply;

    #[inline]
    fn next(&mut self) -> Option<Reply> {
        self.0.next().map(Reply)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Items {}

#[cold]
pub(crate) fn unexpected(wanted: &str) -> Error {
    Error::new(ErrorKind::Server, format!("Redis gave an unexpected reply in place of {wanted}"))
}
