//! A rate, with the further ones that hold beside it.

use std::time::Duration;

use super::stored::{Reader, Writer};
use crate::error::{Error, Result};

const MOST_FURTHER: usize = 3;

pub(super) type Rate = (u32, Duration);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Rates {
    pub(super) first: Option<Rate>,
    further: [Option<Rate>; MOST_FURTHER],
    /// A builder cannot fail, so this is refused when the limits are stored.
    has_too_many: bool,
}

/// How a set of rates is stored, and spoken of.
pub(super) struct Names {
    pub(super) prefix: &'static str,
    pub(super) what: &'static str,
    pub(super) method: &'static str,
}

impl Rates {
    pub(super) fn with_first(self, rate: Rate) -> Self {
        Self { first: Some(rate), ..self }
    }

    pub(super) fn with_further(mut self, rate: Rate) -> Self {
        let is_free = |place: &&mut Option<Rate>| place.is_none_or(|(_, period)| period == rate.1);
        match self.further.iter_mut().find(is_free) {
            Some(place) => *place = Some(rate),
            None => self.has_too_many = true,
        }
        self
    }

    pub(super) fn further(&self) -> Vec<Rate> {
        self.further.into_iter().flatten().collect()
    }

    pub(super) fn write(&self, text: &mut Writer, names: &Names) -> Result<()> {
        let Names { prefix, what, method } = names;
        if self.has_too_many {
            return Err(Error::invalid(format!(
                "`also_{method}` can be given for at most {MOST_FURTHER} periods"
            )));
        } else if self.first.is_none() && !self.further().is_empty() {
            return Err(Error::invalid(format!(
                "`also_{method}` adds to a `{method}`, and there is none"
            )));
        }
        for (suffix, (count, period)) in
            suffixes().zip(self.first.into_iter().chain(self.further()))
        {
            text.number(&format!("{prefix}rate{suffix}"), what, Some(count))?;
            text.time(
                &format!("{prefix}period{suffix}"),
                &format!("{what}'s period"),
                Some(period),
            )?;
        }
        Ok(())
    }

    pub(super) fn read(text: &Reader<'_>, Names { prefix, .. }: &Names) -> Self {
        let mut rates = suffixes().map(|suffix| {
            let count = text.count(&format!("{prefix}rate{suffix}"));
            count.zip(text.time(&format!("{prefix}period{suffix}")))
        });
        let mut next = || rates.next().flatten();
        Self { first: next(), further: std::array::from_fn(|_| next()), has_too_many: false }
    }
}

fn suffixes() -> impl Iterator<Item = String> {
    std::iter::once(String::new()).chain((2..).map(|number: usize| number.to_string()))
}
