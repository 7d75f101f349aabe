//! Values as people type them.

use std::{str::FromStr, time::Duration};

pub(crate) use rillwork_web::parse::{duration, time};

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

pub(crate) fn header(text: &str) -> Parsed<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_rate_is_above_zero_or_refused(
            valid in prop::sample::select(vec!["1_000/s", "20 per min", "5/1h 30m"]),
            seed: u64,
        ) {
            assert!(rate(valid).is_ok());
            match rate(&mutate_text(valid, seed)) {
                Ok((jobs, _)) => assert_eq!(positive::<u32>(&jobs.to_string()), Ok(jobs)),
                Err(why) => assert!(why.starts_with("write a rate"), "{why}"),
            }
        }
    }
}
