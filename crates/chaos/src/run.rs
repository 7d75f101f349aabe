//! One run, from starting the servers to the finished ledger.

use std::{
    env,
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use rillwork::{Client, Confirm, Job, JobState, Jobs};
use testbed::{DEADLINE, ServerBinary, wait_until};
use tokio::{runtime::Runtime, sync::watch, time::sleep};

use crate::{
    clients::{
        eraser,
        follower::Follower,
        mover,
        operator::Operator,
        producer::{self, Forecast},
        relays::{self, Site},
        shopper,
        stager::Stager,
        upgrader,
    },
    database,
    episodes::Workload,
    fault::{self, CALM, Kind, Stage},
    kinds::{Queue, order_in, places},
    ledger::{DeadCount, Ledger, Leftover, Letter, Operations, Sql},
    options::Options,
    orders::{self, AFTERMATH, Notify, ORDER_JOB},
    residue,
    servers::{Servers, Topology},
    time::{Span, now},
    witness,
    workers::{effects, fleet::Fleet, journal},
    workload::{GROUPS, PRIMARY, TICK_JOB},
};

const FAULTS_PER_CRASHER: usize = 15;
const SMALL_BACKLOG: u64 = 100;
/// How long the workers get to clear their backlog before a wipe. That is ample for a slow machine, since the producers
/// slow down for as long as a fault overruns.
const CATCH_UP_LIMIT: Duration = Duration::from_mins(5);
/// For how long the count of unfinished jobs may fail to fall before they are taken to be stuck. It does stand still
/// for the several leases that a crasher takes to become a dead letter.
const STUCK_AFTER: Duration = Duration::from_mins(1);

pub(crate) fn run(options: &Options, dir: &Path) -> Result<Ledger> {
    println!("Running on {}", ServerBinary::find()?);
    let servers = Servers::start(options.topology);
    upgrader::begin_in_format_1(&servers)?;
    let runtime = Runtime::new()?;
    runtime.block_on(database::create(dir))?;
    let fleet = Mutex::new(Fleet::start(env::current_exe()?, servers.url(), dir.to_owned()));
    let mut ledger = thread::scope(|scope| {
        // Dropping `_alive` ends the thread below, also when `drive` panics.
        let (_alive, ended) = mpsc::channel::<()>();
        let fleet = &fleet;
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(10))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                fleet.lock().tend();
            }
        });
        drive(options, &servers, fleet, &runtime, dir)
    })?;

    ledger.sql.effects = runtime.block_on(effects::read(dir))?;
    let mut fleet = fleet.into_inner();
    ledger.incidents.append(&mut fleet.incidents);
    ledger.incidents.sort_by_key(|incident| incident.span.from);
    ledger.mishaps = fleet.mishaps;
    for (worker, group) in fleet.roster {
        let (runs, notes) = journal::read(dir, worker, group)?;
        ledger
            .runs
            .extend(runs.into_iter().filter(|run| ![TICK_JOB, ORDER_JOB].contains(&run.job)));
        ledger.notes.extend(notes);
    }
    Ok(ledger)
}

fn drive(
    options: &Options,
    servers: &Servers,
    fleet: &Mutex<Fleet>,
    runtime: &Runtime,
    dir: &Path,
) -> Result<Ledger> {
    let mut rng = Rng::with_seed(options.seed);
    let plan = fault::plan(&mut rng.fork(), options.topology, options.faults);
    let crashers = options.faults.div_ceil(FAULTS_PER_CRASHER);
    let length = plan.iter().map(|kind| kind.expected_time()).sum();
    let workload = Workload::draw(&mut rng.fork(), options.jobs as usize, crashers, length);
    let confirm = match options.topology {
        Topology::Standalone => Confirm::none(),
        Topology::Sentinel | Topology::Cluster => Confirm::replicas(1),
    };

    let url = servers.url();
    let inspector = runtime.block_on(Client::connect(&url))?;
    runtime.block_on(wait_for_workers(&inspector))?;
    runtime.block_on(inspector.set_retention(Queue::Narrow.name(), Duration::from_secs(1)))?;
    let producers = runtime.block_on(producer::connect(&url, confirm))?;

    let (began, (stop_watching, stop)) = (now(), watch::channel(()));
    let forecast = Arc::new(Forecast::new(length));
    let follower = Arc::new(Follower::new(runtime.block_on(Client::connect(&url))?));
    let operator = Arc::new(Operator::new(runtime.block_on(Client::connect(&url))?));
    let watching = runtime.spawn(witness::watch(inspector.clone(), stop));
    let shopper = runtime.block_on(producer::connect_sealing(&url, confirm))?;
    let shopping = shopper::shop(shopper, rng.fork(), Arc::clone(&forecast));
    let shopping = runtime.spawn(shopping);
    let stager = Arc::new(runtime.block_on(async { Stager::new(&producers[1], dir) }));
    let (stop_relaying, stop) = watch::channel(());
    let site = Site { url: url.clone(), confirm, dir: dir.to_owned() };
    let relaying = relays::run_and_trouble(site, rng.fork(), Arc::clone(&forecast), stop);
    let relaying = runtime.spawn(relaying);
    let producing = producer::produce(
        producers,
        workload,
        rng.fork(),
        Arc::clone(&forecast),
        Arc::clone(&follower),
        Arc::clone(&operator),
        Arc::clone(&stager),
    );
    let producing = runtime.spawn(producing);
    let upgrading = runtime.spawn(upgrader::upgrade_in_turn(inspector.clone(), length));
    let (stop_moving, stop) = watch::channel(());
    // No jobs are moved on a cluster, where a failover can lose a job that has just come from another node.
    let moving = (options.topology != Topology::Cluster)
        .then(|| runtime.spawn(mover::move_to_and_fro(inspector.clone(), stop)));
    let erasing = eraser::erase_in_rounds(
        runtime.block_on(Client::builder().url(&url).confirm(confirm).connect())?,
        rng.fork(),
        stop_moving.subscribe(),
    );
    let erasing = runtime.spawn(erasing);
    let catch_up = &|| runtime.block_on(wait_for_small_backlog(&inspector));
    let mut stage =
        Stage { servers, catch_up, fleet, rng, incidents: Vec::new(), letters: Vec::new() };
    let faults = inject(&mut stage, &plan, &forecast);
    let (enqueues, repetitions) = runtime.block_on(producing)??;
    drop(stop_relaying);
    let relays_caught = runtime.block_on(relaying)??;
    let sql =
        Sql { rows_left: runtime.block_on(stager.rows_left())?, relays_caught, ..Sql::default() };
    runtime.block_on(upgrading)??;
    drop(stop_moving);
    let moved = moving.map(|moving| runtime.block_on(moving)).transpose()?.transpose()?;
    let mut erasures = runtime.block_on(erasing)??;
    runtime.block_on(eraser::look_for_copies(&inspector, servers, &mut erasures))?;
    let operations = Operations { moved, erasures, ..runtime.block_on(operator.finish())? };

    let purchases = runtime.block_on(shopping)?;
    runtime
        .block_on(shopper::cancel_orphans(&inspector, options.topology, &stage.incidents))
        .context("cannot cancel the orphans")?;

    runtime.block_on(wait_for_drain(&inspector));
    runtime.block_on(shopper::purge_letters(&inspector)).context("cannot purge the dead orders")?;
    let residue = residue::wait_and_list(servers);
    wait_until("the workers to shut down", || fleet.lock().disband());
    drop(stop_watching);
    let (cancels, words) = runtime.block_on(follower.finish());
    let Stage { incidents, mut letters, .. } = stage;
    letters.extend(runtime.block_on(dead_letters(&inspector)).context("cannot read dead letters")?);
    Ok(Ledger {
        leftovers: runtime.block_on(leftovers(&inspector)).context("cannot count what is left")?,
        dead_counts: runtime
            .block_on(dead_counts(&inspector))
            .context("cannot count dead letters")?,
        testimony: runtime.block_on(watching)?,
        span: Span::since(began),
        enqueues,
        repetitions,
        letters,
        cancels,
        words,
        operations,
        sql,
        purchases,
        residue,
        faults,
        incidents,
        ..Ledger::default()
    })
}

fn inject(stage: &mut Stage<'_>, plan: &[&Kind], forecast: &Forecast) -> Vec<(&'static str, Span)> {
    let mut later: Duration = plan.iter().map(|kind| kind.expected_time()).sum();
    let mut faults = Vec::new();
    for (number, kind) in (1..).zip(plan) {
        later = later.saturating_sub(kind.expected_time());
        forecast.correct(kind.expected_time(), later);
        thread::sleep(CALM);
        eprintln!("Fault {number} of {}: {}", plan.len(), kind.name);
        let from = now();
        (kind.inject)(stage);
        faults.push((kind.name, Span::since(from)));
    }
    thread::sleep(CALM);
    forecast.end();
    faults
}

async fn wait_for_workers(client: &Client) -> Result<()> {
    let start = Instant::now();
    for (queue, group) in places() {
        while !client.stats(queue, GROUPS[group]).await.is_ok_and(|stats| stats.workers() > 0) {
            ensure!(start.elapsed() < DEADLINE, "the workers did not start");
            sleep(Duration::from_millis(20)).await;
        }
    }
    Ok(())
}

/// Waits before a wipe until few jobs are waiting and no refund or receipt is late. Panics if that takes too long,
/// since the wipe would destroy the backlog and so hide that workers are stuck.
async fn wait_for_small_backlog(client: &Client) {
    let start = Instant::now();
    let is_small = |left: &Leftover| left.state != "waiting" || left.count < SMALL_BACKLOG;
    let check = async || {
        let all = leftovers(client).await?;
        if let Some(Leftover { queue, group, count, .. }) = all.iter().find(|left| !is_small(left))
        {
            bail!("{count} jobs of {queue} wait for {group}");
        }
        let late = late_notices(client).await?;
        ensure!(late == 0, "{late} refunds or receipts are late");
        Ok(())
    };
    while let Err(why) = check().await {
        assert!(
            start.elapsed() < CATCH_UP_LIMIT,
            "the workers did not clear their backlog: {why:#}"
        );
        sleep(Duration::from_millis(10)).await;
    }
    eprintln!("The workers caught up in {:.1?}", start.elapsed());
}

/// Counts the unfinished refunds and receipts that are older than three quarters of `AFTERMATH`, so that a wipe would
/// soon be no excuse for losing them. Such a job can be put back many times by workers that lack its encryption key,
/// and then sit out the lease of a worker that died.
async fn late_notices(client: &Client) -> Result<usize> {
    let unfinished = [JobState::Waiting, JobState::Delayed, JobState::Running, JobState::Retrying];
    let notices = unfinished.into_iter().fold(client.jobs(Notify::KIND), Jobs::state);
    Ok(notices.until(SystemTime::now() - Duration::from_micros(AFTERMATH * 3 / 4)).await?.len())
}

/// Returns once nothing is left, or the amount that is left has stopped falling.
async fn wait_for_drain(client: &Client) {
    let (mut least, mut since) = (u64::MAX, Instant::now());
    while least > 0 && since.elapsed() < STUCK_AFTER {
        let left = leftovers(client).await.map(|all| all.iter().map(|left| left.count).sum());
        if let Some(left) = left.ok().filter(|&left| left < least) {
            (least, since) = (left, Instant::now());
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn leftovers(client: &Client) -> Result<Vec<Leftover>> {
    let mut all = Vec::new();
    for (queue, group) in places().chain(orders::QUEUES.map(|queue| (queue, PRIMARY))) {
        let group = GROUPS[group];
        let stats = client.stats(queue, group).await?;
        let counts = [
            ("waiting", stats.waiting()),
            ("pending", stats.running()),
            ("delayed", stats.delayed()),
            ("suspended", stats.suspended()),
        ];
        all.extend(counts.map(|(state, count)| Leftover { queue, group, state, count }));
    }
    Ok(all)
}

async fn dead_counts(client: &Client) -> Result<[DeadCount; GROUPS.len()]> {
    let mut counts = [DeadCount::default(); GROUPS.len()];
    for (count, group) in counts.iter_mut().zip(GROUPS) {
        let stats = client.stats(Queue::Bounded.name(), group).await?;
        *count = DeadCount { kept: stats.dead(), dropped: stats.dead_dropped() };
    }
    Ok(counts)
}

async fn dead_letters(client: &Client) -> Result<Vec<Letter>> {
    let mut letters = Vec::new();
    for (queue, group) in places() {
        let mut after = None;
        loop {
            let page =
                client.dead_letters(queue, GROUPS[group]).list().limit(1000).after(after).await?;
            for letter in &page {
                let (job, reason) = (order_in(letter)?.job, letter.reason().to_string());
                letters.push(Letter { job, group, reason });
            }
            after = page.next();
            if after.is_none() {
                break;
            }
        }
    }
    Ok(letters)
}
