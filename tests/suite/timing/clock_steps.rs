//! The server's clock steps back an hour. Each test writes what that leaves in Redis: times that lie
//! an hour ahead.

use rillwork::{Limits, NewJob};
use testbed::Server;

use super::{BEAT, NAME, Ticks, every, ticked_worker};
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, server_and_client, worker},
};

const STEP: &str = "3600000";

fn of_group(key: &str) -> String {
    format!("rill:{{{QUEUE}}}:group:{GROUP}:{key}")
}

async fn goes_on_after(limits: Limits, is_in_format_1: bool, step: impl Fn(&Server)) {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    if is_in_format_1 {
        begin_in_format_1(&server, QUEUE);
    }
    client.enqueue_all((0..1000).map(|n| NewJob::new(Task(n)).key("same"))).await.unwrap();
    let running =
        Running::start(worker(&client).limits(QUEUE, limits).register(seen.clone())).await;
    seen.reaches(3).await;
    step(&server);
    seen.reaches(seen.len() + 10).await;
    running.stop().await;
}

#[tokio::test]
async fn a_rate_limit_goes_on() {
    goes_on_after(Limits::new().rate(1, BEAT), false, |server| {
        server.run(&["HINCRBYFLOAT", &of_group("state"), "ready_at", STEP]);
    })
    .await;
}

#[tokio::test]
async fn a_keys_rate_limit_goes_on() {
    const SHIFT: &str = r"
        local name, later = '\7\0\4same', redis.call('TIME')[1] * 1000 + ARGV[1]
        local record = redis.call('HGET', KEYS[1], name)
        local extras_at = select(8, struct.unpack('>I4I4I6I6I6Hc0Hc0', record))
        local unlisted = record:sub(1, 8) .. struct.pack('>I6', 0) .. record:sub(15, extras_at - 1)
        redis.call('HSET', KEYS[1], name, unlisted .. cmsgpack.pack({ later, 0, 0, 0, false }))
        redis.call('ZADD', KEYS[2], later, 'l' .. name)
        redis.call('HINCRBY', KEYS[3], 'audited', ARGV[1])";
    goes_on_after(Limits::new().per_key_rate(1, BEAT), false, |server| {
        let [lines, timers, state] = ["turns:lines", "turns:timers", "state"].map(of_group);
        server.run(&["EVAL", SHIFT, "3", &lines, &timers, &state, STEP]);
    })
    .await;
}

#[tokio::test]
async fn a_keys_rate_limit_goes_on_in_format_1() {
    const SHIFT: &str = "
        local record = { struct.unpack('>I4I4I4Bd', redis.call('HGET', KEYS[1], 'same')) }
        record[5] = record[5] + ARGV[1]
        redis.call('HSET', KEYS[1], 'same', struct.pack('>I4I4I4Bd', unpack(record, 1, 5)))
        redis.call('ZADD', KEYS[2], 'XX', 'INCR', ARGV[1], 'same')
        redis.call('HINCRBY', KEYS[3], 'audited', ARGV[1])";
    goes_on_after(Limits::new().per_key_rate(1, BEAT), true, |server| {
        let [keys, cooling, state] = ["keys", "cooling", "state"].map(of_group);
        server.run(&["EVAL", SHIFT, "3", &keys, &cooling, &state, STEP]);
    })
    .await;
}

#[tokio::test]
async fn an_interval_schedule_goes_on() {
    let ((server, client), ticks) = (server_and_client().await, Ticks::new());
    let running = Running::start(ticked_worker(&client, &ticks).schedule(every(BEAT))).await;
    ticks.reaches(2).await;
    server.run(&["ZINCRBY", "rill:{task}:schedules", STEP, NAME]);
    server.run(&["HINCRBY", "rill:{task}:meta", "tidied", STEP]);
    server.run(&["HINCRBY", &of_group("state"), "tidied", STEP]);
    ticks.reaches(ticks.len() + 5).await;
    running.stop().await;
}
