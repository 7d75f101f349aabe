//! The charts of waiting and running time.

use crate::support::{GROUP, QUEUE, Site};

/// Gives a group this many attempts that have waited for the time of one code, and run for that of another.
fn store_times(site: &Site, queue: &str, attempts: u32, [waiting, running]: [u32; 2]) {
    let script = format!(
        "for _, length in ipairs({{1, 5, 20}}) do \
           local number = math.floor((redis.call('TIME')[1] / 60 - 30) / length) \
           local row = cmsgpack.pack({{number, {{[{waiting}] = {attempts}, [{running}] = {attempts}}}}}) \
           redis.call('HSET', KEYS[1], length .. ':' .. number % 73, row) \
         end"
    );
    site.server.run(&["EVAL", &script, "1", &format!("rill:{{{queue}}}:group:{GROUP}:times")]);
}

#[tokio::test]
async fn the_percentiles_are_of_one_queue_or_of_all_attempts_together() {
    let site = Site::start().await;
    for (queue, attempts, codes) in [(QUEUE, 95, [50, 256]), ("slow", 5, [82, 288])] {
        site.client.create_group(queue, GROUP).await.unwrap();
        store_times(&site, queue, attempts, codes);
    }
    for (range, minutes) in [("1h", 1), ("6h", 5), ("24h", 20)] {
        site.get(&format!("/queues?range={range}")).await.says(&[
            "Waiting time 9ms p50, 2.4s p99",
            &format!("{minutes} min: p50 9ms, p99 2.4s"),
            "Running time 36ms p50, 9.4s p99",
        ]);
        site.get(&format!("/queue?queue=slow&range={range}"))
            .await
            .says(&["Waiting time 2.4s p50, 2.4s p99"]);
    }
}

#[tokio::test]
async fn a_workers_times_fill_the_empty_charts() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.get("/queue?queue=task").await.says(&["No job was timed in the last 1h"]);
    site.run([""]).await;
    site.get("/queue?queue=task").await.says(&["Running time"]).lacks("No job was timed");
}
