//! Compressed and encrypted values, with keys and without.

use rillwork::{Client, Compression, Context, Encryption, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    serve::Served,
    support::{GROUP, Mail, PROBLEMS, QUEUE, Ran, Site, USAGE, assert_has, drain, file_with},
};

const LACKING: &str = "encrypted with the key `k1`, and this program lacks that key";

fn key(number: u8) -> String {
    format!("k{number}:{}", hex::encode([0xa0 + number; 32]))
}

/// Its own client has these keys.
async fn site_with(keys: &str) -> Site {
    let site = Site::new().await;
    let client = Client::builder().url(&site.url).codec(keys.parse::<Encryption>().unwrap());
    Site { client: client.connect().await.unwrap(), ..site }
}

fn run_with(site: &Site, keys: &str, words: &str) -> Ran {
    Ran::of(site.command(words).env("RILLWORK_KEYS", keys))
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "mail", output = String)]
struct Echo(String);

async fn echo(Echo(text): Echo, ctx: Context) -> JobResult<String> {
    ctx.progress("secret progress").await?;
    Ok(format!("{text} {}", ctx.signal::<String>("go").await?))
}

#[tokio::test(flavor = "multi_thread")]
async fn values_are_stored_encrypted_and_shown_only_with_the_key() {
    let site = site_with(&key(1)).await;
    let enqueued = run_with(&site, &key(1), "enqueue mail \"secret\" --track --json").ok().json();
    let handle = enqueued["handle"].as_str().unwrap();
    run_with(&site, &key(1), &format!("signal {handle} go \"signal\"")).ok();
    let mail = site.server.keys().into_iter().find(|key| key.contains(":mail:")).unwrap();
    let mail: Vec<u8> = site.server.query(&["GET", &mail]);
    assert!(!String::from_utf8_lossy(&mail).contains("signal"));

    let (job, job_json) = (format!("job {handle}"), format!("job {handle} --json"));
    site.run(&job).ok().prints(LACKING);
    let shut = site.json(&job);
    assert_eq!(shut["encryption_key_id"], "k1");
    assert!(shut["payload_error"].as_str().unwrap().ends_with(LACKING), "{shut}");
    let open = json!({ "payload": "secret", "encryption_key_id": "k1", "payload_error": null });
    assert_has(&run_with(&site, &key(1), &job_json).ok().json(), &open);

    drain(site.worker().register(echo)).await;
    let shut = site.run(&job);
    assert_eq!(shut.ok().stdout.matches(LACKING).count(), 2, "{shut:?}");
    site.run(&format!("result {handle}")).fails(1, LACKING).fails(1, "--key-file");
    let open = json!({ "progress": "secret progress", "output": "secret signal" });
    assert_has(&run_with(&site, &key(1), &job_json).ok().json(), &open);
    run_with(&site, &key(1), &format!("result {handle}")).ok().prints("secret signal");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_dashboard_shows_values_only_with_the_key() {
    let site = site_with(&key(1)).await;
    let done = site.client.enqueue(Echo("secret".into())).await.unwrap();
    done.signal("go", "output").await.unwrap();
    drain(site.worker().register(echo)).await;
    let waiting = site.client.enqueue(Mail("secret payload".into())).await.unwrap();
    drain(Worker::new(GROUP).client(Client::connect(&site.url).await.unwrap()).register(echo))
        .await;

    let file = file_with(key(1));
    let shut = Served::start(&mut site.command("serve"));
    let open = Served::start(site.command("serve").env("RILLWORK_KEY_FILE", &file));
    let pages = [
        (format!("/job?job={done}"), "secret output"),
        (format!("/job?job={done}"), "secret progress"),
        (format!("/job?job={waiting}"), "secret payload"),
        (format!("/delayed?queue={QUEUE}&group={GROUP}"), "secret payload"),
    ];
    for (path, value) in &pages {
        let page = shut.get(path);
        assert!(page.contains(LACKING) && !page.contains("secret"), "{path}: {page}");
        assert!(open.get(path).contains(value), "{path}");
    }
    assert!(open.get(&pages[2].0).contains("lack a key or a codec"));
    site.run("doctor").fails(PROBLEMS, "").prints("missing-codec").prints("`k1`");
}

#[tokio::test(flavor = "multi_thread")]
async fn compressed_values_are_simply_shown() {
    let (site, text) = (Site::new().await, "again ".repeat(1000));
    let client = Client::builder().url(&site.url).codec(Compression::new());
    let site = Site { client: client.connect().await.unwrap(), ..site };
    site.bury([&text]).await;
    let letter = site.run("dead export mail").ok().json();
    assert_has(
        &letter,
        &json!({ "payload": text, "payload_hex": null, "encryption_key_id": null }),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_comes_back_encrypted_whoever_has_the_keys() {
    let both = format!("{}\n{}", key(2), key(1));
    let site = site_with(&key(1)).await;
    site.bury(["dead"]).await;
    site.run("dead export mail --payloads").fails(1, "1 payload");
    let (shut, open) = (site.run("dead export mail"), run_with(&site, &both, "dead export mail"));
    assert_eq!(open.ok().json()["payload"], "dead");

    for export in [&shut.ok().stdout, &open.stdout] {
        let file = file_with(export);
        let words = format!("enqueue mail --exported --json --file {}", file.display());
        for (ran, id) in [(site.run(&words), "k1"), (run_with(&site, &both, &words), "k2")] {
            let handle = ran.ok().json()["handle"].as_str().unwrap().to_owned();
            assert_eq!(site.json(&format!("job {handle}"))["encryption_key_id"], id);
        }
    }
    let client = Client::builder().url(&site.url).decoder(both.parse::<Encryption>().unwrap());
    let site = Site { client: client.connect().await.unwrap(), ..site };
    assert_eq!(site.work_off().await, vec![Value::from("dead"); 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_read_as_editors_save_them_and_no_error_shows_one() {
    let site = site_with(&key(1)).await;
    let job = site.client.enqueue(Mail("secret".into())).await.unwrap();
    let text = format!("\u{feff}# ours\r\n{}\r\n", key(1));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [format!("{}\n", key(1)).into_bytes(), text.into_bytes(), utf16] {
        let file = file_with(content);
        // The file comes before the variable.
        let words = format!("job {job} --key-file {}", file.display());
        run_with(&site, &key(2), &words).ok().prints("secret");
    }

    let (cut, enqueue) = (&key(1)[..60], "enqueue mail 1");
    for (ran, words) in [
        (run_with(&site, "", enqueue), "RILLWORK_KEYS: there is no key"),
        (run_with(&site, cut, enqueue), "RILLWORK_KEYS: key 1: it is not 32 bytes"),
        (site.run(&format!("{enqueue} --key-file {}", key(1))), "cannot read the key file"),
    ] {
        assert!(!ran.fails(USAGE, words).stderr.contains("a1a1"), "{ran:?}");
    }
    assert!(!run_with(&site, &key(1), "--help").ok().stdout.contains("a1a1"));
    assert_eq!(site.counts().await, [1, 0, 0, 0]);
}
