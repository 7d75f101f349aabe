//! The options of the HTTP API.

use std::time::Duration;

use rillwork::Client;
use rillwork_web::Api;

use crate::{
    failure::{Exit, Result},
    output::notice,
    parse,
    stop::Stop,
};

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP API")]
pub(super) struct ApiArgs {
    /// Serve the API for producers at /api/v1. The dashboard is then served only if it has a token
    #[arg(long = "api")]
    pub(super) is_on: bool,
    /// The secret that the API needs, as a bearer token. It must differ from the dashboard's
    #[arg(long, value_name = "TOKEN", env = "RILLWORK_API_TOKEN", hide_env_values = true)]
    api_token: Option<String>,
    /// How many requests to take
    #[arg(long, value_name = "RATE", default_value = "1000/s", requires = "is_on", value_parser = parse::rate)]
    api_rate: (u32, Duration),
    /// How many requests may wait at once, for a result or for room
    #[arg(long, value_name = "COUNT", default_value = "256", requires = "is_on", value_parser = parse::count::<u16>)]
    api_max_waits: u16,
    /// The largest request body
    #[arg(long, value_name = "BYTES", default_value = "4194304", requires = "is_on", value_parser = parse::positive::<usize>)]
    api_max_body: usize,
    /// The largest payload, up to 64 MiB
    #[arg(long, value_name = "BYTES", default_value = "1048576", requires = "is_on", value_parser = parse::positive::<usize>)]
    pub(super) api_max_payload: usize,
    /// For how long an idempotency key holds
    #[arg(long, value_name = "DURATION", default_value = "1d", requires = "is_on", value_parser = parse::interval)]
    api_idempotency_window: Duration,
}

impl ApiArgs {
    /// An empty token counts as none, so that an empty `RILLWORK_API_TOKEN` does not stop a `serve` without `--api`.
    fn token(&self) -> Option<&str> {
        self.api_token.as_deref().map(str::trim).filter(|token| !token.is_empty())
    }

    pub(super) fn check(&self, dashboard_token: Option<&str>) -> Result {
        match self.token() {
            None if self.is_on => {
                Err(Exit::Usage
                    .because("--api needs a token; set RILLWORK_API_TOKEN or --api-token"))
            }
            token if self.is_on && token == dashboard_token => Err(Exit::Usage
                .because("the API's token is the dashboard's, so would open both; choose another")),
            Some(_) if !self.is_on => {
                notice("The API has a token, but is off without --api.");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// How many requests the API may keep waiting, each of which holds a connection.
    pub(super) fn waits(&self) -> usize {
        if self.is_on { self.api_max_waits.into() } else { 0 }
    }

    pub(super) fn build(&self, client: &Client, stop: &Stop) -> Option<Api> {
        let (token, (requests, period)) = (self.token().filter(|_| self.is_on)?, self.api_rate);
        let api = Api::new(client.clone(), token).rate(requests, period).max_waits(self.waits());
        let api = api.max_body(self.api_max_body).idempotency_window(self.api_idempotency_window);
        Some(api.stop_waiting_on(stop.clone().asked()))
    }
}
