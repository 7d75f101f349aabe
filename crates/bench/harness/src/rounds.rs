//! Runs the trials in turn, each on a fresh server and in a process of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::{Cluster, Process, Proxy, Server, ServerBinary, SqlServer};

use crate::contender::{Contender, Package};
use crate::metric::{Metric, Sample};
use crate::options::Options;
use crate::plan::{self, Case};
use crate::report::{CaseRuns, Conditions, Report};
use crate::trial::{self, Drain, Flow, Order, Outbox, Stage, Workload};

/// PostgreSQL's own defaults, where the testbed's differ.
const POSTGRES: [(&str, &str); 2] = [("fsync", "on"), ("shared_buffers", "128MB")];

pub(crate) fn run(options: &Options) -> Result<Report> {
    let binary = options.server.as_ref().map_or_else(ServerBinary::find, ServerBinary::at)?;
    let server = Server::builder().binary(binary.clone()).start();
    let mut conditions = Conditions::new(&server, options);
    let contenders = contenders(&server, options, &mut conditions)?;
    drop(server);

    let present = env::current_exe()?;
    let release = options.with_release.then(|| release_program(&present)).transpose()?;
    let scenarios = plan::select(&options.scenarios, &contenders, options.scale)?;
    for contender in contenders {
        if let Contender::Python(package) = contender {
            package.install(options.wheel.as_deref())?;
        }
    }
    let mut runs: Vec<_> =
        scenarios.iter().map(|scenario| vec![CaseRuns::default(); scenario.cases.len()]).collect();
    for round in 0..options.rounds {
        for (scenario, runs) in scenarios.iter().zip(&mut runs) {
            if !scenario.runs_in(round) {
                continue;
            }
            let mut turns: Vec<_> = scenario.cases.iter().zip(runs).collect();
            // Each round starts at another case, so that none always runs first.
            let first = round % turns.len();
            turns.rotate_left(first);
            for (case, runs) in turns {
                let mut sides = vec![("", &present, &mut runs.present)];
                if let Some(release) = &release
                    && case.contender == Contender::Rillwork
                    && case.workload.runs_on_the_release()
                {
                    // The two versions run back to back, since the machine's speed drifts, and take turns to go first.
                    let runs = runs.release.get_or_insert_default();
                    sides.insert(round % 2, (" (release)", release, runs));
                }
                for (mark, program, runs) in sides {
                    let (rounds, name, label) = (options.rounds, scenario.name, case.label);
                    eprint!("[{}/{rounds}] {name}, {label}{mark}: ", round + 1);
                    let start = Instant::now();
                    let outcome = run_case(&binary, case, program, &options.wrap);
                    let summary = runs.record(outcome, scenario.metrics[0]);
                    eprintln!("{summary}, in {:.1?}", start.elapsed());
                }
            }
        }
    }
    Ok(Report::new(conditions, &scenarios, &runs))
}

/// The same benchmark on the released library, which is built into the same directory.
fn release_program(present: &Path) -> Result<PathBuf> {
    let program = present.with_file_name("bench-release");
    ensure!(program.exists(), "{} is missing; `cargo xtask bench` builds it", program.display());
    Ok(program)
}

/// The contenders to run. Of those in the chosen scenarios, it takes the ones asked for, or else all that this build
/// and this server can run.
fn contenders(
    server: &Server,
    options: &Options,
    conditions: &mut Conditions,
) -> Result<Vec<Contender>> {
    // Valkey reports 7.2 here whatever its own version, which rightly rules out contenders that need a newer Redis.
    let version: String = server.info("redis_version");
    let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    let asked = !options.contenders.is_empty();
    let scenarios = plan::select(&options.scenarios, &Contender::ALL, options.scale)?;
    let mut able = Vec::new();
    for contender in Contender::ALL {
        let takes_part = scenarios.iter().flat_map(|s| &s.cases).any(|c| c.contender == contender);
        if !takes_part || asked && !options.contenders.contains(&contender) {
            continue;
        }
        let obstacle = if !contender.is_built() {
            format!("{contender} is not in this build, which lacks the `peers` feature")
        } else if matches!(contender, Contender::Chasquimq | Contender::Python(Package::Chasquimq))
            && version < vec![8, 6]
        {
            let found = &conditions.server;
            format!("chasquimq needs Redis 8.6 or later, not {found}; name one with --server PATH")
        } else if contender == Contender::NodeBullmq
            && !trial::node_package().join("node_modules").exists()
        {
            format!(
                "{contender} needs Node.js 20 with npm, with which `cargo xtask bench` installs it"
            )
        } else {
            able.push(contender);
            continue;
        };
        ensure!(!asked, obstacle);
        eprintln!("Left out: {obstacle}");
        conditions.left_out.push(obstacle);
    }
    Ok(able)
}

fn run_case(binary: &ServerBinary, case: &Case, program: &Path, wrap: &[String]) -> Result<Sample> {
    let measure = |order| run_child(program, &Order { stage: Stage::Measure, ..order }, wrap);
    let server = Server::builder().binary(binary.clone()).start();
    let empty: f64 = server.info("used_memory");
    let mut order = Order {
        contender: case.contender,
        workload: case.workload,
        stage: Stage::Fill,
        url: server.url(),
        direct_url: server.url(),
        database_url: None,
    };
    let fill_and_drain = |mut order: Order, drain: Drain| {
        log_slow_commands(&server);
        // The backlog is filled in another process, or the producer's memory would count as the worker's.
        run_child(program, &order, &[])?;
        let proxy = drain.added_round_trip.map(|round_trip| {
            let proxy = Proxy::start(server.port());
            proxy.set_delay(round_trip / 2);
            proxy
        });
        order.url = proxy.as_ref().map_or_else(|| server.url(), Proxy::url);
        let mut sample = measure(order)?;
        sample.insert(Metric::SlowestScript, slowest_script(&server)?);
        anyhow::Ok(sample)
    };
    let bytes_for_each = |jobs: usize| {
        // Connection buffers count as used memory until the server notices the hang-up.
        testbed::wait_until("the producer's hang-up", || server.connected_clients() == 0);
        (server.info::<f64>("used_memory") - empty) / jobs as f64
    };
    match case.workload {
        Workload::Drain(drain) => fill_and_drain(order, drain),
        Workload::Flow(Flow::Beside { count, drain }) => {
            let suspending = run_child(program, &order, &[])?;
            let bytes = bytes_for_each(count);
            let mut sample =
                fill_and_drain(Order { workload: Workload::Drain(drain), ..order }, drain)?;
            sample.extend(suspending.into_iter().chain([(Metric::ServerBytes, bytes)]));
            Ok(sample)
        }
        Workload::Enqueue(enqueue) => {
            let mut sample = measure(order)?;
            sample.insert(Metric::ServerBytes, bytes_for_each(enqueue.jobs));
            Ok(sample)
        }
        Workload::Shards(_) => {
            drop(server);
            let cluster = Cluster::builder().binary(binary.clone()).start();
            let nodes: Vec<_> = cluster.primaries().into_iter().map(Server::url).collect();
            (order.url, order.direct_url) = (cluster.url(), nodes.join(" "));
            measure(order)
        }
        Workload::Largest(_) => {
            log_slow_commands(&server);
            measure(order)?;
            Ok(Sample::from([(Metric::SlowestScript, slowest_script(&server)?)]))
        }
        Workload::Outbox(outbox) => {
            let is_idle = matches!(outbox, Outbox::Idle);
            let settings = POSTGRES.into_iter().chain(is_idle.then_some(trial::STATEMENT_LOG));
            let database = SqlServer::postgres_with(&settings.collect::<Vec<_>>());
            order.database_url = Some(database.url());
            // The table is filled in another process, or the memory for that would count as the relay's.
            run_child(program, &order, &[])?;
            let mut sample = measure(order)?;
            if is_idle {
                sample.insert(Metric::IdleQueries, trial::idle_queries(&database)?);
            }
            Ok(sample)
        }
        Workload::Python(_) => {
            run_child(program, &order, &[])?;
            measure(order)
        }
        Workload::Latency(_) | Workload::Results(_) | Workload::Trickle(_) | Workload::Flow(_) => {
            measure(order)
        }
    }
}

fn run_child(program: &Path, order: &Order, wrap: &[String]) -> Result<Sample> {
    let mut words = wrap.iter().map(Into::into).chain([program.as_os_str().to_owned()]);
    let mut command = Command::new(words.next().context("no program")?);
    command.args(words).arg(trial::SUBCOMMAND).arg(serde_json::to_string(order)?);
    let child = Process::spawn(&mut command);
    let status = child.wait_within(order.workload.limit() + Duration::from_mins(1));
    ensure!(status.success(), "{} ({status})", child.stderr().trim());
    eprint!("{}", child.stderr());
    // A wrapper may print lines of its own.
    let sample = child.stdout().lines().find_map(|line| serde_json::from_str(line).ok());
    sample.context("the trial printed no sample")
}

fn log_slow_commands(server: &Server) {
    // The log keeps only the latest entries, so the threshold is high enough to leave few.
    server.run(&["CONFIG", "SET", "slowlog-log-slower-than", "1000"]);
    server.run(&["CONFIG", "SET", "slowlog-max-len", "10000"]);
}

/// The time of the slowest script in milliseconds, or zero if no script reached the slow log's threshold.
fn slowest_script(server: &Server) -> Result<f64> {
    let mut slowest = 0;
    for entry in server.query::<Vec<Vec<redis::Value>>>(&["SLOWLOG", "GET", "-1"]) {
        let [_, _, micros, words, ..] = entry.as_slice() else { continue };
        let words: Vec<Vec<u8>> = redis::from_redis_value_ref(words)?;
        if words.first().is_some_and(|name| name.to_ascii_uppercase().starts_with(b"EVAL")) {
            slowest = slowest.max(redis::from_redis_value_ref::<u64>(micros)?);
        }
    }
    Ok(slowest as f64 / 1e3)
}
