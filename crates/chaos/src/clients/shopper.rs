//! Places [orders](crate::orders) while the faults go on and just after, pays or cancels them, and awaits their results.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::Result;
use fastrand::Rng;
use rillwork::{Cancellation, Client, ErrorKind, Job, JobHandle, Replay};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{follower, producer::Forecast};
use crate::{
    check::TRANSIT,
    ledger::{Fate, Incident},
    orders::{Course, Fulfil, Purchase, QUEUES, Ship, payment_for},
    servers::Topology,
    time::{Span, micros, now},
    workload::{GROUPS, PRIMARY},
};

const GAP: Duration = Duration::from_millis(100);
/// How many orders are placed after the faults, when no lost write can excuse a breach.
const ENCORE: usize = 18;
/// How long to wait for an order's result, or to repeat a call. That is ample for an order to meet several faults, and
/// for the library's periodic check of a workflow's children to find that one is lost.
const PATIENCE: Duration = Duration::from_secs(150);
/// How long a child that loses its race can live. By then its parent has cancelled it, even if the first worker to try
/// died meanwhile.
const LONGEST_CHILDHOOD: Duration = Duration::from_secs(30);

/// Places orders and gives what became of each. Where there are replicas, `client` must confirm its writes, so that a
/// failover loses no order and no signal.
pub(crate) async fn shop(client: Client, mut rng: Rng, forecast: Arc<Forecast>) -> Vec<Purchase> {
    let (mut tasks, mut numbers) = (JoinSet::new(), 0..);
    let mut place = || {
        let number = numbers.next().unwrap_or_default();
        let (course, pays_after) = (Course::of(number, &mut rng), rng.u64(..500));
        tasks.spawn(buy(
            client.clone(),
            Fulfil { number, course },
            Duration::from_millis(pays_after),
        ));
    };
    while forecast.time_left() > 0 {
        place();
        // Slows down while a fault overruns. A wipe waits for the backlog to clear, which on a busy machine it never
        // would at the full pace.
        sleep(GAP + forecast.overrun() / 50).await;
    }
    sleep(Duration::from_micros(TRANSIT) + GAP).await;
    (0..ENCORE).for_each(|_| place());
    tasks.join_all().await.into_iter().flatten().collect()
}

async fn buy(client: Client, order: Fulfil, pays_after: Duration) -> Option<Purchase> {
    let (Fulfil { number, course }, from) = (order, now());
    // A failed enqueue is sent again though it may have been stored, so a unique key keeps out a second copy.
    let enqueue = || {
        client
            .enqueue(Fulfil { number, course })
            .unique(number.to_string())
            .unique_for(4 * PATIENCE)
    };
    let Some(handle) = insist(enqueue).await else {
        eprintln!("Order {number} could not be placed, so no rule judges it");
        return None;
    };
    let (pay, cancel) = (pay(&handle, number, course, pays_after), cancel(&handle, course));
    let fate = async || {
        let result = follower::ask(|| follower::result(&handle));
        timeout(PATIENCE, result).await.unwrap_or(Fate::Unfinished)
    };
    let ((), cancelled_at, first_fate) = tokio::join!(pay, cancel, fate());
    let was_replayed = course == Course::Replayed && first_fate == Fate::Dead;
    let fate = if was_replayed {
        let letters = client.dead_letters(handle.queue(), GROUPS[PRIMARY]);
        insist(|| letters.replay_as(handle.id(), Replay::Resume)).await;
        fate().await
    } else {
        first_fate
    };
    Some(Purchase { number, course, life: Span::since(from), cancelled_at, was_replayed, fate })
}

async fn pay(handle: &JobHandle<u64>, number: u64, course: Course, after: Duration) {
    if course != Course::Unpaid {
        sleep(after).await;
        insist(|| handle.signal("paid", payment_for(number)).id("only")).await;
    }
}

async fn cancel(handle: &JobHandle<u64>, course: Course) -> Option<u64> {
    let Course::Cancelled { after_millis } = course else { return None };
    sleep(Duration::from_millis(after_millis)).await;
    (insist(|| handle.cancel()).await? == Cancellation::Cancelled).then(now)
}

/// Repeats a call until it succeeds. Gives `None` after `PATIENCE`, or if a wipe has taken the job or its queue.
async fn insist<T, F: IntoFuture<Output = rillwork::Result<T>>>(call: impl Fn() -> F) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match call().await.map_err(|error| error.kind()) {
            Ok(value) => return Some(value),
            Err(ErrorKind::UnknownJob | ErrorKind::UnknownQueue) => break,
            Err(_) => sleep(GAP).await,
        }
    }
    None
}

/// Cancels the children that are still suspended though every order has ended, if a loss may have taken their parent's
/// record of them. On a cluster, a child can be on another node than its parent and survive that node's loss. A
/// standalone server loses both together, unless a worker was just carrying the child to its queue.
pub(crate) async fn cancel_orphans(
    client: &Client,
    topology: Topology,
    incidents: &[Incident],
) -> Result<()> {
    let exposure = match topology {
        Topology::Cluster => micros(LONGEST_CHILDHOOD),
        Topology::Standalone => TRANSIT,
        Topology::Sentinel => return Ok(()),
    };
    for child in &client.suspended(Ship::KIND, GROUPS[PRIMARY]).limit(1000).await? {
        let born = micros(child.enqueued_at().duration_since(UNIX_EPOCH)?);
        let exposed = Span { from: born - TRANSIT, to: born + exposure };
        if incidents.iter().any(|incident| incident.is_loss_in(exposed)) {
            eprintln!("Cancelling {}, whose parent met a loss", child.id());
            child.handle().cancel().await?;
        }
    }
    Ok(())
}

/// Purges the orders' dead letters, since a dead workflow keeps its Redis keys for as long as its letter is there.
pub(crate) async fn purge_letters(client: &Client) -> Result<()> {
    for queue in QUEUES {
        client.dead_letters(queue, GROUPS[PRIMARY]).purge_all().await?;
    }
    Ok(())
}
