//! Who may use the API.

use axum::{extract::Request, http::header};

use super::fault::{Code, Result};
use crate::guard;

#[derive(Clone)]
pub(super) struct Access {
    pub(super) token: String,
    pub(super) hosts: Vec<String>,
}

impl Access {
    /// Checks the host name and the bearer token. Basic authentication is refused, since a browser would add it by
    /// itself to requests from another site.
    pub(super) fn check(&self, request: &Request) -> Result<()> {
        let name = guard::authority(request).as_deref().map(guard::host_name);
        if let Some(name) = name.filter(|name| !guard::allows_host(&self.hosts, true, name)) {
            return Err(Code::ForbiddenHost.because(format!(
                "this API does not answer to the host name {name:?}; see `--allow-host` or `Api::allow_host`"
            )));
        }
        if self.token.is_empty() {
            return Err(Code::Internal.because("the API's token is empty, so it lets nobody in"));
        }
        let given = guard::text(request, header::AUTHORIZATION).unwrap_or_default();
        match given.trim().split_once(' ') {
            Some((scheme, given))
                if scheme.eq_ignore_ascii_case("bearer") && guard::is_token(given, &self.token) =>
            {
                Ok(())
            }
            _ => Err(Code::Unauthorized
                .because("this needs the API's token, as `Authorization: Bearer TOKEN`")),
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn only_the_whole_token_lets_a_request_in(seed: u64) {
            let access = Access { token: "s3cret".into(), hosts: Vec::new() };
            let given = mutate(b"Bearer s3cret", seed);
            let request = axum::http::Request::builder().header(header::AUTHORIZATION, given.clone());
            if request.body(axum::body::Body::empty()).is_ok_and(|request| access.check(&request).is_ok()) {
                assert!(String::from_utf8_lossy(&given).split_whitespace().skip(1).eq(["s3cret"]));
            }
        }
    }
}
