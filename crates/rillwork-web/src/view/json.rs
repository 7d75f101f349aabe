//! JSON text, laid out without parsing it, since that would round large numbers and sort fields.

use maud::{Markup, html};
use rillwork::StoredJob;

use super::text::{clipped, counted, number};

const PREVIEW_CHARS: usize = 120;
/// A list does not convert larger payloads only to show their start.
const LARGEST_PREVIEWED: usize = 16 << 10;
const MOST_CHARS: usize = 65_536;
const DEEPEST_INDENT: usize = 16;

pub(crate) fn payload_preview(job: &StoredJob) -> Markup {
    // A payload that cannot be read counts as empty, so its short error note is previewed.
    let size = job.payload_size().unwrap_or_default();
    html! {
        @if size > LARGEST_PREVIEWED {
            span.faint { (counted(size as u64, "byte")) }
        } @else {
            code.preview { (clipped(&job.payload_json(), PREVIEW_CHARS)) }
        }
    }
}

pub(crate) fn pretty_json(json: &str) -> Markup {
    let shown = clipped(json, MOST_CHARS);
    html! {
        pre.json {
            @for (class, text) in pieces(&shown) {
                @if let Some(class) = class { span class=(class) { (text) } } @else { (text) }
            }
        }
        @if shown != json {
            p.note {
                "These are its first " (number(MOST_CHARS as u64)) " characters. "
                code { "rillwork job" } " prints all of it."
            }
        }
    }
}

/// The indented text in pieces, each with its class.
fn pieces(json: &str) -> Vec<(Option<&'static str>, String)> {
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)));
    let (mut pieces, mut depth, mut rest) = (Vec::new(), 0_usize, json.trim_start());
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_start();
        pieces.push(match token {
            "{" | "[" if rest.starts_with(['}', ']']) => {
                let pair = format!("{token}{}", &rest[..1]);
                rest = rest[1..].trim_start();
                (None, pair)
            }
            "{" | "[" => {
                depth += 1;
                (None, format!("{token}{}", line(depth)))
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                (None, format!("{}{token}", line(depth)))
            }
            "," => (None, format!(",{}", line(depth))),
            ":" => (None, ": ".to_owned()),
            _ if rest.starts_with(':') => (Some("name"), token.to_owned()),
            _ if token.starts_with('"') => (Some("string"), token.to_owned()),
            _ => (Some("scalar"), token.to_owned()),
        });
    }
    pieces
}

fn token_length(text: &str) -> usize {
    let Some(inside) = text.strip_prefix('"') else {
        let end = text.find(|c: char| "{}[],:".contains(c) || c.is_ascii_whitespace());
        return end.unwrap_or(text.len()).max(1);
    };
    let mut is_escaped = false;
    let end = inside.find(|c| {
        let is_end = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::pieces;

    fn laid_out(json: &str) -> String {
        pieces(json).into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn only_the_space_between_tokens_changes_wherever_the_text_is_cut() {
        let json = r#"{"z":[ ],"é \"{,":["\\", 123456789012345678901234567890]}"#;
        let lines = [
            "{",
            r#"  "z": [],"#,
            r#"  "é \"{,": ["#,
            r#"    "\\","#,
            "    123456789012345678901234567890",
            "  ]",
            "}",
        ];
        assert_eq!(laid_out(json), lines.join("\n"));

        let bare = |text: &str| text.split_whitespace().collect::<String>();
        for (end, _) in json.char_indices() {
            assert_eq!(bare(&laid_out(&json[..end])), bare(&json[..end]));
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
        fn only_space_changes_in_any_text(seed: u64) {
            let json = mutate_text(r#"{"z":[ ],"é \"{,":["\\", 12, {"a":null}]}"#, seed);
            let laid_out: String = pieces(&json).into_iter().map(|(_, text)| text).collect();
            let bare = |text: &str| text.split_whitespace().collect::<String>();
            assert_eq!(bare(&laid_out), bare(&json));
            assert!(laid_out.len() <= json.len() * (2 * DEEPEST_INDENT + 2));
        }
    }
}
