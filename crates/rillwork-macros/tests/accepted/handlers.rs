use std::sync::Arc;

use rillwork::{Context, Handler, Job, JobResult, Worker, async_trait};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome {
    to: String,
}

#[derive(Serialize, Deserialize, Job)]
#[job(output = u32)]
struct Parse(String);

struct ByHand;

#[async_trait]
impl Handler<Welcome> for ByHand {
    async fn handle(&self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = handle)]
#[handler(method = parse, job = Parse)]
struct Several;

impl Several {
    async fn handle(&self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }

    async fn parse(&self, job: Parse, _: Context) -> JobResult<u32> {
        Ok(job.0.parse()?)
    }
}

#[derive(Handler)]
#[handler(job = Welcome, method = handle)]
struct Generic<T, const N: usize = 1>([T; N])
where
    T: AsRef<str>;

impl<T: AsRef<str>, const N: usize> Generic<T, N> {
    async fn handle(&self, job: Welcome, _: Context) -> JobResult {
        self.0.iter().find(|name| name.as_ref() == job.to).ok_or("unknown")?;
        Ok(())
    }
}

macro_rules! handler {
    ($name:ident, $job:ty, $method:ident) => {
        #[derive(Handler)]
        #[handler(job = $job, method = $method)]
        struct $name;
    };
}
handler!(FromMacro, Welcome, send);

impl FromMacro {
    async fn send(&self, _: Welcome, _: Context) -> JobResult {
        Ok(())
    }
}

async fn question_marks(job: Parse, _: Context) -> JobResult<u32> {
    Ok::<(), std::io::Error>(())?;
    Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())?;
    Ok::<(), anyhow::Error>(())?;
    Ok::<(), String>(())?;
    Ok::<(), &str>(())?;
    Ok(job.0.parse()?)
}

#[test]
fn each_form_of_handler_can_be_registered() {
    let worker = || Worker::new("mailers");
    let _ = worker().register(ByHand);
    let _ = worker().register(Arc::new(ByHand));
    let _ = worker().register(Generic(["ada"]));
    let _ = worker().register(FromMacro);
    let _ = worker().register(question_marks);

    let several = Arc::new(Several);
    let _ = worker().register::<Welcome>(Arc::clone(&several)).register::<Parse>(several);

    let _ = worker().register(|job: Parse, _: Context| async move { Ok(job.0.parse()?) });
    let _ = worker().register(async |_: Welcome, _: Context| Ok(()));
}
