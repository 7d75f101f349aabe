//! Runs the queries of `grafana.json`, `keda.yml` and `alerts.yml` in `docs/monitoring` on a real Prometheus, which
//! scrapes a real dashboard and real workers. The argument is the path of Prometheus, and `.ci/prometheus` installs
//! one.

mod alerts;
mod grafana;
mod keda;
mod outboxes;
mod prometheus;
mod shop;

use std::{env, error::Error, path::PathBuf, time::Duration};

use axum::{Router, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use rillwork::Client;
use rillwork_web::Dashboard;
use testbed::{Cluster, Server};
use tokio::net::TcpListener;

use self::prometheus::Prometheus;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn doc(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../docs/monitoring", name].iter().collect()
}

async fn serve(routes: Router) -> Outcome<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

#[tokio::main]
async fn main() -> Outcome {
    let binary = env::args_os().nth(1).ok_or("give the path of Prometheus")?;
    // As in `docs/reference/metrics.md`.
    let recorder = PrometheusBuilder::new()
        .set_buckets(&[0.005, 0.02, 0.1, 0.5, 2.0, 10.0, 60.0, 600.0])?
        .install_recorder()?;
    let server = Server::start();
    let client = Client::connect(server.url()).await?;

    // Two dashboards are scraped, so that a query which wrongly adds up their gauges gives a wrong number.
    let dashboard = || Dashboard::new(client.clone()).router();
    let workers = Router::new().route("/metrics", get(async move || recorder.render()));
    // The cluster is only for two alerts: one for a lost node, and one for unreadable reports of outboxes.
    let cluster = Cluster::builder().node_timeout(Duration::from_secs(600)).start();
    let of_cluster = Dashboard::new(Client::connect(cluster.url()).await?).router();
    let targets = [serve(dashboard()).await?, serve(dashboard()).await?, serve(workers).await?];
    let prometheus = Prometheus::start(&binary, server.dir(), &targets, &serve(of_cluster).await?)?;

    keda::check(&prometheus, &client).await?;
    shop::open(&server, &client).await?;
    outboxes::report(&server, &client);
    keda::check_with_further_queue(&prometheus)?;
    grafana::check(&prometheus)?;
    alerts::check(&prometheus, &client, &cluster).await
}
