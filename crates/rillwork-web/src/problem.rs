//! Why a page cannot be shown, or a change cannot be made.

use axum::http::StatusCode;
use rillwork::{Error, ErrorKind};

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) title: &'static str,
    pub(crate) detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, title: &'static str, detail: impl Into<String>) -> Self {
        Self { status, title, detail: detail.into() }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "This request cannot be read", detail)
    }

    pub(crate) fn refused(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, "Nothing has changed", detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (detail, unavailable) = (error.to_string(), StatusCode::SERVICE_UNAVAILABLE);
        match error.kind() {
            ErrorKind::InvalidInput
            | ErrorKind::Encode
            | ErrorKind::PayloadTooLarge
            | ErrorKind::PayloadTooDeep => Self::bad_request(detail),
            ErrorKind::InUse | ErrorKind::QueueFull => Self::refused(detail),
            ErrorKind::UnknownQueue | ErrorKind::UnknownGroup | ErrorKind::UnknownJob => {
                Self::not_found(detail)
            }
            ErrorKind::Unavailable | ErrorKind::Tls => {
                Self::new(unavailable, "Redis cannot be reached", detail)
            }
            _ => Self::new(unavailable, "Redis gave an error", detail),
        }
    }
}
