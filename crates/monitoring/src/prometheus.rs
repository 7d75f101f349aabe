//! A throwaway Prometheus, and its answers.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{DEADLINE, Process, wait_until};
use ureq::Agent;

use crate::{Outcome, doc};

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Prometheus {
    address: String,
    agent: Agent,
    _process: Process,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Series {
    metric: BTreeMap<String, String>,
    value: (f64, String),
}

impl Series {
    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.metric.get(name).map(String::as_str)
    }

    pub(crate) fn number(&self) -> f64 {
        self.value.1.parse().unwrap_or(f64::NAN)
    }

    pub(crate) fn is(&self, count: u64) -> bool {
        self.value.1 == count.to_string()
    }
}

/// In Unix seconds.
pub(crate) fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

impl Prometheus {
    pub(crate) fn start(
        binary: &OsStr,
        dir: &Path,
        targets: &[String],
        slow_target: &str,
    ) -> Outcome<Self> {
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [doc("alerts.yml")],
            "scrape_configs": [
                { "job_name": "rillwork", "static_configs": [{ "targets": targets }] },
                // This target is scraped slowly, since its dashboard waits over a second for a lost node.
                { "job_name": "slow", "scrape_interval": "4s", "scrape_timeout": "4s", "static_configs": [{ "targets": [slow_target] }] },
            ],
        });
        fs::write(dir.join("prometheus.yml"), config.to_string())?;
        let process = Process::spawn(Command::new(binary).current_dir(dir).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=prometheus",
            "--web.listen-address=127.0.0.1:0",
            // A query for some minutes from now still sees the last samples.
            "--query.lookback-delta=10m",
        ]));
        wait_until("Prometheus is ready", || {
            process.exit_status().is_some() || process.output().contains("Server is ready")
        });
        let log = process.output();
        let listening = log
            .lines()
            .find(|line| line.contains("Listening on") && log.contains("Server is ready"));
        let address = listening.and_then(|line| line.split("address=").nth(1)?.split(' ').next());
        let address =
            address.ok_or_else(|| format!("Prometheus has not started:\n{log}"))?.to_owned();
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = agent.timeout_global(Some(DEADLINE)).build().into();
        Ok(Self { address, agent, _process: process })
    }

    /// The `data` of an answer of its API.
    pub(crate) fn get(&self, path: &str, query: &[(&str, &str)]) -> Outcome<Value> {
        let request = self.agent.get(format!("http://{}/api/v1/{path}", self.address));
        let body =
            request.query_pairs(query.iter().copied()).call()?.body_mut().read_to_string()?;
        let mut answer: Value = serde_json::from_str(&body)?;
        if answer["status"] != "success" {
            return Err(format!("Prometheus refuses {query:?}: {body}").into());
        }
        Ok(answer["data"].take())
    }

    pub(crate) fn query_at(&self, query: &str, time: f64) -> Outcome<Vec<Series>> {
        let mut data = self.get("query", &[("query", query), ("time", &time.to_string())])?;
        Ok(serde_json::from_value(data["result"].take())?)
    }

    /// Waits until the query's answer is right.
    pub(crate) fn expect(
        &self,
        what: &str,
        query: &str,
        is_right: impl Fn(&[Series]) -> bool,
    ) -> Outcome {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let answer = self.query_at(query, now())?;
            if is_right(&answer) {
                println!("ok  {what}");
                return Ok(());
            } else if Instant::now() > deadline {
                return Err(format!("{what}: {query} gives {answer:?}").into());
            }
            thread::sleep(POLL);
        }
    }
}
