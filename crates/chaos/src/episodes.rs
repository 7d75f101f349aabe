//! Which jobs a run has, and in which calls they are enqueued.
//!
//! An *episode* is a few enqueue calls whose jobs exercise one feature. Episodes are spread among the ordinary jobs.
//! Limits set the pace of some, so their number goes by the length of the run, up to about half of all jobs.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use rillwork::Priority;

use crate::{
    clients::operator::{Plot, Scene},
    kinds::{CAP, MAX_BACKLOG, MAX_BATCH, Queue, RATE},
    workload::{GROUPS, Part, Role, Script, TENANTS},
};

const KEYS: u8 = 6;
const PRIORITIES: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Low];
const UNLIMITED: [Queue; 3] = [Queue::Narrow, Queue::Wide, Queue::Tracked];

type Episode = fn(&mut Rng, &mut Workload);

/// Each episode, with how many times it occurs in ten seconds of the run.
const EPISODES: [(Episode, u64); 25] = [
    (keyed, 40),
    (of_a_tenant, 10),
    (paused_tenant, 3),
    (capped, 10),
    (crowd, 1),
    (paced, 2),
    (unique, 40),
    (unique_until_started, 20),
    (freed, 10),
    (family, 80),
    (batch, 20),
    (stepped, 80),
    (cancelled, 80),
    (doomed_batch, 1),
    (metered, 5),
    (debounced, 10),
    (ranks, 3),
    (expiring, 3),
    (paused, 6),
    (overflow, 3),
    (rewound, 3),
    (batched, 5),
    (pulled, 20),
    (transacted, 60),
    (idempotent, 60),
];

/// The encore has as many episodes as this much of the run.
const ENCORE: Duration = Duration::from_secs(2);

/// For a job that has to be unfinished when the next call comes, on a busy machine too.
const LINGERS: Script = Script::Delayed { millis: 2000 };

#[derive(Default)]
pub(crate) struct Workload {
    /// By job number.
    pub(crate) parts: Vec<Part>,
    /// The job numbers of each enqueue call, in order, with any operator's scene around it. No call has follow-ups.
    pub(crate) calls: Vec<(Range<usize>, Option<Scene>)>,
    /// The first job of the encore, which uses every feature once the faults are over. Failovers can excuse breaches
    /// through most of a short run, but no fault excuses one in the encore.
    pub(crate) encore: usize,
}

impl Workload {
    /// Draws about `jobs` jobs: the last call may add a few more, and the encore comes on top.
    pub(crate) fn draw(rng: &mut Rng, jobs: usize, crashers: usize, length: Duration) -> Self {
        let episodes = episodes_for(length, rng);
        let (mut workload, mut played, mut crashed) = (Self::default(), 0, 0);
        let mut ordinary = 0;
        while workload.parts.len() < jobs {
            let count = workload.parts.len();
            // A crasher takes several leases to become a dead letter, so the first comes at once and none comes last.
            // An episode may take seconds, so those are not left for last either.
            if crashed < crashers && count * crashers >= crashed * jobs {
                workload.call([Part::new(Script::Aborts, either_plain(rng))]);
                crashed += 1;
            } else if played < episodes.len()
                && count * episodes.len() >= played * jobs * 9 / 10
                && ordinary * 2 >= count
            {
                episodes[played](rng, &mut workload);
                played += 1;
            } else {
                let size = if rng.u32(..100) < 3 { rng.usize(2..64) } else { 1 }.min(jobs - count);
                workload.call((0..size).map(|_| Part::new(Script::draw(rng), either_plain(rng))));
                ordinary += size;
            }
        }
        workload.encore = workload.parts.len();
        for episode in episodes_for(ENCORE, rng) {
            episode(rng, &mut workload);
        }
        workload
    }

    fn call(&mut self, parts: impl IntoIterator<Item = Part>) {
        let first = self.parts.len();
        self.parts.extend(parts);
        self.calls.push((first..self.parts.len(), None));
    }

    fn scene(&mut self, rng: &mut Rng, plot: Plot, parts: Vec<Part>) {
        let (first, group) = (self.parts.len(), rng.usize(..GROUPS.len()));
        self.parts.extend(parts);
        self.calls.push((first..self.parts.len(), Some(Scene { group, plot })));
    }
}

fn episodes_for(length: Duration, rng: &mut Rng) -> Vec<Episode> {
    let times = |count: u64| 0..(count * length.as_secs()).div_ceil(10);
    let mut episodes: Vec<_> =
        EPISODES.iter().flat_map(|&(each, count)| times(count).map(move |_| each)).collect();
    rng.shuffle(&mut episodes);
    episodes
}

fn either_plain(rng: &mut Rng) -> Queue {
    pick(rng, &[Queue::Narrow, Queue::Wide])
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A script that is never delayed, takes at most `millis`, and fails more often than an ordinary job's.
fn eventful(rng: &mut Rng, millis: u64) -> Script {
    match rng.u32(..20) {
        0 => Script::FailsAlways,
        1 => Script::FailsPermanently,
        2 => Script::Panics { times: 1 },
        3 => Script::Snoozes { millis },
        4..7 => Script::Fails { times: rng.u32(1..3) },
        7..10 => Script::Plain,
        _ => Script::Slow { millis: rng.u64(1..=millis) },
    }
}

fn ranked(rng: &mut Rng, queue: Queue, millis: u64) -> Part {
    Part { priority: pick(rng, &PRIORITIES), ..Part::new(eventful(rng, millis), queue) }
}

fn keyed(rng: &mut Rng, workload: &mut Workload) {
    let key = Some(rng.u8(..KEYS));
    for size in [4, 1, 1] {
        workload.call((0..size).map(|_| Part { key, ..ranked(rng, Queue::Keyed, 80) }));
    }
}

/// Jobs of one tenant, for more of its keys than it may run at once.
fn for_one_tenant(rng: &mut Rng, jobs: usize) -> Vec<Part> {
    let tenant = rng.u8(..TENANTS);
    (0..jobs)
        .map(|_| Part {
            key: Some(tenant + TENANTS * rng.u8(..4)),
            ..ranked(rng, Queue::Shared, 300)
        })
        .collect()
}

fn of_a_tenant(rng: &mut Rng, workload: &mut Workload) {
    for size in [8, 1] {
        workload.call(for_one_tenant(rng, size));
    }
}

fn paused_tenant(rng: &mut Rng, workload: &mut Workload) {
    let (parts, plot) = (for_one_tenant(rng, 4), pick(rng, &[Plot::Pause, Plot::TimedPause]));
    workload.scene(rng, plot, parts);
}

fn capped(rng: &mut Rng, workload: &mut Workload) {
    workload.call((0..16).map(|_| ranked(rng, Queue::Capped, 200)));
}

/// Jobs that are slow enough to reach the concurrency limit, even where a busy machine starts them far apart.
fn crowd(_: &mut Rng, workload: &mut Workload) {
    workload.call((0..2 * CAP).map(|_| Part::new(Script::Slow { millis: 600 }, Queue::Capped)));
}

/// More jobs than the rate allows in the window that is checked.
fn paced(_: &mut Rng, workload: &mut Workload) {
    workload.call((0..RATE * 5 / 2).map(|_| Part::new(Script::Plain, Queue::Paced)));
}

fn unique(rng: &mut Rng, workload: &mut Workload) {
    let role = Role::Unique { key: rng.u8(..KEYS) };
    for _ in 0..3 {
        workload.call([Part { role, ..Part::new(eventful(rng, 400), Queue::Tracked) }]);
    }
}

fn unique_until_started(rng: &mut Rng, workload: &mut Workload) {
    let role = Role::UniqueUntilStarted { key: rng.u8(..2) };
    for script in [Script::Slow { millis: 900 }, eventful(rng, 400), Script::Plain] {
        workload.call([Part { role, ..Part::new(script, Queue::Tracked) }]);
    }
}

fn freed(_: &mut Rng, workload: &mut Workload) {
    let role = Role::Freed { first: workload.parts.len() };
    workload.call([Part { role, ..Part::new(LINGERS, Queue::Tracked) }; 2]);
}

fn family(rng: &mut Rng, workload: &mut Workload) {
    let (from, to) = (rng.usize(..UNLIMITED.len()), rng.usize(1..UNLIMITED.len()));
    let target = UNLIMITED[(from + to) % UNLIMITED.len()];
    parent(workload, Part::new(eventful(rng, 300), UNLIMITED[from]), target);
}

fn parent(workload: &mut Workload, part: Part, target: Queue) {
    workload.call([Part { role: Role::Parent { target }, ..part }]);
    let child = |group| Part { role: Role::Child { group }, ..Part::new(Script::Plain, target) };
    workload.parts.extend((0..GROUPS.len()).map(child));
}

fn batch(rng: &mut Rng, workload: &mut Workload) {
    let members = rng.usize(1..12);
    let jobs = (0..members).map(|_| Part::new(eventful(rng, 600), pick(rng, &UNLIMITED)));
    workload.call(jobs.chain([callback(members)]));
}

/// Even the shortest run must have a callback that is told of a dead job.
fn doomed_batch(rng: &mut Rng, workload: &mut Workload) {
    workload.call([Part::new(Script::FailsPermanently, either_plain(rng)), callback(1)]);
}

fn callback(members: usize) -> Part {
    Part { role: Role::Callback { members }, ..Part::new(Script::Plain, Queue::Tracked) }
}

fn stepped(rng: &mut Rng, workload: &mut Workload) {
    let script = if rng.bool() { Script::Fails { times: 2 } } else { eventful(rng, 800) };
    workload.call([Part { role: Role::Stepped, ..Part::new(script, pick(rng, &UNLIMITED)) }]);
}

fn cancelled(rng: &mut Rng, workload: &mut Workload) {
    let part = match rng.u32(..6) {
        0 => Part { key: Some(rng.u8(..KEYS)), ..ranked(rng, Queue::Keyed, 80) },
        1 => ranked(rng, Queue::Capped, 200),
        2 | 3 => Part::new(Script::Delayed { millis: rng.u64(1..100) }, Queue::Tracked),
        _ => Part::new(eventful(rng, 200), Queue::Tracked),
    };
    let after_millis = if rng.bool() { 0 } else { rng.u64(..100) };
    workload.call([Part { role: Role::Cancelled { after_millis }, ..part }]);
}

fn metered(rng: &mut Rng, workload: &mut Workload) {
    let keys = [rng.u8(..KEYS), rng.u8(..KEYS)];
    let with_key = |key| Part { key: Some(key), ..ranked(rng, Queue::Metered, 20) };
    workload.call(keys.repeat(6).into_iter().map(with_key));
}

fn debounced(rng: &mut Rng, workload: &mut Workload) {
    let role = Role::Debounced { first: workload.parts.len() };
    let part = Part { role, ..Part::new(LINGERS, Queue::Metered) };
    workload.call((0..3).map(|_| Part { priority: pick(rng, &PRIORITIES), ..part }));
}

/// Tests strict priority. The least urgent jobs come first, and all are there before the paused group takes any.
fn ranks(rng: &mut Rng, workload: &mut Workload) {
    let six = |&priority| [priority; 6];
    let part = |priority| Part { priority, ..Part::new(eventful(rng, 10), Queue::Ranked) };
    let parts = PRIORITIES.iter().rev().flat_map(six).map(part).collect();
    workload.scene(rng, Plot::Pause, parts);
}

/// The short deadlines pass in one group's pause, and amid the other group's retries.
fn expiring(rng: &mut Rng, workload: &mut Workload) {
    let part = |(script, after_millis)| Part {
        role: Role::Expiring { after_millis },
        ..Part::new(script, Queue::Ranked)
    };
    let day = 24 * 3600 * 1000;
    let jobs = [(Script::Fails { times: 2 }, 100), (Script::Plain, 100), (Script::Plain, day)];
    workload.scene(rng, Plot::Pause, jobs.map(part).into());
}

fn paused(rng: &mut Rng, workload: &mut Workload) {
    let parts = (0..6).map(|_| Part::new(eventful(rng, 300), Queue::Paused)).collect();
    let plot = pick(rng, &[Plot::Pause, Plot::TimedPause]);
    workload.scene(rng, plot, parts);
}

/// More jobs than the backlog has room for, and more deaths than there is room for letters.
fn overflow(rng: &mut Rng, workload: &mut Workload) {
    let part = |index| {
        let script = if index % 2 == 0 { Script::FailsPermanently } else { eventful(rng, 50) };
        Part::new(script, Queue::Bounded)
    };
    let parts = (0..MAX_BACKLOG * 3 / 2).map(part).collect();
    workload.scene(rng, Plot::Caps, parts);
}

/// The rewind finds jobs that are done, dead, cancelled, and often waiting for a retry.
fn rewound(rng: &mut Rng, workload: &mut Workload) {
    let scripts = [Script::Plain, Script::FailsPermanently, Script::FailsAlways];
    let mut parts: Vec<_> = scripts.map(|script| Part::new(script, Queue::Rewound)).into();
    parts.extend((0..4).map(|_| Part::new(eventful(rng, 30), Queue::Rewound)));
    let role = Role::Cancelled { after_millis: rng.u64(..40) };
    parts.push(Part { role, ..Part::new(Script::Fails { times: 2 }, Queue::Rewound) });
    workload.scene(rng, Plot::Rewind, parts);
}

/// Enough jobs to give a batch handler full batches, with outcomes that differ.
fn batched(rng: &mut Rng, workload: &mut Workload) {
    let part = |_| match eventful(rng, 100) {
        Script::Slow { .. } | Script::Panics { .. } => Part::new(Script::Plain, Queue::Batched),
        script => Part::new(script, Queue::Batched),
    };
    workload.call((0..4 * MAX_BATCH).map(part));
}

fn pulled(rng: &mut Rng, workload: &mut Workload) {
    workload.call((0..2).map(|_| Part::new(eventful(rng, 20), Queue::Pulled)));
    parent(workload, Part::new(eventful(rng, 20), Queue::Pulled), either_plain(rng));
}

/// A bulk that spans queues and shards, whose jobs have often ended when it is sent again.
fn idempotent(rng: &mut Rng, workload: &mut Workload) {
    let role = Role::Idempotent { pause_millis: rng.u64(..1500) };
    workload.call((0..rng.u8(1..=4)).map(|_| {
        let script = match rng.u8(..6) {
            0 => Script::Delayed { millis: rng.u64(1..500) },
            _ => eventful(rng, 100),
        };
        Part { role, ..Part::new(script, pick(rng, &UNLIMITED)) }
    }));
}

/// SQL transactions that follow each other, with jobs of one key or tenant among others. Some are rolled back.
fn transacted(rng: &mut Rng, workload: &mut Workload) {
    let (queue, key) = (pick(rng, &[Queue::Keyed, Queue::Shared]), Some(rng.u8(..KEYS)));
    let mut parts = Vec::new();
    for transaction in 0..rng.u8(1..=3) {
        let role = Role::Transacted { transaction, commits: rng.u8(..5) > 0 };
        for _ in 0..rng.u8(1..=4) {
            let part = match rng.u8(..6) {
                0 => Part::new(Script::Delayed { millis: rng.u64(1..1500) }, either_plain(rng)),
                1 | 2 => Part { key, ..ranked(rng, queue, 30) },
                _ => Part::new(eventful(rng, 300), pick(rng, &UNLIMITED)),
            };
            parts.push(Part { role, ..part });
        }
    }
    workload.call(parts);
}
