//! A job and its options, from JSON. The library checks their values when it encodes the job.

use std::time::Duration;

use rillwork::{Backoff, Confirm, NewJob, Priority};

use super::{
    blame,
    fault::{Code, Fault, Result},
    fields::{Field, Object, join},
};
use crate::parse;

pub(super) const FIELDS: &[&str] = &[
    "kind",
    "queue",
    "payload",
    "delay",
    "at",
    "priority",
    "key",
    "tenant",
    "tags",
    "unique",
    "unique_for",
    "unique_until_started",
    "debounce",
    "debounce_at_most",
    "expires_in",
    "expires_at",
    "track",
    "track_for",
    "headers",
    "max_retries",
    "backoff",
    "timeout",
];

/// Options that exclude each other. In the library the later setter wins, but a JSON object has no order.
const RIVALS: [&[&str]; 3] = [
    &["delay", "at", "debounce"],
    &["unique_for", "unique_until_started", "debounce"],
    &["expires_in", "expires_at"],
];
const NEEDS: [(&str, &str); 4] = [
    ("unique_for", "unique"),
    ("unique_until_started", "unique"),
    ("debounce", "unique"),
    ("debounce_at_most", "debounce"),
];

const MOST_TAGS: usize = 16;
/// Bounded, since the client keeps a connection for each distinct `Confirm`.
const MOST_REPLICAS: u16 = 10;

type Setter<T> = fn(NewJob, T) -> NewJob;

pub(super) fn read(object: &Object<'_>) -> Result<NewJob> {
    let kind = object.required("kind")?.text()?;
    let queue = object.get("queue").map(Field::text).transpose()?;
    let payload = object.required("payload")?.json();
    let job = NewJob::json(queue.as_ref().unwrap_or(&kind), &kind, payload).map_err(|error| {
        let field = if queue.is_some() { blame::field_of(&error) } else { None };
        Fault::from(error).at(join(&object.path, field.unwrap_or("kind")))
    })?;

    let duration = |field: &Field<'_>| field.parsed(parse::duration);
    let time = |field: &Field<'_>| field.parsed(parse::time);
    let Setting { mut job, .. } = Setting { object, job }
        .with("delay", duration, NewJob::delay)?
        .with("at", time, NewJob::at)?
        .with("priority", |field| field.parsed(priority), NewJob::priority)?
        .with("key", Field::text, NewJob::key)?
        .with("tenant", Field::text, NewJob::tenant)?
        .with("tags", tags, |job, tags| tags.into_iter().fold(job, NewJob::tag))?
        .with("unique", Field::text, NewJob::unique)?
        .with("unique_for", duration, NewJob::unique_for)?
        .with_flag("unique_until_started", NewJob::unique_until_started)?
        .with("debounce", duration, NewJob::debounce)?
        .with("debounce_at_most", duration, NewJob::debounce_at_most)?
        .with("expires_in", duration, NewJob::expires_in)?
        .with("expires_at", time, NewJob::expires_at)?
        .with_flag("track", NewJob::track)?
        .with("track_for", duration, NewJob::track_for)?
        .with("max_retries", |field| field.count(u32::MAX), NewJob::max_retries)?
        .with("backoff", backoff, NewJob::backoff)?
        .with("timeout", duration, NewJob::timeout)?;
    for (name, value) in object.get("headers").map(Field::entries).transpose()?.unwrap_or_default()
    {
        job = job.header(name, value.text()?);
    }
    check_combination(object).map(|()| job)
}

struct Setting<'o, 'a> {
    object: &'o Object<'a>,
    job: NewJob,
}

impl<'a> Setting<'_, 'a> {
    fn with<T>(
        self,
        name: &str,
        read: fn(&Field<'a>) -> Result<T>,
        set: Setter<T>,
    ) -> Result<Self> {
        let value = self.object.get(name).map(read).transpose()?;
        Ok(Self { job: value.into_iter().fold(self.job, set), ..self })
    }

    fn with_flag(self, name: &str, set: fn(NewJob) -> NewJob) -> Result<Self> {
        let is_set = self.object.get(name).map_or(Ok(false), Field::flag)?;
        Ok(if is_set { Self { job: set(self.job), ..self } } else { self })
    }
}

fn check_combination(object: &Object<'_>) -> Result<()> {
    let given = |name: &str| object.get(name).filter(|field| field.json() != "false");
    for rivals in RIVALS {
        let mut found = rivals.iter().filter_map(|name| Some((name, given(name)?)));
        if let (Some((first, _)), Some((_, second))) = (found.next(), found.next()) {
            return Err(second.invalid(format!("it cannot go with `{first}`")));
        }
    }
    for (name, needed) in NEEDS {
        if let (Some(field), None) = (given(name), given(needed)) {
            return Err(field.invalid(format!("it needs `{needed}`")));
        }
    }
    Ok(())
}

fn priority(text: &str) -> std::result::Result<Priority, String> {
    let mut all = [Priority::High, Priority::Normal, Priority::Low].into_iter();
    all.find(|priority| priority.to_string().eq_ignore_ascii_case(text))
        .ok_or_else(|| "write high, normal or low".into())
}

fn tags(field: &Field<'_>) -> Result<Vec<String>> {
    field.list(MOST_TAGS, Code::Invalid)?.iter().map(Field::text).collect()
}

fn backoff(field: &Field<'_>) -> Result<Backoff> {
    if !field.json().starts_with('{') {
        return field.parsed(parse::duration).map(Backoff::exponential);
    }
    let object = field.object(&["exponential", "fixed", "cap"])?;
    let duration = |name| -> Result<Option<Duration>> {
        object.get(name).map(|field| field.parsed(parse::duration)).transpose()
    };
    let curve = match (duration("exponential")?, duration("fixed")?) {
        (Some(base), None) => Backoff::exponential(base),
        (None, Some(delay)) => Backoff::fixed(delay),
        _ => return Err(field.invalid("give either `exponential` or `fixed`")),
    };
    Ok(duration("cap")?.into_iter().fold(curve, Backoff::cap))
}

pub(super) fn confirm(field: &Field<'_>) -> Result<Confirm> {
    let object = field.object(&["replicas", "fsync"])?;
    let replicas = object.get("replicas").map_or(Ok(0), |field| field.count(MOST_REPLICAS))?;
    let fsync = object.get("fsync").map_or(Ok(false), Field::flag)?;
    Ok(if fsync { Confirm::fsync_with_replicas(replicas) } else { Confirm::replicas(replicas) })
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use rillwork::{Client, outbox::Parcel};
    use testbed::fuzz::mutate_text;

    use super::*;

    const OPTIONS: &str = r#""payload":[1],"delay":"5s","priority":"high","key":"k1","tenant":"é","tags":["a2"],
        "unique":"u","unique_for":"1h","expires_in":"2h","track":true,"headers":{"h":"3"},"max_retries":4,
        "backoff":{"fixed":"5s","cap":"6m"},"timeout":"7s","confirm":{"replicas":1,"fsync":false}}"#;

    fn pack(client: &Client, options: &str) -> Result<Parcel> {
        // The kind stays, since a process can use only so many.
        let body = format!(r#"{{"kind":"a",{options}"#);
        let body =
            serde_json::from_str(&body).map_err(|_| Code::MalformedJson.because("not JSON"))?;
        let object = Field::root(body).object(&[FIELDS, &["confirm"]].concat())?;
        object.get("confirm").map(confirm).transpose()?;
        Ok(Parcel::pack(client, read(&object)?)?)
    }

    #[test]
    fn a_body_is_a_whole_job_or_the_callers_fault() {
        let client = Client::builder().url(testbed::fuzz::idle_url()).connect_lazy().unwrap();
        assert_eq!(pack(&client, OPTIONS).err().map(|fault| fault.message), None);
        proptest!(testbed::seeded!(), |(seed in any::<u64>())| {
            match pack(&client, &mutate_text(OPTIONS, seed)) {
                Ok(parcel) => assert_eq!(Parcel::from_bytes(parcel.to_bytes()).unwrap().id(), parcel.id()),
                Err(Fault { code, message, .. }) => {
                    assert!(matches!(code, Code::MalformedJson | Code::Invalid), "{message}");
                    assert_ne!(message, "");
                }
            }
        });
    }
}
