//! Durations and times as the [API](crate::Api) and the `rillwork` command take them. An error says what to write.

use std::time::{Duration, SystemTime};

use jiff::{Span, SpanRelativeTo, Timestamp};

/// Reads `30s`, `1h 30m` or `PT90M`. A day has 24 hours.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.parse::<Span>().ok();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    signed.and_then(|signed| signed.try_into().ok()).ok_or_else(|| {
        "write a duration such as 30s or `1h 30m`, in the units ms, s, m, h, d and w".into()
    })
}

/// Reads a time with its offset, such as `2030-01-31T09:00Z`; or `now`, `in 2h` or `2h ago`.
pub fn time(text: &str) -> Result<SystemTime, String> {
    let (text, now) = (text.trim().to_lowercase(), SystemTime::now());
    let time = if text == "now" {
        Some(now)
    } else if let Some(before) = text.strip_suffix(" ago") {
        now.checked_sub(duration(before)?)
    } else if let Some(after) = text.strip_prefix("in ") {
        now.checked_add(duration(after)?)
    } else {
        text.parse::<Timestamp>().and_then(SystemTime::try_from).ok()
    };
    time.ok_or_else(|| {
        "write a time with its offset, such as 2030-01-31T09:00Z or `2030-01-31 09:00+01:00`; or \
         `now`, `in 2h` or `2h ago`"
            .into()
    })
}

#[cfg(test)]
mod fuzz {
    use proptest::{prelude::*, sample::select};
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_duration_is_refused_or_round_trips(valid in select(vec!["1w 2d 3h 4m", "1.5s", "PT90M"]), seed: u64) {
            match duration(&mutate_text(valid, seed)) {
                // The sum of several units can be more than one unit takes.
                Ok(read) if read.as_secs() > u64::from(u32::MAX) => {}
                Ok(read) => assert_eq!(duration(&format!("{}s {}ns", read.as_secs(), read.subsec_nanos())), Ok(read)),
                Err(why) => assert!(why.starts_with("write "), "{why}"),
            }
        }

        #[test]
        fn a_time_is_refused_or_round_trips(
            valid in select(vec!["2030-01-31 09:00:07.5+01:00", "9999-12-30T00:00Z", "in 2h", "3w ago"]),
            seed: u64,
        ) {
            match time(&mutate_text(valid, seed)) {
                Ok(read) => {
                    if let Ok(stamp) = Timestamp::try_from(read) {
                        assert_eq!(time(&stamp.to_string()), Ok(read));
                    }
                }
                Err(why) => assert!(why.starts_with("write "), "{why}"),
            }
        }
    }
}
