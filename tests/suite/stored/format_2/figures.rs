//! A group's counts and times by the minute.

use std::{
    collections::HashMap,
    time::{Duration, UNIX_EPOCH},
};

use rillwork::Minute;

use super::{jobs::PARTS, stage::Stage};
use crate::{
    compose::fixtures::HOUR,
    support::{GROUP, drain},
};

pub(super) async fn build(stage: &Stage<'_>) {
    for name in ["done a", "done b", "done c", "dead"] {
        stage.part(name, |job| job).await;
    }
    drain(stage.worker()).await;
}

/// Only the last day can be read. So this gives the stored minutes later numbers, and leaves their figures as they are.
fn bring_forward(stage: &Stage<'_>) {
    let server = stage.server;
    let [history, times] =
        ["history", "times"].map(|name| stage.key(PARTS, &format!("group:{GROUP}:{name}")));
    let rows: Vec<String> = server.query(&["HVALS", &history]);
    let periods: HashMap<String, Vec<u8>> = server.query(&["HGETALL", &times]);
    server.run(&["DEL", &history, &times]);
    let now = u32::try_from(UNIX_EPOCH.elapsed().unwrap().as_secs() / 60).unwrap();

    for (minute, row) in (0..).map(|back| now - back).zip(rows) {
        let row = format!("{minute} {}", row.split_once(' ').unwrap().1);
        server.run(&["HSET", &history, &(minute % 1440).to_string(), &row]);
    }
    let minutes = periods.into_iter().filter(|(field, _)| field.starts_with("1:"));
    for (minute, (_, mut row)) in (0..).map(|back| now - back).zip(minutes) {
        // After the markers of a list and of a 4-byte number.
        row[2..6].copy_from_slice(&minute.to_be_bytes());
        let field = format!("1:{}", minute % 73);
        server.run(&["HSET".as_bytes(), times.as_bytes(), field.as_bytes(), &row]);
    }
}

pub(super) async fn read(stage: &Stage<'_>) {
    bring_forward(stage);
    let minutes = stage.client.history(PARTS, GROUP, HOUR).await.unwrap();
    let sum = |count: fn(&Minute) -> u64| minutes.iter().map(count).sum::<u64>();
    assert_eq!([sum(Minute::done), sum(Minute::failed), sum(Minute::dead)], [3, 1, 1]);

    let periods = stage.client.timings(PARTS, GROUP, HOUR).await.unwrap();
    assert_eq!(periods.iter().map(|it| it.waiting().count()).sum::<u64>(), 4);
    assert_eq!(periods.iter().map(|it| it.running().count()).sum::<u64>(), 4);
    let longest = periods.iter().filter_map(|it| it.running().quantile(1.0)).max().unwrap();
    assert!(longest < Duration::from_secs(10), "{longest:?}");
}
