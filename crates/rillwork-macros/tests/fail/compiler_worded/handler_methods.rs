use rillwork::{Context, Handler, Job, JobResult};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

#[derive(Handler)]
#[handler(job = Welcome, method = sned)]
struct Misspelt;

impl Misspelt {
    async fn send(&self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct NoContext;

impl NoContext {
    async fn send(&self, _: Welcome) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct WrongJob;

impl WrongJob {
    async fn send(&self, _: String, _: Context) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct Mutable;

impl Mutable {
    async fn send(&mut self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct NotAsync;

impl NotAsync {
    fn send(&self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct WrongOutput;

impl WrongOutput {
    async fn send(&self, _: Welcome, _: Context) -> JobResult<u8> {
        Ok(1)
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
struct NotSend;

impl NotSend {
    async fn send(&self, _: Welcome, _: Context) -> JobResult {
        let _held = std::rc::Rc::new(());
        async {}.await;
        Ok(())
    }
}

fn main() {}
