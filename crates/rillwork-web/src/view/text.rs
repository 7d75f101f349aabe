//! Numbers and times, for people.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use maud::{Markup, html};

use crate::visit::Visit;

const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];

/// `1,234,567`.
pub(crate) fn number(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// A number in a table, where a zero should not catch the eye.
pub(crate) fn quantity(count: u64) -> Markup {
    html! { span.faint[count == 0] { (number(count)) } }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

#[expect(clippy::cast_precision_loss, reason = "it is only drawn or rounded")]
pub(super) fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * ratio(part, whole) {
        _ if part == 0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

/// The largest two units, as in `1h 30m`.
pub(crate) fn length(duration: Duration) -> String {
    let secs = duration.as_secs();
    let Some(first) = UNITS.iter().position(|(_, size)| secs >= *size) else {
        return format!("{}ms", duration.as_millis());
    };
    let (unit, size) = UNITS[first];
    match UNITS.get(first + 1).map(|(unit, smaller)| (secs % size / smaller, unit)) {
        Some((rest @ 1.., smaller)) => format!("{}{unit} {rest}{smaller}", secs / size),
        _ => format!("{}{unit}", secs / size),
    }
}

/// Every unit, as in `1h 30s`, for a time that somebody has set.
pub(crate) fn exact_length(duration: Duration) -> String {
    let (mut parts, mut secs) = (Vec::new(), duration.as_secs());
    for (unit, size) in UNITS {
        parts.extend((secs >= size).then(|| format!("{}{unit}", secs / size)));
        secs %= size;
    }
    if duration.subsec_millis() > 0 || parts.is_empty() {
        parts.push(format!("{}ms", duration.subsec_millis()));
    }
    parts.join(" ")
}

/// Such as `100 per 1s, 2,000 per 1m`, unless there is no first rate.
pub(crate) fn rates(first: Option<(u32, Duration)>, further: &[(u32, Duration)]) -> Option<String> {
    let in_words = |&(count, period): &(u32, Duration)| {
        format!("{} per {}", number(count.into()), exact_length(period))
    };
    Some([first?].iter().chain(further).map(in_words).collect::<Vec<_>>().join(", "))
}

pub(super) fn timestamp(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or(Timestamp::MAX)
}

pub(crate) fn moment(time: SystemTime) -> String {
    timestamp(time).strftime("%F %T UTC").to_string()
}

/// `5m ago` or `in 5m`, with the exact time as its tooltip.
pub(crate) fn relative(visit: &Visit, time: SystemTime) -> Markup {
    let text = match visit.now().duration_since(time) {
        Ok(past) if past.as_secs() > 0 => format!("{} ago", length(past)),
        Err(ahead) if ahead.duration().as_secs() > 0 => format!("in {}", length(ahead.duration())),
        _ => "now".to_owned(),
    };
    html! { time datetime=(format!("{:.3}", timestamp(time))) title=(moment(time)) { (text) } }
}

/// The start of a text, with an ellipsis if there is more.
pub(super) fn clipped(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lengths_read_well() {
        assert_eq!([0, 999, 1_002_030].map(number), ["0", "999", "1,002,030"]);
        assert_eq!(
            [250, 1500, 60_000, 3_605_000, 93_600_000].map(Duration::from_millis).map(length),
            ["250ms", "1s", "1m", "1h", "1d 2h"]
        );
        assert_eq!(
            [0, 250, 1500, 60_000, 3_630_000].map(Duration::from_millis).map(exact_length),
            ["0ms", "250ms", "1s 500ms", "1m", "1h 30s"]
        );
        assert_eq!([percent(0, 0), percent(1, 9999), percent(1, 3)], ["0%", "<0.1%", "33.3%"]);
    }
}
