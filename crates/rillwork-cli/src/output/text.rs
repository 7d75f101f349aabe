//! Escapes text from jobs, so that it cannot send control sequences to the terminal.

use std::fmt::{Display, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthChar;

use crate::failure::{Exit, Result};

const CLIPPED_COLUMNS: usize = 60;

/// Control characters; marks, overrides and isolates of direction; line separators; and a stray BOM.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}'
        )
}

/// The escapes are JSON's, so JSON text with no line breaks keeps its meaning.
pub(crate) fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => safe.extend(character.escape_default()),
            // Writing to a string cannot fail.
            _ if is_unsafe(character) => drop(write!(safe, "\\u{:04x}", u32::from(character))),
            _ => safe.push(character),
        }
    }
    safe
}

pub(super) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map(|text| escape(&text))
        .map_err(|error| Exit::Other.because(format!("cannot write JSON: {error}")))
}

/// The start of a text, escaped.
pub(crate) fn clip(text: &str) -> String {
    let (mut start, mut columns) = (String::new(), 0);
    for character in text.chars() {
        let shown = escape(character.encode_utf8(&mut [0; 4]));
        columns += shown.chars().map(|part| part.width().unwrap_or(0).max(1)).sum::<usize>();
        if columns > CLIPPED_COLUMNS {
            return start + "…";
        }
        start += &shown;
    }
    start
}

pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
