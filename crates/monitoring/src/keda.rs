//! Checks the autoscaling query of `keda.yml` as a group goes from no worker to a busy one and back.

use std::fs;

use rillwork::{Client, Job, Worker};
use serde::{Deserialize, Serialize};
use testbed::DEADLINE;
use yaml_rust2::YamlLoader;

use crate::{Outcome, doc, prometheus::Prometheus};

const QUEUE: &str = "emails";
const GROUP: &str = "mailers";

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "emails")]
struct Email;

fn query() -> Outcome<String> {
    let recipe = YamlLoader::load_from_str(&fs::read_to_string(doc("keda.yml"))?)?;
    let query =
        recipe.first().and_then(|it| it["spec"]["triggers"][0]["metadata"]["query"].as_str());
    Ok(query.ok_or("the recipe has no query")?.to_owned())
}

/// Checks the query as extended for workers that also serve a queue of the [shop](crate::shop).
pub(crate) fn check_with_further_queue(prometheus: &Prometheus) -> Outcome {
    let query = query()?.replace(GROUP, &format!("{GROUP}|{}", crate::shop::GROUP));
    let with = |queue| query.replace(QUEUE, &format!("{QUEUE}|{queue}"));
    // `deserted` has 1,001 jobs, and its schedule's overdue tick.
    prometheus.expect(
        "KEDA adds up two queues",
        &with("deserted"),
        |answer| matches!(answer, [only] if only.is(1002)),
    )?;
    prometheus.expect(
        "KEDA sees nothing while one is unreadable",
        &with("damaged"),
        <[_]>::is_empty,
    )
}

pub(crate) async fn check(prometheus: &Prometheus, client: &Client) -> Outcome {
    let query = &query()?;
    // KEDA takes one series and no more.
    let gives = |jobs, when: &str| {
        prometheus.expect(
            &format!("KEDA sees {jobs} {when}"),
            query,
            |answer| matches!(answer, [only] if only.is(jobs)),
        )
    };

    client.enqueue_all([Email, Email, Email]).await?;
    gives(3, "before the group's first worker")?;

    let consumer = Worker::new(GROUP).client(client.clone()).pull::<Email>().await?;
    let take = async || -> Outcome<_> { Ok(consumer.next(DEADLINE).await?.ok_or("no job came")?) };
    take().await?.ack().await?;
    let held = [take().await?, take().await?];
    client.create_group(QUEUE, "audit").await?;
    client.pause(QUEUE, GROUP).await?;
    client.enqueue_all([Email, Email, Email, Email]).await?;
    prometheus.expect(
        "the backlog is scraped",
        "min(rillwork_waiting_jobs{group='mailers'}) == 4",
        |it| !it.is_empty(),
    )?;
    gives(2, "while jobs run and none could start")?;

    for job in held {
        job.ack().await?;
    }
    consumer.close().await?;
    gives(0, "for a paused backlog")?;
    client.resume(QUEUE, GROUP).await?;
    gives(4, "once that is resumed, with no worker")?;
    client.delete_group(QUEUE, "audit").await?;
    Ok(client.pause(QUEUE, GROUP).await?)
}
