//! The rates in a form of limits: pairs of fields, for a count and for its period in seconds.

use std::time::Duration;

use crate::{
    problem::{Problem, Result},
    visit::Visit,
};

pub(crate) type Rate = (u32, Duration);

/// A first rate, and further ones beside it.
#[derive(Clone, Copy)]
pub(crate) struct RateFields {
    prefix: &'static str,
    most: usize,
}

impl RateFields {
    pub(crate) const OWN: Self = Self { prefix: "", most: 4 };
    pub(crate) const PER_KEY: Self = Self { prefix: "key_", most: 1 };
    pub(crate) const PER_TENANT: Self = Self { prefix: "tenant_", most: 4 };

    pub(crate) fn names(self) -> impl Iterator<Item = (String, String)> {
        (1..=self.most).map(move |place| {
            let suffix = if place == 1 { String::new() } else { place.to_string() };
            (format!("{}rate{suffix}", self.prefix), format!("{}seconds{suffix}", self.prefix))
        })
    }

    /// Adds the rates that are filled in to `limits`.
    pub(crate) fn apply<L>(
        self,
        visit: &Visit,
        mut limits: L,
        [first, further]: [fn(L, u32, Duration) -> L; 2],
    ) -> Result<L> {
        let mut add = first;
        for (count, seconds) in self.names() {
            let Some(count) = visit.parse(&count)? else { continue };
            let period = visit.seconds(&seconds)?;
            let period =
                period.ok_or_else(|| Problem::bad_request("a rate needs a number of seconds"))?;
            (limits, add) = (add(limits, count, period), further);
        }
        Ok(limits)
    }
}
