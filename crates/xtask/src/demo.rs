//! `cargo xtask demo`: runs each example against a throwaway server, and checks what it prints.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use testbed::{DEADLINE, Process, Server, ServerBinary, Signal, wait_until};

use crate::workspace::{self, cargo};

const SERVICE: &str = "web_service";

/// Each example, with what it must print in this order.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("quick_start", &["flaky@example.com, attempt 2", "xpending: 1 job", "dead: nobody"]),
    ("idempotent", &["attempt 2: already applied", "balance: 750 cents"]),
    (
        "sql_orders",
        &["order 2 is rolled back, with its job\n\
           order 1, attempt 1: awarded\n\
           order 1, attempt 2: already awarded\n\
           points: 10"],
    ),
    ("flash_sale", &["45 clicks, 5 of them repeats", "order 30,", "order 40,", "sold out"]),
    ("log_batches", &["wrote 99 of 100", "wrote 50 of 50", "dead: line 42 (the line is empty)"]),
    ("unpaid_orders", &["closing is cancelled", "closed order", "closed order", "last newsletter"]),
    ("resumable_export", &["1: wrote page 2", "at page 3\nattempt 2: wrote page 3", "4000 rows"]),
    ("nightly_report", &[" 02:30 CE", "schedule nightly: reporting sales", "schedules left: 0"]),
    ("thumbnails", &["is blocked", "left out notes.txt", "holiday with 3 of 4 thumbnails"]),
    (
        "order_workflow",
        // One string, so that no line can come between these: nothing may be done twice.
        &["reserved stock for order 1\n\
           it is suspended at signal \"paid\"\n\
           the payment of order 1 is Stored\n\
           the payment of order 1 is Duplicate\n\
           it is suspended at call \"ship\"\n\
           killed the worker\n\
           mailed Leeds-1 and Lyon-1\n\
           order 1 has 2 parcels\n\
           reserved stock for order 2\n\
           released the stock of order 2\n\
           order 2 is dead"],
    ),
    ("webhook_sender", &["touchy answers 429", "corner has had", "giant has had event 300"]),
    (SERVICE, &["transcoded video 1", "transcoded video 2", "stopped"]),
];

pub(crate) fn run() -> Result<()> {
    for path in workspace::files(&workspace::root().join("examples"), "rs")? {
        let is_listed = EXAMPLES.iter().any(|(name, _)| path.file_stem() == Some(name.as_ref()));
        // `.ci/python` runs the examples in `python`, since they need the Python package.
        let needs_python = path.parent().is_some_and(|folder| folder.ends_with("python"));
        ensure!(
            is_listed || needs_python,
            "{} is missing from the examples in {}",
            path.display(),
            file!()
        );
    }
    let binary = ServerBinary::find()?;
    workspace::run(&mut cargo("build --profile quick -p rillwork-examples --examples"))?;
    eprintln!("Each example gets a {binary} of its own");
    // The examples mostly wait, so they run side by side.
    let start = |&(name, _): &(&str, _)| {
        let server = Server::builder().binary(binary.clone()).start();
        let mut command = Command::new(workspace::target().join("quick/examples").join(name));
        (Process::spawn(command.env("REDIS_URL", server.url()).env("PORT", "0")), server)
    };
    let running: Vec<_> = EXAMPLES.iter().map(start).collect();
    for ((name, expected), (example, _)) in EXAMPLES.iter().zip(&running) {
        println!("\n== examples/{name}.rs");
        check(name, expected, example).with_context(|| format!("the example {name}"))?;
    }
    Ok(())
}

fn check(name: &str, expected: &[&str], example: &Process) -> Result<()> {
    if name == SERVICE {
        visit(example).inspect_err(|_| print!("{}", example.output()))?;
    }
    let status = example.wait();
    print!("{}", example.output());
    ensure!(status.success(), "it failed ({status})");

    let output = example.stdout();
    let mut rest = output.as_str();
    for text in expected {
        rest = rest
            .split_once(text)
            .with_context(|| format!("{text:?} is missing or out of order"))?
            .1;
    }
    Ok(())
}

/// Follows one job to its end, and stops the service while a second one runs.
fn visit(service: &Process) -> Result<()> {
    wait_until("the service listens", || service.stdout().contains('\n'));
    let output = service.stdout();
    let address = output.trim().strip_prefix("listening on ").context("it printed no address")?;
    for (video, wanted) in [(1, "done: video-1.mp4"), (2, "running: ")] {
        let handle = request(address, &format!("POST /videos/{video}"))?;
        let mut answer = Ok(String::new());
        wait_until(wanted, || {
            answer = request(address, &format!("GET /jobs/{handle}"));
            answer.as_ref().map_or(true, |answer| answer.starts_with(wanted))
        });
        println!("GET /jobs/{handle} gives {:?}", answer?);
    }
    service.signal(Signal::Term);
    Ok(())
}

/// Gives the body of a successful response.
fn request(address: &str, method_and_path: &str) -> Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all(format!("{method_and_path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut response)?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.0 2") => Ok(body.trim().to_owned()),
        _ => bail!("{method_and_path} was answered with {response:?}"),
    }
}
