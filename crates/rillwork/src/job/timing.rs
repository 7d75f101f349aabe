//! When a schedule ticks.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

use super::time::{self, MAX_DELAY};
use crate::error::{Error, Result};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const MAX_EXPRESSION_BYTES: usize = 512;
const FIELDS: [&str; 7] =
    ["second", "minute", "hour", "day of the month", "month", "day of the week", "year"];

#[derive(Debug, Clone)]
pub(crate) enum Timing {
    Every { millis: u64 },
    Cron { cron: Box<Cron>, zone: TimeZone, expression: String },
}

impl Timing {
    pub(crate) fn every(interval: Duration) -> Result<Self> {
        if !(SHORTEST_INTERVAL..=MAX_DELAY).contains(&interval) {
            return Err(Error::invalid(format!(
                "an interval must be 100 ms to 100 years, not {interval:?}"
            )));
        }
        Ok(Self::Every { millis: time::millis(interval) })
    }

    pub(crate) fn cron(expression: &str, zone: &str) -> Result<Self> {
        if expression.len() > MAX_EXPRESSION_BYTES {
            return Err(Error::invalid(format!(
                "a cron expression has at most {MAX_EXPRESSION_BYTES} bytes"
            )));
        }
        let expression = tidy(expression);
        let cron =
            parser(&expression).parse(&expression).map_err(|_| what_is_wrong_with(&expression))?;
        let found = TimeZone::get(&zone.split_whitespace().collect::<Vec<_>>().join("_")).ok();
        let zone = found.filter(|zone| zone.iana_name().is_some()).ok_or_else(|| {
            Error::invalid(format!("{zone:?} is not an IANA time zone, such as \"Europe/Berlin\""))
        })?;
        Ok(Self::Cron { cron: Box::new(cron), zone, expression })
    }

    pub(crate) fn to_text(&self) -> String {
        match self {
            Self::Every { millis } => format!("every {millis}"),
            Self::Cron { zone, expression, .. } => {
                format!("cron {} {expression}", zone.iana_name().unwrap_or("UTC"))
            }
        }
    }

    pub(crate) fn from_text(text: &str) -> Result<Self> {
        let unknown = || Error::invalid(format!("the timing {text:?} is of a later release"));
        match text.split_once(' ').ok_or_else(unknown)? {
            ("every", millis) => {
                Self::every(Duration::from_millis(millis.parse().map_err(|_| unknown())?))
            }
            ("cron", rest) => {
                let (zone, expression) = rest.split_once(' ').ok_or_else(unknown)?;
                Self::cron(expression, zone)
            }
            _ => Err(unknown()),
        }
    }

    /// The first tick after this time, from which an interval counts.
    pub(crate) fn next_after(&self, unix_millis: u64) -> Option<u64> {
        match self {
            Self::Every { millis } => unix_millis.checked_add(*millis),
            Self::Cron { cron, zone, .. } => {
                millis_of(&cron.find_next_occurrence(&second_of(unix_millis, zone)?, false).ok()?)
            }
        }
    }

    /// The last tick up to `now`, given an earlier one.
    pub(crate) fn latest(&self, tick: u64, now: u64) -> u64 {
        let latest = match self {
            Self::Every { millis } => Some(now - now.saturating_sub(tick) % millis),
            Self::Cron { cron, zone, .. } => second_of(now, zone)
                .and_then(|now| millis_of(&cron.find_previous_occurrence(&now, true).ok()?)),
        };
        latest.unwrap_or(tick).max(tick)
    }
}

/// A space inside a list or a range would shift the fields, and `0, 30 * * * *` would then be read as
/// having a field for the second.
fn tidy(expression: &str) -> String {
    let mut tidy = String::new();
    for word in expression.split_whitespace() {
        if !(tidy.is_empty()
            || tidy.ends_with([',', '-', '/'])
            || word.starts_with([',', '-'])
            || word == "/")
        {
            tidy.push(' ');
        }
        tidy.push_str(word);
    }
    tidy.to_lowercase()
}

fn parser(expression: &str) -> CronParser {
    // In a crontab a day need match only one of the two day fields, unless either starts with `*`, as `*/2` does.
    let fields: Vec<_> = expression.split(' ').collect();
    let mut day_fields =
        fields.iter().skip(if fields.len() == 5 { 2 } else { 3 }).step_by(2).take(2);
    let needs_both = day_fields.any(|field| field.starts_with('*'));
    let builder = CronParser::builder().dom_and_dow(needs_both).sloppy_ranges(true);
    // As in classic cron, `30 2,14 * * *` names times of day, each of which comes once a day.
    builder.fixed_time_rule(FixedTimeRule::NoWildcard).build()
}

/// The parser does not say which field it refuses, so each is tried alone.
fn what_is_wrong_with(expression: &str) -> Error {
    let fields: Vec<_> = expression.split(' ').collect();
    let names = FIELDS.iter().skip(usize::from(fields.len() == 5));
    let refusal = |(position, name): (usize, &&str)| {
        let mut alone = vec!["*"; fields.len()];
        let field = *fields.get(position)?;
        *alone.get_mut(position)? = field;
        let error = parser(expression).parse(&alone.join(" ")).err()?;
        Some(format!("its {name} field, {field:?}, is wrong ({error})"))
    };
    let has_fields = (5..=FIELDS.len()).contains(&fields.len());
    let why = names.enumerate().find_map(refusal).filter(|_| has_fields).unwrap_or_else(|| {
        "it needs five fields (minute, hour, day of the month, month, day of the week), or six with \
         the second first, or a name such as `@daily`"
            .to_owned()
    });
    Error::invalid(format!("{expression:?} is not a cron expression: {why}"))
}

fn second_of(unix_millis: u64, zone: &TimeZone) -> Option<ZonedDateTime> {
    let second = Timestamp::from_second((unix_millis / 1000).try_into().ok()?).ok()?;
    Some(second.to_zoned_datetime(zone.clone()))
}

fn millis_of(time: &ZonedDateTime) -> Option<u64> {
    time.timestamp().as_millisecond().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: u64 = 60_000;
    const DAY: u64 = 24 * 60 * MINUTE;

    #[test]
    fn the_latest_of_missed_ticks_is_a_tick_also_when_clocks_change() {
        // When Berlin's clocks changed in 2026.
        for change in [1_774_746_000_000, 1_792_890_000_000] {
            for expression in ["30 2 * * *", "0,45 1-3 * * *", "*/20 * * * *", "10 */2 * * *"] {
                let timing = Timing::cron(expression, "Europe/Berlin").unwrap();
                let first = timing.next_after(change - 3 * DAY).unwrap();
                let mut tick = first;
                for now in (0..48).map(|step| change - 120 * MINUTE + step * 5 * MINUTE) {
                    while let Some(next) = timing.next_after(tick).filter(|&next| next <= now) {
                        tick = next;
                    }
                    assert_eq!(timing.latest(first, now), tick, "{expression} at {now}");
                }
            }
        }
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
        fn a_stored_timing_is_refused_or_round_trips(
            valid in prop::sample::select(vec!["every 60000", "cron UTC 0,30 */2 1-5 jan mon#2"]),
            seed: u64,
        ) {
            match Timing::from_text(&mutate_text(valid, seed)).map(|timing| timing.to_text()) {
                Ok(text) => assert_eq!(Timing::from_text(&text).unwrap().to_text(), text),
                Err(error) => assert_ne!(error.to_string(), ""),
            }
        }
    }
}
