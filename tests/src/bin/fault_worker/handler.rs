//! Acts out each job, and prints what happens to it.

use std::{
    fs,
    path::PathBuf,
    process, thread,
    time::{Duration, UNIX_EPOCH},
};

use rillwork::{Context, Handler, JobError, JobResult, async_trait};
use tokio::{sync::watch, time};

use crate::{
    POLL,
    step::{Act, Step},
};

pub(crate) struct Actor {
    order: watch::Sender<String>,
}

impl Actor {
    /// The order is whatever comes to be written to the file.
    pub(crate) fn new(orders: Option<PathBuf>) -> Self {
        let order = watch::Sender::new(String::new());
        if let Some(path) = orders {
            let order = order.clone();
            thread::spawn(move || {
                while order.borrow().is_empty() {
                    order.send_replace(fs::read_to_string(&path).unwrap_or_default());
                    thread::sleep(POLL);
                }
            });
        }
        Self { order }
    }

    async fn obey(&self, run: &Run, ctx: &Context) -> JobResult {
        let mut orders = self.order.subscribe();
        let note_cancellation = async {
            ctx.cancelled().await;
            run.print("cancelled");
            std::future::pending().await
        };
        let order = tokio::select! {
            order = orders.wait_for(|order| !order.is_empty()) => order?.clone(),
            never = note_cancellation => never,
        };
        match order.as_str() {
            "succeed" => Ok(()),
            "fail" => Err("told to fail".into()),
            _ => Err(JobError::permanent("told to reject")),
        }
    }
}

#[async_trait]
impl Handler<Step> for Actor {
    async fn handle(&self, Step(number, act): Step, ctx: Context) -> JobResult {
        let mut run = Run { number, attempt: ctx.attempt(), ending: "dropped" };
        run.print("start");
        let result = match act {
            Act::FailOnce if run.attempt == 1 => Err("a first failure".into()),
            Act::PanicOnce if run.attempt == 1 => panic!("a first panic"),
            Act::Succeed | Act::FailOnce | Act::PanicOnce => Ok(()),
            Act::Sleep(millis) => {
                time::sleep(Duration::from_millis(millis)).await;
                Ok(())
            }
            Act::BlockThread(millis) => {
                thread::sleep(Duration::from_millis(millis));
                Ok(())
            }
            Act::Reject => Err(JobError::permanent("rejected")),
            Act::AbortProcess => process::abort(),
            Act::Obey => self.obey(&run, &ctx).await,
            Act::GiveWay => {
                ctx.cancelled().await;
                Err("cancelled".into())
            }
        };
        run.ending = if result.is_ok() { "done" } else { "failed" };
        result
    }
}

/// Prints how the attempt ended, even if the handler is dropped.
struct Run {
    number: u32,
    attempt: u32,
    ending: &'static str,
}

impl Run {
    fn print(&self, event: &str) {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        println!("{event} {} {} {now}", self.number, self.attempt);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.print(self.ending);
    }
}
