use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use testbed::{Fault, Process, Proxy, Signal, eventually};

use crate::support::{
    INTERRUPTED, QUEUE, REFUSED, Ran, Site, UNREACHABLE, USAGE, assert_has, column, command,
    file_with,
};

const TWO_JOBS: &str = "{\"to\": \"zoë 🦀\"}\n[1, 2]\n";

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

fn numbers(count: u32) -> String {
    (0..count).map(|number| number.to_string() + "\n").collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn files_give_the_same_jobs_however_they_were_saved() {
    let site = Site::new().await;
    let windows = TWO_JOBS.replace('\n', "\r\n");
    let forms = [
        TWO_JOBS.into(),
        TWO_JOBS.trim_end().into(),
        format!("\n{}", TWO_JOBS.replace('\n', " \t\n\n  \n")).into_bytes(),
        format!("\u{feff}{windows}").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
    ];
    for form in &forms {
        site.feed("enqueue mail", form).ok().prints("Enqueued 2 jobs.");
        let file = file_with(form);
        site.run(&format!("enqueue mail -f {}", file.display())).ok();
    }
    let wanted = vec![[json!({ "to": "zoë 🦀" }), json!([1, 2])]; 2 * forms.len()];
    assert_eq!(site.work_off().await, wanted.concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_document_is_one_job_unless_it_might_be_a_list_of_jobs() {
    let site = Site::new().await;
    let pretty = "\n{\n  \"to\": [\n    \"a \\\" b\\\\\"\n  ]\n}\n";
    site.feed("enqueue mail", pretty).ok().prints("Enqueued 1 job.");
    for array in ["[{\"a\": 1}, {\"a\": 2}]\n", "[\n  {\"a\": 1},\n  {\"a\": 2}\n]"] {
        site.feed("enqueue mail", array).fails(USAGE, "jq -c '.[]'");
    }
    site.feed("enqueue mail", pretty.repeat(2)).fails(USAGE, "line 2 starts a value");
    site.feed("enqueue mail", "\n{\n  \"n\": 1,\n}").fails(USAGE, "trailing comma on line 4");
    site.feed("enqueue mail - --allow-array", "[1,\n2]").ok();
    site.feed("enqueue mail", "").ok().prints("Enqueued 0 jobs.");

    assert_eq!(site.work_off().await, [json!({ "to": ["a \" b\\"] }), json!([1, 2])]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_line_is_named_and_nothing_is_stored() {
    let site = Site::new().await;
    let (long, deep) = (format!("\"{}\"", "x".repeat(9000)), "[".repeat(200) + &"]".repeat(200));
    for (line, why) in [
        (&b"{'to': 1}"[..], "is not JSON: key must be a string at column 2"),
        (b"{\"to\": ", "ends in the middle"),
        (b"{} {}", "is not JSON: trailing characters"),
        (b"\"zo\xeb\"", "is not UTF-8"),
        (b"{}\r{}", "is not JSON: trailing characters; it has a lone CR"),
        (b"1e999", "is not JSON: number out of range"),
        (long.as_bytes(), "is larger than the 500 bytes"),
        (deep.as_bytes(), "is not JSON: recursion limit"),
    ] {
        let input = [numbers(2500).as_bytes(), b"\r\n", line, b"\n{}\n"].concat();
        site.feed("enqueue mail --max-payload 500", input)
            .fails(USAGE, &format!("line 2502 {why}"));
    }
    let users = "{\"user\": 1}\n{\"name\": 2}";
    site.feed("enqueue mail --key-field user", users).fails(USAGE, "line 2 has no field");
    site.feed("enqueue mail --unique same", users).fails(USAGE, "use --unique-field");
    site.run("enqueue mail {to:1}").fails(USAGE, "the payload is not JSON");
    let file = file_with("{}");
    site.run(&format!("enqueue mail {}", file.display())).fails(USAGE, "use --file");
    site.run("enqueue mail --file missing.jsonl").fails(USAGE, "cannot open missing.jsonl");
    assert_eq!(site.counts().await, [0; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endless_line_is_refused_without_being_read() {
    let site = Site::new().await;
    let endless = Stdio::from(std::fs::File::open("/dev/zero").unwrap());
    Ran::of(site.command("enqueue mail").stdin(endless)).fails(USAGE, "line 1 is larger than");
}

#[tokio::test(flavor = "multi_thread")]
async fn options_and_the_exact_payload_reach_the_job() {
    let site = Site::new().await;
    let words = "enqueue mail {\"n\":␣123456789012345678901234567890} --kind digest --delay 1h \
                 --priority HIGH --key ada --header from=a=b --unique once";
    let handle = site.run(words).ok().stdout.clone();

    let shown = site.run(&format!("job {handle} --json"));
    shown.ok().prints("\"payload\":{\"n\":123456789012345678901234567890}");
    let wanted = json!({
        "state": "delayed", "kind": "digest", "priority": "high", "key": "ada",
        "headers": { "from": "a=b" },
    });
    assert_has(&shown.json(), &wanted);
    assert_has(&site.json(words), &json!({ "handle": handle.trim(), "duplicate": true }));
    site.run("enqueue male 1").fails(0, "No worker has served \"male\" yet");
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_can_come_from_each_line() {
    let site = Site::new().await;
    let input = "{\"user\": 7}\n\n{\"user\": \"ada\"}\n{\"user\": 7}\n";
    let words = "enqueue mail --delay 1h --key-field user --unique-field user";
    let rows = site.feed(&format!("{words} --json"), input).ok().json_lines();

    assert_eq!(column(&rows, "line"), json!([1, 3, 4]));
    assert_eq!(column(&rows, "duplicate"), json!([false, false, true]));
    assert_eq!(column(&site.json("delayed list mail"), "key"), json!(["7", "ada"]));
    site.feed(words, input).ok().prints("Enqueued 0 jobs, besides 3 duplicates.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_stops_it_at_a_named_line() {
    let site = Site::new().await;
    site.client.set_max_backlog(QUEUE, 2100).await.unwrap();

    let ran = site.feed("enqueue mail --json", numbers(3000));

    ran.fails(REFUSED, "before line 2101 are stored, and the rest are not\n");
    assert_eq!(column(&ran.json_lines(), "line"), (1..=2100).collect::<Value>());
    assert_eq!(site.work_off().await, (0..2100).map(Value::from).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_that_got_no_answer_are_named_as_doubtful() {
    let site = Site::new().await;
    let proxy = Proxy::start(site.server.port());
    let is_the_job = |request: &testbed::Request| request.contains("doubtful");
    let _faults: Vec<_> = (0..200).map(|_| proxy.fail_on(Fault::DropReply, is_the_job)).collect();
    let file = file_with("\"doubtful\"\n".repeat(3));

    let words = format!("enqueue mail --redis-timeout 1s --file {}", file.display());
    Ran::of(&mut command(&proxy.url(), &words)).fails(UNREACHABLE, "may be stored: 1-3");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_stops_it_at_a_named_line() {
    let site = Site::new().await;
    let proxy = Proxy::start(site.server.port());
    proxy.set_delay(Duration::from_millis(20));
    let file = file_with(numbers(60_000));
    let words = format!("enqueue mail --file {}", file.display());
    let process = Process::spawn(&mut command(&proxy.url(), &words));

    eventually("some are stored", async || site.counts().await[0] > 0).await;
    process.signal(Signal::Int);

    assert_eq!(process.wait().code(), Some(INTERRUPTED));
    let next = site.counts().await[0] + 1;
    assert!(process.stderr().contains(&format!("before line {next} are stored")));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_during_a_wait_for_room_names_the_lines_in_doubt() {
    let site = Site::new().await;
    site.client.set_max_backlog(QUEUE, 2100).await.unwrap();
    let file = file_with(numbers(5000));
    let words = format!("enqueue mail --wait-for-room 1h --file {}", file.display());
    let process = Process::spawn(&mut site.command(&words));
    site.counts_become([2100, 0, 0, 0]).await;

    process.signal(Signal::Int);
    eventually("it answers", async || process.stderr().contains("which of lines 2001-4000")).await;
    process.signal(Signal::Int);

    assert_eq!(process.wait().code(), Some(INTERRUPTED));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_no_replica_confirms_is_a_failure_that_says_where_the_job_is() {
    let site = Site::new().await;
    let ran = site.run("enqueue mail 1 --replicas 1 --redis-timeout 1s");
    assert!(!ran.fails(8, "the primary has the job").stderr.contains("may be stored"));
    assert_eq!(site.work_off().await, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_debounced_job_takes_the_last_payload() {
    let site = Site::new().await;
    site.run("enqueue mail 1 --unique ada --debounce 1h").ok();
    site.run("enqueue mail 2 --unique ada --debounce 1h").ok();
    site.run("enqueue mail 3 --unique ada --debounce 1h --delay 1s").fails(USAGE, "cannot be used");
    assert_eq!(column(&site.json("delayed"), "payload"), json!([2]));
}
