//! Reads a line of `dead export` back into a job.

use std::collections::{BTreeMap, BTreeSet};

use rillwork::{NewJob, Priority};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::input::{Checked, MAX_KEY_BYTES};

/// Room for the rest of a line besides the payload, such as the job's failures.
const OTHER_BYTES: usize = 1 << 20;
// The library's limits.
const MOST_TAGS: usize = 16;
const LONGEST_NAME: usize = 128;
const HEADER_BYTES: usize = 16 * 1024;

/// Each byte of a payload can take six as a JSON escape, and two more in `payload_hex`.
pub(super) fn longest_line(max_payload: usize) -> usize {
    max_payload.saturating_mul(8).saturating_add(OTHER_BYTES)
}

#[derive(Deserialize)]
struct Line<'a> {
    kind: Option<String>,
    tenant: Option<String>,
    key: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    priority: String,
    headers: BTreeMap<String, String>,
    #[serde(borrow)]
    payload: &'a RawValue,
    payload_hex: Option<String>,
}

/// What an exported job has that a payload alone does not.
#[derive(Serialize, Deserialize)]
pub(super) struct Exported {
    kind: String,
    priority: String,
    headers: BTreeMap<String, String>,
    payload_hex: Option<String>,
}

pub(super) fn check(line: u64, text: &str, max_payload: usize) -> Result<Checked, String> {
    let Line { kind, tenant, key, tags, priority, headers, payload, payload_hex } =
        serde_json::from_str(text)
            .map_err(|error| format!("is not from `dead export` without --payloads: {error}"))?;
    let kind = kind.ok_or("is an entry that never was a job; leave it out")?;
    NewJob::json(&kind, &kind, "null")
        .map(drop)
        .map_err(|error| format!("has a bad kind: {error}"))?;
    priority_named(&priority).ok_or_else(|| format!("has the unknown priority {priority:?}"))?;
    let size = match &payload_hex {
        Some(text) => stored_size(&kind, text, payload).ok_or(
            "has a damaged payload; mend `payload` and set `payload_hex` to null, or leave it out",
        )?,
        None => payload.get().len(),
    };
    if size > max_payload {
        return Err(format!(
            "has a payload of {size} bytes, over the {max_payload} of --max-payload"
        ));
    }
    let json = if payload_hex.is_some() {
        String::new()
    } else {
        // A raw value may have any depth, lone surrogates and numbers that are out of range.
        serde_json::from_str::<Value>(payload.get())
            .map_err(|error| format!("has a payload that is not JSON: {error}"))?;
        payload.get().to_owned()
    };
    check_labels(tenant.as_deref(), key.as_deref(), &tags)?;
    check_headers(&headers)?;
    let exported = Some(Exported { kind, priority, headers, payload_hex });
    Ok(Checked { line, json, tenant, key, unique: None, tags, exported })
}

/// A line may have been edited, and the library would refuse it only after earlier ones are enqueued.
fn check_labels(tenant: Option<&str>, key: Option<&str>, tags: &[String]) -> Result<(), String> {
    let tags: BTreeSet<_> = tags.iter().map(|tag| tag.trim()).collect();
    if tags.len() > MOST_TAGS {
        return Err(format!("has more than {MOST_TAGS} tags"));
    }
    if let Some(name) = tenant.filter(|name| name.trim() != *name) {
        return Err(format!("has white space around its tenant {name:?}"));
    }
    let mut labels = tenant.into_iter().chain(key).chain(tags);
    if labels.any(|label| !(1..=MAX_KEY_BYTES).contains(&label.len())) {
        return Err(format!("has a tenant, a key or a tag that is not 1 to {MAX_KEY_BYTES} bytes"));
    }
    Ok(())
}

fn check_headers(headers: &BTreeMap<String, String>) -> Result<(), String> {
    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
    if bytes > HEADER_BYTES {
        return Err(format!("has headers of {bytes} bytes, and the limit is {HEADER_BYTES}"));
    }
    let is_name = |name: &str| {
        (1..=LONGEST_NAME).contains(&name.len())
            && name.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c))
    };
    match headers.keys().find(|name| !is_name(name)) {
        Some(name) => Err(format!("has the bad header name {name:?}")),
        None => Ok(()),
    }
}

fn stored_size(kind: &str, text: &str, shown: &RawValue) -> Option<usize> {
    let bytes = hex::decode(text).ok()?;
    // Damaged JSON is shown as its own text, and a lone `{` would pass for the number 123.
    let was_json =
        serde_json::from_str(shown.get()).is_ok_and(|json: String| json.as_bytes() == bytes);
    (!was_json && job_of(kind, kind, &bytes).is_ok()).then_some(bytes.len())
}

fn job_of(queue: &str, kind: &str, stored: &[u8]) -> rillwork::Result<NewJob> {
    NewJob::coded(queue, kind, stored).or_else(|_| NewJob::message_pack(queue, kind, stored))
}

fn priority_named(name: &str) -> Option<Priority> {
    [Priority::High, Priority::Normal, Priority::Low]
        .into_iter()
        .find(|each| each.to_string() == name)
}

impl Exported {
    pub(super) fn into_job(self, queue: &str, json: String) -> rillwork::Result<NewJob> {
        let job = match self.payload_hex {
            // `check` has already found this to be valid hexadecimal.
            Some(text) => job_of(queue, &self.kind, &hex::decode(text).unwrap_or_default()),
            None => NewJob::json(queue, &self.kind, json),
        };
        let job = job?.priority(priority_named(&self.priority).unwrap_or_default());
        Ok(self.headers.into_iter().fold(job, |job, (name, value)| job.header(name, value)))
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use rillwork::{Client, outbox::Parcel};
    use testbed::fuzz::mutate_text;

    use super::*;

    const REST: &str = r#""tenant":"é","key":"k","tags":["t"],"priority":"high","headers":{"h":"v"},"payload":[1]}"#;

    /// The kind stays, since a process can use only so many.
    fn checked(rest: &str) -> Result<Checked, String> {
        check(1, &format!(r#"{{"kind":"a",{rest}"#), 8192)
    }

    #[test]
    fn what_the_library_would_refuse_is_refused_beforehand() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        for (good, bad) in [
            ("[1]", deep.as_str()),
            ("[1]", "1e999"),
            ("[1]", r#""\ud800""#),
            ("é", "é "),
            (r#""k""#, r#""""#),
            (r#""t""#, r#"" ""#),
            (r#""h""#, r#""h=""#),
        ] {
            assert!(checked(&REST.replace(good, bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_library_takes_every_line_that_passes() {
        let client = Client::builder().url(testbed::fuzz::idle_url()).connect_lazy().unwrap();
        let valid = [REST.to_owned(), REST.replace("[1]", r#"[1],"payload_hex":"9101""#)];
        assert!(valid.iter().all(|rest| checked(rest).is_ok()));
        proptest!(testbed::seeded!(), |(which in 0..2usize, seed in any::<u64>())| {
            match checked(&mutate_text(&valid[which], seed)) {
                Ok(line) => {
                    let job = line.exported.unwrap().into_job("q", line.json).unwrap();
                    let job = line.tenant.into_iter().fold(job, NewJob::tenant);
                    let job = line.key.into_iter().fold(job, NewJob::key);
                    Parcel::pack(&client, line.tags.into_iter().fold(job, NewJob::tag)).unwrap();
                }
                Err(why) => assert!(why.starts_with("is ") || why.starts_with("has "), "{why}"),
            }
        });
    }
}
