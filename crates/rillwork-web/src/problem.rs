//! Why a page cannot be shown, or a change cannot be made.

use axum::http::StatusCode;
use rillwork::{Error, ErrorKind};
use tokio::task::JoinError;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) title: &'static str,
    pub(crate) detail: String,
    /// Whether the same request may succeed later, so that its page should keep trying.
    pub(crate) may_pass: bool,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, title: &'static str, detail: impl Into<String>) -> Self {
        Self { status, title, detail: detail.into(), may_pass: false }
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

    fn passing(self) -> Self {
        Self { may_pass: true, ..self }
    }
}

impl From<JoinError> for Problem {
    fn from(error: JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "It stopped", error.to_string())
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
            ErrorKind::UnknownQueue | ErrorKind::UnknownGroup => Self::not_found(detail).passing(),
            ErrorKind::UnknownJob => Self::not_found(detail),
            ErrorKind::Unavailable | ErrorKind::Tls => {
                Self::new(unavailable, "Redis cannot be reached", detail).passing()
            }
            _ => Self::new(unavailable, "Redis gave an error", detail).passing(),
        }
    }
}
