use std::sync::{Arc, Mutex};

use rillwork::{Client, Credentials, ErrorKind};
use testbed::Server;

use super::{assert_error, connect, tour::tour};
use crate::support::{Running, Seen, Task, worker};

#[tokio::test]
async fn pasted_urls_reach_the_user_database_and_prefix_that_they_name() {
    let server = Server::builder().password("sesame").unix_socket().start();
    server.run(&["ACL", "SETUSER", "ada", "on", ">p@ss/w#rd%", "~*", "&*", "+@all"]);
    let (host, socket) = (format!("127.0.0.1:{}", server.port()), server.socket_path());
    let (ada, socket) = ("ada:p%40ss%2Fw%23rd%25", socket.display());
    for (url, user, database, prefix) in [
        (format!("redis://:sesame@{host}/\n"), "default", "0", "rill"),
        (format!("valkey://{ada}@{host}/1"), "ada", "1", "rill"),
        (format!("redis://{host}?db=2&password=sesame&prefix=shop"), "default", "2", "shop"),
        (format!("unix://{ada}@{socket}?db=3&prefix=a:b"), "ada", "3", "a:b"),
    ] {
        let client = connect(&url).await;
        client.enqueue(Task(1)).await.unwrap();
        let clients: String = server.query(&["CLIENT", "LIST"]);
        let marks = [format!(" db={database} "), format!(" user={user} "), " cmd=eval".into()];
        let is_ours = |line: &str| marks.iter().all(|mark| line.contains(mark));
        assert!(clients.lines().any(is_ours), "{url}: {clients}");

        server.run(&["SELECT", database]);
        assert_eq!(server.query::<u32>(&["XLEN", &format!("{prefix}:{{task}}:stream")]), 1);
        assert!(server.keys().iter().all(|key| key.starts_with(prefix)), "{url}");
    }
}

#[tokio::test]
async fn everything_works_over_a_unix_socket() {
    let server = Server::builder().unix_socket().start();
    let client = connect(format!("{}?db=5", server.socket_url())).await;
    tour(&client, &client, &client).await;
}

#[tokio::test]
async fn a_refused_connection_says_why_and_shows_no_password() {
    let (locked, open) = (Server::builder().password("sesame").start(), Server::start());
    let (locked, open) = (locked.port(), open.port());
    for (url, kind, words) in [
        (format!("redis://:hunter2@127.0.0.1:{locked}"), ErrorKind::Auth, "WRONGPASS"),
        (format!("redis://ada:hunter2@127.0.0.1:{locked}"), ErrorKind::Auth, "WRONGPASS"),
        (format!("redis://127.0.0.1:{locked}"), ErrorKind::Auth, "NOAUTH"),
        (format!("redis://127.0.0.1:{open}/99"), ErrorKind::Server, "DB index"),
        (format!("redis+cluster://127.0.0.1:{open}"), ErrorKind::InvalidUrl, "take `+cluster` out"),
        (format!("redis+sentinel://127.0.0.1:{open}/m"), ErrorKind::InvalidUrl, "not a sentinel"),
    ] {
        let error = Client::connect(&url).await.expect_err(&url);
        assert_error(&error, kind, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn each_new_connection_gets_the_current_token() {
    let server = Server::builder().password("sesame").start();
    server.run(&["ACL", "SETUSER", "app", "on", ">token-0", "~*", "&*", "+@all"]);
    let token = Arc::new(Mutex::new(Ok("token-0".to_owned())));
    let vault = Arc::clone(&token);
    let builder = Client::builder().url(format!("redis://127.0.0.1:{}", server.port()));
    let builder = builder.credentials(move || {
        let token: Result<String, &str> = vault.lock().unwrap().clone();
        async move { token.map(|token| Credentials::new("app", token)) }
    });
    let (client, seen) = (builder.clone().connect().await.unwrap(), Seen::new());
    let running = Running::start(worker(&client).register(seen.clone())).await;

    for round in 1..=2 {
        server.run(&["ACL", "SETUSER", "app", &format!(">token-{round}")]);
        *token.lock().unwrap() = Ok(format!("token-{round}"));
        server.run(&["ACL", "SETUSER", "app", &format!("<token-{}", round - 1)]);
        assert!(server.query::<u32>(&["CLIENT", "KILL", "USER", "app"]) > 0);
        client.enqueue(Task(round)).await.unwrap();
        seen.reaches(round as usize).await;
    }
    running.stop().await;

    *token.lock().unwrap() = Err("the vault is sealed");
    assert_error(&builder.connect().await.unwrap_err(), ErrorKind::Auth, "the vault is sealed");
}
