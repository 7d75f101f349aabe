use super::{Job, JobOptions, name};
use crate::error::{Error, Result};

pub(crate) const MAX_SHARDS: usize = 256;

/// What a [`Job`] impl declares, without the type.
#[derive(Debug)]
pub(crate) struct JobType {
    pub(crate) kind: &'static str,
    pub(crate) aliases: &'static [&'static str],
    pub(crate) options: JobOptions,
}

impl JobType {
    pub(crate) fn of<J: Job>() -> &'static Self {
        const { &Self { kind: J::KIND, aliases: J::ALIASES, options: J::OPTIONS } }
    }

    pub(crate) fn queue(&self) -> &'static str {
        self.options.queue.unwrap_or(self.kind)
    }

    /// The derive checks the same at compile time, but an impl can be written by hand.
    pub(crate) fn check(&self) -> Result<()> {
        name::check_kind(self.kind)?;
        name::check_queue(self.queue())?;
        self.aliases.iter().try_for_each(|alias| name::check_kind(alias))?;
        self.options.groups.iter().try_for_each(|group| name::check_group(group))?;
        if self.options.timeout.is_zero() {
            return Err(Error::invalid(format!("the timeout of {:?} is zero", self.kind)));
        }
        check_shards(self.options.shards.into())
    }
}

pub(crate) fn check_shards(shards: usize) -> Result<()> {
    match shards {
        1..=MAX_SHARDS => Ok(()),
        _ => Err(Error::invalid(format!("a queue has 1 to {MAX_SHARDS} shards, not {shards}"))),
    }
}
