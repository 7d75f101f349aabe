//! Reads and checks the whole input, holding one job at a time.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    exported::{self, Exported},
    spool::Spool,
};
use crate::{
    failure::{Exit, Failure, Result},
    output::{clip, progress},
};

/// Room for white space around a payload of the largest size.
const SLACK_BYTES: usize = 1024;
pub(super) const MAX_KEY_BYTES: usize = 512;
const SPLIT_ARRAY: &str = "for a job of each item, pipe it through `jq -c '.[]'`";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checked {
    pub(super) line: u64,
    pub(super) json: String,
    pub(super) tenant: Option<String>,
    pub(super) key: Option<String>,
    pub(super) unique: Option<String>,
    pub(super) tags: Vec<String>,
    pub(super) exported: Option<Exported>,
}

pub(super) struct Rules<'a> {
    pub(super) max_payload: usize,
    pub(super) tenant_field: Option<&'a str>,
    pub(super) key_field: Option<&'a str>,
    pub(super) unique_field: Option<&'a str>,
    pub(super) tag_fields: &'a [String],
    pub(super) allows_array: bool,
    pub(super) is_exported: bool,
}

/// Why some text cannot be a job, and at which of its lines.
struct Flaw {
    lines_in: usize,
    why: String,
}

impl From<String> for Flaw {
    fn from(why: String) -> Self {
        Self { lines_in: 0, why }
    }
}

impl Rules<'_> {
    pub(super) fn argument(&self, json: &str) -> Result<Checked> {
        self.check(1, json.as_bytes()).map_err(|Flaw { why, .. }| {
            let is_file = std::path::Path::new(json).is_file();
            let hint = if is_file { "; to read a file, use --file" } else { "" };
            Exit::Usage.because(format!("the payload {why}{hint}"))
        })
    }

    /// Takes JSON Lines, or one value that is spread over several lines.
    pub(super) fn read(&self, source: impl Read) -> Result<Spool> {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let (mut input, mut spool) = (BufReader::new(decoded), Spool::new()?);
        let most = (self.longest_line() + SLACK_BYTES) as u64;
        let (bar, mut text, mut array_at) = (progress("Checking", None), Vec::new(), None);
        for line in 1.. {
            text.clear();
            match input.by_ref().take(most).read_until(b'\n', &mut text).map_err(unreadable)? {
                0 => break,
                _ if text.trim_ascii().is_empty() && (text.len() as u64) < most => continue,
                _ if spool.len() == 0 && is_unfinished(&text) => {
                    input.by_ref().take(most).read_to_end(&mut text).map_err(unreadable)?;
                }
                _ => {}
            }
            let is_array = text.trim_ascii().starts_with(b"[");
            let was_cut = text.len() as u64 >= most;
            let job = if was_cut { Err(self.too_large(&text)) } else { self.check(line, &text) };
            spool.push(&job.map_err(|flaw| refusal(line, &flaw))?)?;
            array_at = (is_array && spool.len() == 1).then_some(line);
            bar.inc(1);
        }
        match array_at {
            Some(line) if !self.allows_array => {
                let why = format!(
                    "starts one JSON array, not JSON Lines; {SPLIT_ARRAY}, or for one job with the \
                     array as its payload add --allow-array"
                );
                Err(refusal(line, &why.into()))
            }
            _ => Ok(spool),
        }
    }

    /// Must refuse all that the library would, or a bad line would stop the enqueue with earlier lines already stored.
    fn check(&self, line: u64, text: &[u8]) -> Result<Checked, Flaw> {
        if text.trim_ascii().len() > self.longest_line() {
            return Err(self.too_large(text));
        }
        let json = str::from_utf8(text).map_err(|error| Flaw {
            lines_in: text[..error.valid_up_to()].split(|&byte| byte == b'\n').count() - 1,
            why: "is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte-order mark".into(),
        })?;
        if self.is_exported {
            return Ok(exported::check(line, json, self.max_payload)?);
        }
        serde_json::from_str::<Value>(json.trim_ascii_end())
            .map_err(|error| not_json(line, json, &error))?;
        let tags = self.tag_fields.iter().map(|field| key(json, field));
        let tags = tags.collect::<Result<Vec<_>, _>>()?;
        if tags.iter().any(|tag| tag.trim().is_empty()) {
            return Err("has only white space for a tag".to_owned().into());
        }
        let key_in = |field: Option<&str>| field.map(|field| key(json, field)).transpose();
        let (key, unique) = (key_in(self.key_field)?, key_in(self.unique_field)?);
        let tenant = key_in(self.tenant_field)?;
        if let Some(name) = tenant.as_ref().filter(|name| name.trim() != *name) {
            return Err(format!("has white space around its tenant {name:?}").into());
        }
        Ok(Checked {
            line,
            json: json.trim_ascii().to_owned(),
            tenant,
            key,
            unique,
            tags,
            exported: None,
        })
    }

    fn longest_line(&self) -> usize {
        if self.is_exported { exported::longest_line(self.max_payload) } else { self.max_payload }
    }

    fn too_large(&self, text: &[u8]) -> Flaw {
        let hint = match text.trim_ascii() {
            [b'[', ..] => format!("; if it is an array of jobs, then {SPLIT_ARRAY}"),
            value if value.contains(&b'\n') => "; or its value is not closed on that line".into(),
            _ => String::new(),
        };
        format!("is larger than the {} bytes of --max-payload{hint}", self.max_payload).into()
    }
}

fn is_unfinished(text: &[u8]) -> bool {
    serde_json::from_slice::<Value>(text).is_err_and(|error| error.is_eof())
}

fn not_json(line: u64, json: &str, error: &serde_json::Error) -> Flaw {
    let (lines_in, message) = (error.line().saturating_sub(1), error.to_string());
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    let first = clip(json.lines().next().unwrap_or_default().trim());
    let why = if error.is_eof() && lines_in == 0 {
        format!("ends in the middle of a JSON value: {first}")
    } else if lines_in == 0 && json.trim().contains('\r') {
        format!("is not JSON: {what}; it has a lone CR, and lines must end in LF or CRLF")
    } else if lines_in == 0 {
        format!("is not JSON: {what} at column {}: {first}", error.column())
    } else {
        format!(
            "starts a value that is not JSON: {what} on line {}; give one value, or one job on each \
             line as `jq -c .` writes them",
            line + lines_in as u64
        )
    };
    why.into()
}

fn key(json: &str, field: &str) -> Result<String, String> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let value = fields.get(field).ok_or_else(|| format!("has no field {field:?}"))?.get();
    let key = match serde_json::from_str(value) {
        Ok(Value::String(text)) => text,
        // The original text, since parsing would round a large number.
        Ok(Value::Number(_)) => value.to_owned(),
        _ => String::new(),
    };
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(key),
        _ => Err(format!("needs a number or 1 to {MAX_KEY_BYTES} bytes of text in {field:?}")),
    }
}

fn refusal(line: u64, flaw: &Flaw) -> Failure {
    let line = line + flaw.lines_in as u64;
    Exit::Usage.because(format!("nothing was enqueued: line {line} {}", flaw.why))
}

#[expect(clippy::needless_pass_by_value, reason = "made for `map_err`")]
fn unreadable(error: io::Error) -> Failure {
    Exit::Usage.because(format!("nothing was enqueued: cannot read the input: {error}"))
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn an_input_is_whole_jobs_or_refused(is_utf16: bool, seed: u64) {
            let text = "\u{feff}{\"t\":\"é\",\"k\":1}\r\n\n{\"t\":\"b\",\"k\":2,\"x\":[3]}\n";
            let valid: Vec<u8> =
                if is_utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into() };
            let rules = Rules {
                max_payload: 500,
                tenant_field: Some("t"),
                key_field: Some("k"),
                unique_field: None,
                tag_fields: &[],
                allows_array: false,
                is_exported: false,
            };
            match rules.read(mutate(&valid, seed).as_slice()) {
                Ok(spool) => {
                    for job in spool.into_chunks().unwrap().next().unwrap().unwrap_or_default() {
                        let again = rules.argument(&job.json).unwrap();
                        assert_eq!((again.json, again.tenant, again.key), (job.json, job.tenant, job.key));
                    }
                }
                Err(Failure { message, .. }) => assert!(message.starts_with("nothing was enqueued"), "{message}"),
            }
        }
    }
}
