//! Confirmations, progress bars, and text that could command a terminal.

use serde_json::json;

use crate::{
    pty::Terminal,
    support::{
        GROUP, Mail, QUEUE, REFUSED, SET_ASIDE, Site, USAGE, assert_has, file_with, hang, start,
    },
};

const HOSTILE: &str = "a\u{1b}[2J\u{7}\r\n\u{7f}\u{9b}\u{202e}\u{2066}z";

#[tokio::test(flavor = "multi_thread")]
async fn a_purge_goes_ahead_only_on_a_yes_and_only_for_the_letters_that_it_counted() {
    let site = Site::new().await;
    site.bury(["one", "two"]).await;
    let ask = || Terminal::run(site.command("dead purge mail --all")).shows("[y/N]");

    for answer in ["n\n", "\n", "yep\n", "\u{4}"] {
        assert!(ask().types(answer).exits(REFUSED).contains("nothing has changed"));
    }
    assert_eq!(site.counts().await, [0, 0, 0, 2]);

    let question = ask().shows("delete 2 dead letters");
    site.bury(["late"]).await;
    assert!(question.types(" Yes \n").exits(0).contains("Purged 2 dead letters."));
    assert_has(&site.json("dead list mail")[0], &json!({ "error": "late" }));
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_terminal_nothing_destructive_happens_unless_told_yes() {
    let site = Site::new().await;
    site.bury(["dead"]).await;
    let waiting = site.client.enqueue(Mail(json!(1))).await.unwrap();
    site.run("schedules set mail nightly {} --every 1d").ok();
    site.run("queues set mail --retention 1h").ok();
    site.server.run(&["LPUSH", "old", "{}"]);
    let letter = site.json("dead list mail")[0]["handle"].as_str().unwrap().to_owned();
    let changes = site.server.info::<u64>("rdb_changes_since_last_save");

    for words in [
        "dead purge mail --all",
        &format!("dead purge {letter}"),
        "dead replay mail --all",
        "dead cap mail 1",
        &format!("cancel {waiting}"),
        "groups delete mail senders",
        "groups rewind mail senders --since 1h␣ago",
        "schedules delete mail nightly",
        "schedules set mail nightly {} --every 1h",
        "queues set mail --shards 2",
        "queues set mail --retention none",
        "import-list old mail",
    ] {
        site.feed(words, "y\n").fails(REFUSED, "no terminal to confirm it on; add --yes");
    }
    assert_eq!(site.server.info::<u64>("rdb_changes_since_last_save"), changes);
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_is_drawn_on_a_terminal_and_nowhere_else() {
    let site = Site::new().await;
    let file = file_with("{}\n".repeat(3000));
    let words = format!("enqueue mail --file {}", file.display());

    let screen = Terminal::run(site.command(&words)).exits(0);
    assert!(screen.contains("Enqueueing") && screen.contains("/3,000"), "{screen:?}");
    assert_eq!(site.run(&words).ok().prints("Enqueued 3000 jobs.").stderr, "");
    assert!(Terminal::run(site.command("enqueue mail")).exits(USAGE).contains("--file"));
}

#[tokio::test(flavor = "multi_thread")]
async fn control_characters_are_escaped_wherever_they_come_from() {
    let site = Site::new().await;
    site.bury([HOSTILE]).await;
    let letter = site.json("dead list mail")[0].clone();
    assert_has(&letter, &json!({ "payload": HOSTILE, "error": HOSTILE }));
    let job = || site.client.enqueue(Mail(json!({ HOSTILE: HOSTILE })));
    job().delay(std::time::Duration::from_secs(600)).await.unwrap();
    let running = job().key(HOSTILE).header("from", HOSTILE).await.unwrap();
    let _worker = start(site.worker().register(hang)).await;
    site.counts_become([0, 1, 1, 1]).await;
    let workers = format!("rill:{{{QUEUE}}}:group:{GROUP}:workers");
    // It has to look alive, or the real worker would remove its record.
    let now = jiff::Timestamp::now().as_millisecond();
    site.server.run(&["HSET", &workers, HOSTILE, &format!("3600000 {now} {now} 0")]);

    let is_safe = |text: &str| {
        text.contains("\\u202e")
            && text
                .chars()
                .all(|c| c == '\n' || !(c.is_control() || "\u{202e}\u{2066}".contains(c)))
    };
    for format in ["", "--json"] {
        site.server.run(&["LPUSH", "old", HOSTILE]);
        for (words, code) in [
            ("dead list mail", 0),
            ("dead export mail", 0),
            (&format!("dead show {}", letter["handle"].as_str().unwrap()), 0),
            ("delayed list mail", 0),
            ("pending mail", 0),
            ("workers", 0),
            (&format!("job {running}"), 0),
            ("import-list old mail --yes", SET_ASIDE),
            ("enqueue mail", USAGE),
            ("stats --interval \u{202e}\u{9b}", USAGE),
        ] {
            let ran = site.feed(&format!("{words} {format}"), "\u{1b}[2J\u{202e}");
            assert!(
                is_safe(&(ran.fails(code, "").stdout.clone() + &ran.stderr)),
                "{words}: {ran:?}"
            );
        }
    }
}
