//! Values with one form for people and another for scripts.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

const UNITS: [(&str, u128); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// RFC 3339 in UTC, which in JSON has milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub(crate) SystemTime);

impl Time {
    fn timestamp(self) -> Timestamp {
        self.0.try_into().unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.timestamp()))
    }
}

/// A duration: `1h 30m` for people, and a number of milliseconds in JSON.
#[derive(Clone, Copy)]
pub(crate) struct Millis(pub(crate) Duration);

impl Millis {
    /// Only the largest two units, and from a second on no milliseconds.
    pub(crate) fn roughly(self) -> String {
        let whole_seconds = Duration::from_secs(self.0.as_secs());
        let shown = Self(if whole_seconds.is_zero() { self.0 } else { whole_seconds }).to_string();
        shown.split(' ').take(2).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut rest, mut parts) = (self.0.as_millis(), Vec::new());
        for (unit, size) in UNITS {
            if rest >= size {
                parts.push(format!("{}{unit}", rest / size));
            }
            rest %= size;
        }
        f.write_str(&if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") })
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u128(self.0.as_millis())
    }
}

/// JSON text on one line. It is never parsed into values, which would round large numbers.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct Json(Box<RawValue>);

impl Json {
    /// Takes valid JSON.
    pub(crate) fn compact(json: &str) -> Option<Self> {
        let (mut in_string, mut is_escaped) = (false, false);
        let needed = json.chars().filter(|&character| {
            in_string ^= character == '"' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            in_string || !character.is_ascii_whitespace()
        });
        RawValue::from_string(needed.collect()).ok().map(Self)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.get())
    }
}
