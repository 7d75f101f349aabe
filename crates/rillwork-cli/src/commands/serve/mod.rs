mod connections;

use std::net::{Ipv4Addr, SocketAddr};

use rillwork_web::Dashboard;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    failure::{Exit, Result},
    log, parse,
    session::Session,
    stop::Stop,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An address and a port, or only a port. Any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7700", value_parser = address)]
    listen: SocketAddr,
    /// The secret that every request needs, as a bearer token or as a browser's password
    #[arg(long, env = "RILLWORK_TOKEN", hide_env_values = true, value_parser = parse::name)]
    token: Option<String>,
    /// Refuse every change
    #[arg(long)]
    read_only: bool,
    /// Answer to this host name, besides localhost and IP addresses. May be repeated
    #[arg(long = "allow-host", value_name = "NAME", value_parser = parse::name)]
    hosts: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_lowercase();
    let port = text.trim_start_matches("localhost").trim_start_matches(':');
    let on_loopback = port.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| "write 7700, 0.0.0.0:7700 or [::1]:7700")
}

impl Args {
    pub(crate) fn check(&self) -> Result {
        if self.token.is_some() || self.listen.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        Err(Exit::Refused.because(format!(
            "anybody who can reach {} could read the jobs; set RILLWORK_TOKEN or --token",
            self.listen
        )))
    }
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Args { listen, token, read_only, hosts } = args;
    let dashboard = Dashboard::new(session.client.clone()).read_only(read_only);
    let dashboard = hosts.into_iter().fold(dashboard, Dashboard::allow_host);
    let dashboard = token.into_iter().fold(dashboard, Dashboard::token);

    let failed = |error| Exit::Other.because(format!("cannot listen on {listen}: {error}"));
    let (listener, stop) = (TcpListener::bind(listen).await.map_err(failed)?, Stop::listen()?);
    let url = format!("http://{}/", listener.local_addr().map_err(failed)?);
    let metrics = format!("{url}metrics");
    session.out.outcome(
        &format!("The dashboard is at {url} and the metrics are at {metrics}"),
        &json!({ "url": url, "metrics_url": metrics }),
    )?;

    log::start(&session.client);
    connections::serve(listener, dashboard.router(), stop).await;
    Ok(())
}
