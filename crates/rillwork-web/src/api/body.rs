//! Reading a request's body, within the limits on its size and its time.

use axum::{extract::Request, http::header};
use futures_util::StreamExt;
use serde_json::value::RawValue;
use tokio::{sync::SemaphorePermit, time::timeout};

use super::{
    fault::{Code, Result},
    limits::Limiter,
};
use crate::guard;

/// A request's body, which counts against the router's memory limit until it is dropped.
pub(super) struct Body<'a> {
    pub(super) bytes: Vec<u8>,
    held: SemaphorePermit<'a>,
}

impl<'a> Body<'a> {
    pub(super) async fn read(request: Request, limiter: &'a Limiter) -> Result<Self> {
        check_type(&request)?;
        let (most, time) = (limiter.limits.body_bytes, limiter.limits.body_time);
        let too_large = || Code::TooLarge.because(format!("a body can have {most} bytes"));
        let stated = guard::text(&request, header::CONTENT_LENGTH);
        if stated.and_then(|length| length.parse::<usize>().ok()).is_some_and(|bytes| bytes > most)
        {
            return Err(too_large());
        }
        let mut chunks = request.into_body().into_data_stream();
        let reading = async {
            let mut body = Self { bytes: Vec::new(), held: limiter.hold_bytes(0)? };
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| {
                    Code::MalformedJson.because(format!("the body cannot be read: {error}"))
                })?;
                if body.bytes.len() + chunk.len() > most {
                    return Err(too_large());
                }
                body.held.merge(limiter.hold_bytes(chunk.len())?);
                body.bytes.extend_from_slice(&chunk);
            }
            Ok(body)
        };
        let late = |_| Code::BodyTimeout.because(format!("the body has not come within {time:?}"));
        timeout(time, reading).await.map_err(late)?
    }

    /// Checks the syntax, without recursion and so at any depth.
    pub(super) fn json(&self) -> Result<&RawValue> {
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        serde_json::from_slice(bytes)
            .map_err(|error| Code::MalformedJson.because(format!("the body is not JSON: {error}")))
    }
}

fn check_type(request: &Request) -> Result<()> {
    let media_type = guard::text(request, header::CONTENT_TYPE).unwrap_or_default();
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    if !essence.eq_ignore_ascii_case("application/json") {
        let fault = Code::UnsupportedMediaType.because("send `application/json`");
        return Err(fault.at("Content-Type"));
    }
    match guard::text(request, header::CONTENT_ENCODING) {
        Some(encoding) if !encoding.eq_ignore_ascii_case("identity") => {
            Err(Code::UnsupportedMediaType
                .because("send the body uncompressed")
                .at("Content-Encoding"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;
    use crate::api::limits::Limits;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_body_is_read_whole_within_its_limit_or_refused(at in 0..3usize, seed: u64) {
            let mut parts = ["application/json; charset=utf-8", "14", "\u{feff}{\"a\":[1,2]}"].map(Vec::<u8>::from);
            parts[at] = mutate(&parts[at], seed);
            let [media_type, length, sent] = parts;
            let request = axum::http::Request::builder()
                .header(header::CONTENT_TYPE, media_type)
                .header(header::CONTENT_LENGTH, length)
                .body(axum::body::Body::from(sent.clone()));
            let Ok(request) = request else { return Ok(()) };
            let limiter = Limiter::new(Limits { body_bytes: 1000, ..Limits::default() });
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            let outcome = runtime.block_on(Body::read(request, &limiter)).and_then(|body| {
                assert!(body.bytes == sent && sent.len() <= 1000);
                body.json().map(drop)
            });
            assert!(outcome.err().is_none_or(|fault| !fault.message.is_empty()));
        }
    }
}
