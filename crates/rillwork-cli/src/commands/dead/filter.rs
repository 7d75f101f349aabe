use std::{future, time::SystemTime};

use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use rillwork::{DeadLetter, DeadLetters};

use crate::{
    pages::{self, Items},
    parse,
};

const REASONS: [&str; 9] = [
    "exhausted",
    "permanent",
    "undecodable",
    "malformed",
    "unhandled",
    "crashed",
    "expired",
    "damaged",
    "other",
];

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Filter {
    /// Only jobs of this kind
    #[arg(long, value_parser = parse::name)]
    kind: Option<String>,
    /// Only those that died for this reason
    #[arg(long, ignore_case = true, value_parser = REASONS)]
    reason: Option<String>,
    /// Only those whose error contains this text, in any case. `jobs --containing` searches its causes too
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| parse::name(&text.to_lowercase()))]
    error: Option<String>,
    /// Only those that died at this time or later
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    since: Option<SystemTime>,
    /// Only those that died at this time or earlier
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    pub(super) until: Option<SystemTime>,
}

impl Filter {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self { kind: None, reason: None, error: None, since: None, until: None })
    }

    pub(super) fn accepts(&self, letter: &DeadLetter) -> bool {
        let Self { kind, reason, error, since, until } = self;
        kind.as_deref().is_none_or(|kind| letter.kind() == Some(kind))
            && reason
                .as_ref()
                .is_none_or(|word| word.eq_ignore_ascii_case(letter.reason().as_str()))
            && error.as_ref().is_none_or(|text| letter.error().to_lowercase().contains(text))
            && since.is_none_or(|time| letter.died_at() >= time)
            && until.is_none_or(|time| letter.died_at() <= time)
    }

    /// `bar` counts every letter that is read.
    pub(super) fn letters(self, dead: DeadLetters, bar: ProgressBar) -> Items<DeadLetter> {
        let wanted = move |letter: &DeadLetter| {
            bar.inc(1);
            future::ready(self.accepts(letter))
        };
        pages::letters(dead).try_filter(wanted).boxed_local()
    }
}
