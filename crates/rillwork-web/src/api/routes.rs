//! From a request to its handler.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::Method,
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;

use super::{
    App, cancel, enqueue,
    fault::{Code, Fault, Result},
    openapi,
    query::Query,
    result, signal, status,
};

#[derive(Clone, Copy)]
enum Route<'a> {
    Document,
    Enqueue,
    Bulk,
    Status(&'a str),
    Result(&'a str),
    Cancel(&'a str),
    Signal(&'a str),
}

impl<'a> Route<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let rest = match path.strip_prefix("/v1/")? {
            "openapi.json" => return Some(Self::Document),
            "jobs" => return Some(Self::Enqueue),
            "jobs/bulk" => return Some(Self::Bulk),
            other => other.strip_prefix("jobs/").filter(|rest| !rest.is_empty())?,
        };
        match rest.rsplit_once('/') {
            Some((handle, "result")) => Some(Self::Result(handle)),
            Some((handle, "cancel")) => Some(Self::Cancel(handle)),
            Some((handle, "signal")) => Some(Self::Signal(handle)),
            // A slash in a handle is in its queue's name, which a `~` follows.
            Some((_, last)) if !last.contains('~') => None,
            _ => Some(Self::Status(rest)),
        }
    }

    fn method(self) -> &'static Method {
        match self {
            Self::Document | Self::Status(_) | Self::Result(_) => &Method::GET,
            Self::Enqueue | Self::Bulk | Self::Cancel(_) | Self::Signal(_) => &Method::POST,
        }
    }

    fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Status(_) => &["group"],
            Self::Result(_) => &["group", "wait"],
            _ => &[],
        }
    }
}

pub(super) async fn answer(State(app): State<Arc<App>>, request: Request) -> Response {
    dispatch(&app, request).await.into_response()
}

async fn dispatch(app: &App, request: Request) -> Result<Response> {
    // In this order, so that nobody without the token can use up the rate.
    app.access.check(&request)?;
    app.limiter.count_request()?;

    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy().into_owned();
    let unknown = || Code::NotFound.because("there is no such route; see /v1/openapi.json");
    let route = Route::of(&path).ok_or_else(unknown)?;
    if request.method() != route.method() {
        let fault = Code::MethodNotAllowed.because(format!("use {}", route.method()));
        return Err(Fault { allow: Some(route.method()), ..fault });
    }
    let query = Query::read(request.uri().query().unwrap_or_default(), route.parameters())?;
    let job = |handle| query.job(&app.client, handle);
    match route {
        Route::Document => Ok(openapi::document(&request)),
        Route::Enqueue => enqueue::one(app, request).await,
        Route::Bulk => enqueue::bulk(app, request).await,
        Route::Status(handle) => status::show(&job(handle)?).await,
        Route::Result(handle) => result::wait(app, &job(handle)?, query.get("wait")).await,
        Route::Cancel(handle) => cancel::cancel(&job(handle)?).await,
        Route::Signal(handle) => signal::send(app, &job(handle)?, request).await,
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
        fn a_route_takes_its_handle_from_the_path(seed: u64) {
            let path = mutate_text("/v1/jobs/é/mail~0~1/result", seed);
            if let Some(Route::Result(handle)) = Route::of(&path) {
                assert_eq!(format!("/v1/jobs/{handle}/result"), path);
            }
        }

        #[test]
        fn a_query_is_refused_or_round_trips(seed: u64) {
            let known = ["group", "wait"];
            match Query::read(&mutate_text("group=%C3%A9+b&wait=30s", seed), &known) {
                Ok(query) => {
                    let pairs = known.iter().filter_map(|&name| Some((name, query.get(name)?)));
                    let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                    let again = Query::read(&text, &known).ok().unwrap();
                    assert!(known.iter().all(|name| again.get(name) == query.get(name)));
                }
                Err(fault) => assert_eq!(fault.code, Code::Invalid),
            }
        }
    }
}
