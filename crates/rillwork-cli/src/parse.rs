//! Values as people type them.

use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::{Span, SpanRelativeTo, Timestamp};

type Parsed<T> = Result<T, String>;

/// A setting's new value, which is `None` to remove it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OrNone<T>(pub(crate) Option<T>);

pub(crate) fn or_none<T>(
    parse: fn(&str) -> Parsed<T>,
) -> impl Fn(&str) -> Parsed<OrNone<T>> + Clone {
    move |text| {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(OrNone(None));
        }
        parse(text).map(|value| OrNone(Some(value))).map_err(|why| format!("{why}, or `none`"))
    }
}

pub(crate) fn name(text: &str) -> Parsed<String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        name => Ok(name.to_owned()),
    }
}

pub(crate) fn count<T: FromStr>(text: &str) -> Parsed<T> {
    let digits = text.trim().replace('_', "");
    let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let why = if is_whole { "write a smaller number" } else { "write a whole number such as 1000" };
    digits.parse().map_err(|_| why.into())
}

pub(crate) fn positive<T: FromStr + Default + PartialEq>(text: &str) -> Parsed<T> {
    let number = count(text)?;
    if number == T::default() { Err("write a number above zero".into()) } else { Ok(number) }
}

pub(crate) fn duration(text: &str) -> Parsed<Duration> {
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

pub(crate) fn interval(text: &str) -> Parsed<Duration> {
    let least = Duration::from_millis(100);
    Some(duration(text)?).filter(|&time| time >= least).ok_or_else(|| "the least is 100ms".into())
}

pub(crate) fn rate(text: &str) -> Parsed<(u32, Duration)> {
    let text = text.to_lowercase();
    let parse = || {
        let (jobs, period) = text.split_once('/').or_else(|| text.split_once("per"))?;
        let has_number = period.trim().starts_with(|first: char| first.is_ascii_digit());
        let period = if has_number { period.to_owned() } else { format!("1{}", period.trim()) };
        positive(jobs).ok().zip(duration(&period).ok())
    };
    parse().ok_or_else(|| "write a rate such as 100/s, 20/min or 5/10s".into())
}

pub(crate) fn time(text: &str) -> Parsed<SystemTime> {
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

pub(crate) fn header(text: &str) -> Parsed<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
