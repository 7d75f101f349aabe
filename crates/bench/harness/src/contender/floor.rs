//! The fewest stream commands that move a job, with no framework: no ids, leases or scripts.
//!
//! It is a lower bound on the server's work. Its client is not tuned, so a framework can beat its rates.

use std::time::Duration;

use anyhow::{Result, bail};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, cmd};

use super::{Queue, bare_connection};
use crate::payload::Payload;
use crate::tally::Tally;

const STREAM: &str = "floor";
const GROUP: &str = "workers";
/// How many entries a read asks for, the same as in chasquimq's tuned configuration.
const BATCH: usize = 256;

/// An id, and the name and value of the only field.
type Entry = (String, ((), Vec<u8>));

#[derive(Clone)]
pub(crate) struct Floor(MultiplexedConnection);

fn add(body: &[u8]) -> Cmd {
    let mut add = cmd("XADD");
    add.arg(STREAM).arg("*").arg("j").arg(body);
    add
}

impl Queue for Floor {
    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        let mut connection = bare_connection(url).await?;
        if !cmd("EXISTS").arg(STREAM).query_async::<bool>(&mut connection).await? {
            let create = ["CREATE", STREAM, GROUP, "0", "MKSTREAM"];
            cmd("XGROUP").arg(&create).exec_async(&mut connection).await?;
        }
        Ok(Self(connection))
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        Ok(add(&rmp_serde::to_vec_named(&job)?).exec_async(&mut self.0).await?)
    }

    async fn enqueue_in(&mut self, _job: Payload, _delay: Duration) -> Result<()> {
        bail!("a stream has no delays")
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        let mut pipeline = redis::Pipeline::with_capacity(jobs.len());
        for job in jobs {
            pipeline.add_command(add(&rmp_serde::to_vec_named(&job)?));
        }
        Ok(pipeline.exec_async(&mut self.0).await?)
    }

    async fn unfinished(&mut self) -> Result<usize> {
        Ok(cmd("XLEN").arg(STREAM).query_async(&mut self.0).await?)
    }

    /// Runs handlers one after another, and acknowledges a batch along with the next read.
    async fn work(url: String, _concurrency: usize, tally: &'static Tally) -> Result<()> {
        let mut connection = bare_connection(&url).await?;
        let mut pipeline = redis::pipe();
        loop {
            pipeline.cmd("XREADGROUP").arg(&["GROUP", GROUP, "only", "COUNT"]).arg(BATCH);
            pipeline.arg(&["BLOCK", "0", "STREAMS", STREAM, ">"]);
            let (streams,): (Vec<((), Vec<Entry>)>,) =
                pipeline.query_async(&mut connection).await?;
            pipeline.clear();

            let mut ids = Vec::with_capacity(BATCH);
            for (id, ((), body)) in streams.into_iter().flat_map(|((), entries)| entries) {
                if tally.handle(rmp_serde::from_slice(&body)?).await.is_err() {
                    pipeline.add_command(add(&body)).ignore();
                }
                ids.push(id);
            }
            if let Some((millis, sequence)) = ids.last().and_then(|id| id.split_once('-')) {
                let next = format!("{millis}-{}", sequence.parse::<u64>()? + 1);
                pipeline.cmd("XACK").arg(STREAM).arg(GROUP).arg(&ids).ignore();
                pipeline.cmd("XTRIM").arg(STREAM).arg("MINID").arg(next).ignore();
            }
        }
    }
}
