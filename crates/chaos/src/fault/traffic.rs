//! Faults of single commands, at the proxy.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use testbed::{Fault, FaultHandle, Proxy, Request};

use super::Stage;
use crate::{
    ledger::Effect,
    servers::Servers,
    time::{Span, now},
    workload::MARK,
};

/// How long to wait for the commands to strike. In a run with few jobs, some may never come.
const PATIENCE: Duration = Duration::from_secs(2);

/// A fault strikes one command of each of these sorts.
const VICTIMS: [fn(&Request<'_>) -> bool; 6] = [
    is_enqueue,
    is_from_a_relay,
    |request| request.is("XREADGROUP"),
    |request| request.is("XACK"),
    // A retry, a hand-back or a dead letter.
    |request| {
        request.contains(MARK)
            && !(is_enqueue(request) || is_from_a_relay(request) || is_under_a_key(request))
    },
    |request| request.is("EVALSHA") && !request.contains(MARK),
];

/// A fault also strikes commands of these sorts if they come by, but does not wait for them.
const BYSTANDERS: [fn(&Request<'_>) -> bool; 2] = [is_claim, is_under_a_key];

fn is_enqueue(request: &Request<'_>) -> bool {
    request.contains(MARK) && (request.contains(":sent:") || request.is("XADD"))
}

/// Knows a relay's send by one argument: 30 days in milliseconds, for which the shard remembers the relay's progress.
fn is_from_a_relay(request: &Request<'_>) -> bool {
    request.contains(MARK) && request.contains("2592000000")
}

fn is_claim(request: &Request<'_>) -> bool {
    request.args().get(3).is_some_and(|key| key.starts_with(b"rill:once:"))
}

/// Knows an enqueue with an idempotency key by its `plan` argument, which has 13 bytes for each job that follows it.
fn is_under_a_key(request: &Request<'_>) -> bool {
    let [_, _, _, _, _, _, plan, jobs @ ..] = request.args() else { return false };
    request.contains(MARK) && plan.len() == 13 * jobs.len() && plan.starts_with(&[0; 3])
}

pub(super) fn drop_commands(stage: &mut Stage<'_>, fault: Fault) {
    let (proxy, from) = (proxy(stage), now());
    for bystander in BYSTANDERS {
        proxy.fail_on(fault, bystander);
    }
    wait_for(proxy, &VICTIMS.map(|victim| proxy.fail_on(fault, victim)));
    stage.record(Span::since(from), Effect::Outage);
}

/// Holds back an enqueue and a relay's send and cuts their connections, so that each arrives after its own resend.
pub(super) fn delay_enqueue(stage: &mut Stage<'_>) {
    let proxy = proxy(stage);
    let arm = |victim| proxy.fail_on(Fault::HoldAndCut, victim);
    let (bystanders, held) = (BYSTANDERS.map(arm), [is_enqueue, is_from_a_relay].map(arm));
    wait_for(proxy, &held);
    sleep(stage.some_millis(20, 500));
    held.iter().chain(&bystanders).filter(|held| held.fired()).for_each(FaultHandle::release);
}

fn proxy<'a>(stage: &Stage<'a>) -> &'a Proxy {
    let Servers::Standalone(_, proxy) = stage.servers else { unreachable!("it has no proxy") };
    proxy
}

fn wait_for(proxy: &Proxy, faults: &[FaultHandle]) {
    let start = Instant::now();
    while start.elapsed() < PATIENCE && !faults.iter().all(FaultHandle::fired) {
        sleep(Duration::from_millis(10));
    }
    proxy.disarm();
}
