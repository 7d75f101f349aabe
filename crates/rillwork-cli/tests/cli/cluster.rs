use serde_json::json;
use testbed::Cluster;

use crate::{
    import::push,
    support::{PROBLEMS, Site, assert_has, column},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_sharded_queue_on_a_cluster_is_operated_like_any_other() {
    let cluster = Cluster::start();
    let url = cluster.url();
    let site = Site::at(cluster, url).await;
    site.run("queues set mail --shards 3 --yes").ok();

    let users: String = (0..30).map(|user| json!({ "user": user }).to_string() + "\n").collect();
    let rows = site.feed("enqueue mail --key-field user --json", users).ok().json_lines();
    let handles = column(&rows, "handle");
    let mut handles = handles.as_array().unwrap().iter().map(|handle| handle.as_str().unwrap());
    let on_last_shard = handles.find(|handle| handle.starts_with("mail~2")).unwrap();
    assert_eq!(site.json(&format!("job {on_last_shard}"))["state"], "waiting");
    site.run(&format!("cancel {on_last_shard} --yes")).ok();
    push(site.server.owner("old"), "LPUSH", 0..300);
    site.run("import-list old mail --yes").ok().prints("Moved 300 items");
    assert_has(&site.json("stats")[0], &json!({ "waiting": 329, "dead": 0 }));
    assert_eq!(site.work_off().await.len(), 329);

    site.bury(["a", "b"]).await;
    assert_eq!(site.json("dead replay mail --all --yes")["replayed"], 2);

    let careless = site.server.primaries()[1];
    careless.run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    let ran = site.run("doctor --json --ignore persistence,memory,no-worker");
    let servers = column(&ran.fails(PROBLEMS, "1 problem").json()["findings"], "server");
    assert_eq!(servers, json!([format!("127.0.0.1:{}", careless.port())]));
}
