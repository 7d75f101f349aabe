//! Limits as Redis keeps them: pairs such as `rate=100`, joined by spaces.

use std::{collections::HashMap, fmt::Write, time::Duration};

use crate::{
    error::{Error, Result},
    job::time::{self, MAX_DELAY},
};

#[derive(Default)]
pub(super) struct Writer(String);

impl Writer {
    /// `what` names the value in an error.
    pub(super) fn number(
        &mut self,
        name: &str,
        what: &str,
        value: Option<impl Into<u64>>,
    ) -> Result<()> {
        match value.map(Into::into) {
            Some(0) => return Err(Error::invalid(format!("the {what} must be above zero"))),
            // Writing to a string cannot fail.
            Some(value) => drop(write!(self.0, " {name}={value}")),
            None => {}
        }
        Ok(())
    }

    pub(super) fn time(&mut self, name: &str, what: &str, time: Option<Duration>) -> Result<()> {
        self.number(name, what, time.map(|time| time::millis(time.min(MAX_DELAY))))
    }

    pub(super) fn finish(self) -> String {
        self.0.trim_start().to_owned()
    }
}

pub(super) struct Reader<'a>(HashMap<&'a str, u64>);

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        Self(pairs.filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect())
    }

    pub(super) fn count(&self, name: &str) -> Option<u32> {
        self.0.get(name).and_then(|&value| u32::try_from(value).ok())
    }

    pub(super) fn time(&self, name: &str) -> Option<Duration> {
        self.0.get(name).copied().map(Duration::from_millis)
    }
}
