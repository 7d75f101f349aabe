//! An error's text without what differs from job to job, so that errors with one cause are equal.
//!
//! A word is a run of ASCII letters and digits. So a language such as Chinese, with no spaces around a number, needs no
//! rule of its own.

/// Shorter numbers, such as HTTP statuses, tell errors apart.
const SHORTEST_NUMBER: usize = 4;
const SHORTEST_RANDOM: usize = 8;
const UNITS: [&str; 16] =
    ["ns", "us", "µs", "ms", "s", "m", "h", "d", "b", "kb", "mb", "gb", "kib", "mib", "gib", "%"];

/// Puts `#` for each long number, measurement, id, time and address.
pub(super) fn without_ids(error: &str) -> String {
    let (mut pattern, mut rest) = (String::with_capacity(error.len()), error);
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
        let (gap, text) = rest.split_at(start);
        pattern.push_str(gap);
        let is_after_prefix = gap == "_" && pattern.len() > 1;
        let length = if let Some(length) = varying_length(text, is_after_prefix) {
            pattern.push('#');
            length
        } else {
            let word = run(text, is_alphanumeric, "");
            push_without_numbers(&mut pattern, word);
            word.len()
        };
        rest = &text[length..];
    }
    pattern + rest
}

/// The length of the id, number or address with which this text starts, if it starts with one.
fn varying_length(text: &str, is_after_prefix: bool) -> Option<usize> {
    let ends_a_word = |part: &&str| !text[part.len()..].starts_with(is_alphanumeric);
    let word = run(text, is_alphanumeric, "");
    let random = Some(word).filter(|word| is_random(word) || (is_after_prefix && is_suffix(word)));
    let hex = Some(run(text, |c| c.is_ascii_hexdigit(), "-")).filter(ends_a_word);
    let hex = hex.filter(|id| id.len() >= SHORTEST_NUMBER && digits_in(id) > 0);
    let pointer = word.strip_prefix("0x").filter(|id| id.len() >= SHORTEST_NUMBER).map(|_| word);
    [mail_address(text), number(text), random, hex, pointer]
        .into_iter()
        .flatten()
        .map(str::len)
        .max()
}

/// Digits, also in groups as in a time or an IP address, if they are many or have a unit.
fn number(text: &str) -> Option<&str> {
    let digits = run(text, |c| c.is_ascii_digit(), ".,:-T");
    let after = &text[digits.len()..];
    let unit = run(
        after.strip_prefix(' ').unwrap_or(after),
        |c| is_alphanumeric(c) || "µ%".contains(c),
        "",
    );
    let has_unit = !digits.is_empty() && UNITS.iter().any(|known| known.eq_ignore_ascii_case(unit));
    (has_unit || digits_in(digits) >= SHORTEST_NUMBER).then_some(digits)
}

fn mail_address(text: &str) -> Option<&str> {
    /// So that a long text is not searched anew from each of its words.
    const LONGEST_NAME: usize = 64;
    let name = run(text.get(..LONGEST_NAME).unwrap_or(text), is_alphanumeric, "._-+");
    let domain = run(text[name.len()..].strip_prefix('@')?, is_alphanumeric, ".-");
    domain.contains('.').then(|| &text[..name.len() + 1 + domain.len()])
}

/// Whether a word after an underscore is an id, as in `cus_NJJon8HPNWJjeW`. No name in snake case mixes capitals and
/// small letters.
fn is_suffix(word: &str) -> bool {
    let has = |test: fn(&u8) -> bool| word.as_bytes().iter().skip(1).any(test);
    word.len() >= SHORTEST_RANDOM && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase)
}

/// Whether a word looks random: unlike `Base64DecodeError` and `ECONNRESET`, it keeps changing between digits, capitals
/// and small letters.
fn is_random(word: &str) -> bool {
    let pairs = || word.bytes().zip(word.bytes().skip(1));
    let digit_edges = pairs().filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit()).count();
    let humps = pairs().filter(|(a, b)| a.is_ascii_lowercase() && b.is_ascii_uppercase()).count();
    let syllables = word.split(|c: char| !c.is_ascii_lowercase()).map(str::len);
    let is_wordy = 5 * syllables.filter(|&length| length >= 3).sum::<usize>() >= 2 * word.len();
    word.len() >= SHORTEST_RANDOM && (digit_edges >= 4 || (!is_wordy && digit_edges + humps >= 3))
}

fn push_without_numbers(pattern: &mut String, mut word: &str) {
    while let Some(start) = word.find(|c: char| c.is_ascii_digit()) {
        let digits = run(&word[start..], |c| c.is_ascii_digit(), "");
        pattern.push_str(&word[..start]);
        pattern.push_str(if digits.len() >= SHORTEST_NUMBER { "#" } else { digits });
        word = &word[start + digits.len()..];
    }
    pattern.push_str(word);
}

/// The longest prefix of characters that pass `belongs`, with single `joiners` allowed between them.
fn run<'a>(text: &'a str, belongs: fn(char) -> bool, joiners: &str) -> &'a str {
    let mut end = 0;
    for (at, c) in text.char_indices() {
        if belongs(c) {
            end = at + c.len_utf8();
        } else if at == 0 || at > end || !joiners.contains(c) {
            break;
        }
    }
    &text[..end]
}

fn is_alphanumeric(c: char) -> bool {
    c.is_ascii_alphanumeric()
}

fn digits_in(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::without_ids;

    #[test]
    fn what_differs_from_job_to_job_is_masked() {
        for (error, pattern) in [
            ("order 10482: HTTP 503", "order #: HTTP 503"),
            ("no user 0198c0de-7b1f-7c3a-9d2e-0a1b2c3d4e5f", "no user #"),
            ("cus_9f3a11 is dead, façade «2048»", "cus_# is dead, façade «#»"),
            ("ORD-10482, INV20931 and 订单55002失败", "ORD-#, INV# and 订单#失败"),
            ("cus_NJJon8HPNWJjeW cus_QwertyuiopAsdf", "cus_# cus_#"),
            ("01ARZ3NDEKTSV4RRFFQ69G5FAV ckx3f9a0bqzrmn V1StGXR8Z5jdHi6B", "# # #"),
            ("after 10400ms, 987ms, 1.5s, 12 µs or 3 MiB", "after #ms, #ms, #s, # µs or # MiB"),
            ("10.0.3.17:5432 at 2030-01-31T09:00:07.5Z.", "# at #Z."),
            ("<ada.l+shop@example.co.uk> at 0x7ffe12ab", "<#> at #"),
        ] {
            assert_eq!(without_ids(error), pattern);
        }
    }

    #[test]
    fn statuses_and_names_are_not() {
        for error in [
            "",
            "bad utf8 in sha256",
            "HTTP/1.1 404, SMTP 451 (os error 111)",
            "Base64DecodeError Utf8Error X509Certificate XMLHttpRequest JSONRPCError ECONNRESET",
            "card_declined MAX_CONNECTIONS user@localhost a decade faded",
        ] {
            assert_eq!(without_ids(error), error);
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn only_ascii_is_masked_and_nothing_grows(seed: u64) {
            let valid = "cus_NJJon8HPNWJjeW <ada.l@example.co> 订单55002 after 12 µs at 10.0.3.17:5432, 0x7ffe12ab";
            let error = mutate_text(valid, seed);
            let pattern = without_ids(&error);
            let wide = |text: &str| text.chars().filter(|c| !c.is_ascii()).collect::<String>();
            assert!(pattern.len() <= error.len());
            assert_eq!(wide(&pattern), wide(&error));
        }
    }
}
