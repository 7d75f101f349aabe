//! Which jobs a run has, and in which calls they are enqueued.
//!
//! Jobs that use a feature come in episodes, spread among the ordinary ones. Limits set the pace of
//! some, so their number goes by the length of the run.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use rillwork::Priority;

use crate::{
    kinds::{CAP, Queue, RATE},
    workload::{GROUPS, Part, Role, Script},
};

const KEYS: u8 = 6;
const PRIORITIES: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Low];
const UNLIMITED: [Queue; 3] = [Queue::Narrow, Queue::Wide, Queue::Tracked];

type Episode = fn(&mut Rng, &mut Workload);

/// Each with how many of it ten seconds have.
const EPISODES: [(Episode, u64); 9] = [
    (keyed, 40),
    (capped, 10),
    (crowd, 1),
    (paced, 2),
    (unique, 40),
    (family, 80),
    (batch, 20),
    (stepped, 80),
    (cancelled, 80),
];

/// The encore has as many episodes as this much of the run.
const ENCORE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Workload {
    /// By job number.
    pub(crate) parts: Vec<Part>,
    /// The jobs of each call, in order. Follow-ups are in none.
    pub(crate) calls: Vec<Range<usize>>,
    /// The first job of the encore, which uses every feature once the faults are over. Failovers can
    /// excuse most of a short run, and nothing excuses these.
    pub(crate) encore: usize,
}

impl Workload {
    /// The last call may take it a little past `jobs`, and the encore comes on top.
    pub(crate) fn draw(rng: &mut Rng, jobs: usize, crashers: usize, length: Duration) -> Self {
        let episodes = episodes_for(length, rng);
        let (mut workload, mut played, mut crashed) = (Self::default(), 0, 0);
        let mut ordinary = 0;
        while workload.parts.len() < jobs {
            let count = workload.parts.len();
            // A crasher takes several leases to be found out, so the first comes at once and none
            // comes last. Nor does an episode, which may take seconds.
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
        self.calls.push(first..self.parts.len());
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

/// Is never delayed, takes at most `millis`, and fails more often than an ordinary job.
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

fn capped(rng: &mut Rng, workload: &mut Workload) {
    workload.call((0..16).map(|_| ranked(rng, Queue::Capped, 200)));
}

/// Slow enough to fill the cap even where a busy machine starts jobs far apart.
fn crowd(_: &mut Rng, workload: &mut Workload) {
    workload.call((0..2 * CAP).map(|_| Part::new(Script::Slow { millis: 600 }, Queue::Capped)));
}

/// More than the rate allows in the window that is checked.
fn paced(_: &mut Rng, workload: &mut Workload) {
    workload.call((0..RATE * 5 / 2).map(|_| Part::new(Script::Plain, Queue::Paced)));
}

fn unique(rng: &mut Rng, workload: &mut Workload) {
    let role = Role::Unique { key: rng.u8(..KEYS) };
    for _ in 0..3 {
        workload.call([Part { role, ..Part::new(eventful(rng, 400), Queue::Tracked) }]);
    }
}

fn family(rng: &mut Rng, workload: &mut Workload) {
    let (from, to) = (rng.usize(..UNLIMITED.len()), rng.usize(1..UNLIMITED.len()));
    let target = UNLIMITED[(from + to) % UNLIMITED.len()];
    let role = Role::Parent { target };
    workload.call([Part { role, ..Part::new(eventful(rng, 300), UNLIMITED[from]) }]);
    let child = |group| Part { role: Role::Child { group }, ..Part::new(Script::Plain, target) };
    workload.parts.extend((0..GROUPS.len()).map(child));
}

fn batch(rng: &mut Rng, workload: &mut Workload) {
    let members = rng.usize(1..12);
    let callback =
        Part { role: Role::Callback { members }, ..Part::new(Script::Plain, Queue::Tracked) };
    let jobs = (0..members).map(|_| Part::new(eventful(rng, 600), pick(rng, &UNLIMITED)));
    workload.call(jobs.chain([callback]));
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
