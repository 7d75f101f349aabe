//! A report at 02:30 each night in Berlin, triggered once so that there is something to see.
//!
//! A service would give the schedule to `Worker::schedule`. However many workers declare it, each tick
//! has one job.

use std::{error::Error, time::SystemTime};

use jiff::Timestamp;
use rillwork::{Client, Context, Job, JobResult, Schedule, Worker};
use serde::{Deserialize, Serialize};

const ZONE: &str = "Europe/Berlin";

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "report")]
struct Report {
    topic: String,
}

async fn report(job: Report, ctx: Context) -> JobResult {
    let schedule = ctx.header("schedule").unwrap_or("none");
    // This is the tick, even when the job runs late.
    let until = local(ctx.enqueued_at())?;
    println!("schedule {schedule}: reporting {} up to {until}", job.topic);
    Ok(())
}

fn local(time: SystemTime) -> Result<String, jiff::Error> {
    Ok(Timestamp::try_from(time)?.in_tz(ZONE)?.strftime("%a %d %b %H:%M %Z").to_string())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let client = Client::from_env().await?;
    let sales = Report { topic: "sales".into() };
    let nightly = Schedule::cron("nightly", "30 2 * * *", sales).time_zone(ZONE).skip_overlap();
    for tick in nightly.ticks_after(SystemTime::now())?.take(3) {
        println!("next tick: {}", local(tick)?);
    }
    client.set_schedule(nightly).await?;

    let schedules = client.schedules("report");
    schedules.trigger("nightly").await?;
    Worker::new("reporters").client(client).register(report).drain().await?;
    schedules.delete("nightly").await?;
    println!("schedules left: {}", schedules.list().await?.len());
    Ok(())
}
