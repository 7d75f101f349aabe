//! Reads a line of `dead export` back into a job.

use std::collections::BTreeMap;

use rillwork::{NewJob, Priority};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::input::Checked;

/// Room for the rest of a line besides the payload, such as the job's failures.
const OTHER_BYTES: usize = 1 << 20;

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
    let json = if payload_hex.is_some() { String::new() } else { payload.get().to_owned() };
    let exported = Some(Exported { kind, priority, headers, payload_hex });
    Ok(Checked { line, json, tenant, key, unique: None, tags, exported })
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
