//! Wrong passwords, and where a password must never show.

use std::fmt::Debug;

use rillwork::{Client, Credentials, Error, ErrorKind};
use testbed::{Server, eventually};

use super::fixtures::{assert_says, noting};
use crate::support::{GROUP, Logs, QUEUE, Running, Seen, Task, worker};

const SECRET: &str = "hunter2";

#[track_caller]
fn assert_hidden(shown: impl Debug) {
    let shown = format!("{shown:?} {shown:#?}");
    assert!(!shown.contains(SECRET), "{shown}");
}

async fn refusal(url: String) -> Error {
    let error = Client::connect(url).await.unwrap_err();
    assert_hidden((&error, error.to_string()));
    error
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_an_auth_error() {
    let logs = Logs::capture();
    let server = Server::builder().password("right").start();
    let port = server.port();
    for login in [format!(":{SECRET}@"), format!("ada:{SECRET}@"), String::new()] {
        let error = refusal(format!("redis://{login}127.0.0.1:{port}")).await;
        assert_eq!(error.kind(), ErrorKind::Auth, "{error}");
        assert_says(&error, &format!("127.0.0.1:{port}"));
    }
    assert_hidden(logs.text());
}

#[tokio::test]
async fn no_failure_to_connect_shows_the_password() {
    let logs = Logs::capture();
    let server = Server::builder().password("right").start();
    let at = format!("127.0.0.1:{}", server.port());
    for url in [
        format!("redis://:{SECRET}@{at}"),
        format!("redis://{SECRET}@{at}"),
        format!("redis://:{SECRET}@{at}/nine"),
        format!("redis://{at}?password={SECRET}"),
        format!("redis://{at}?password=a&{SECRET}"),
        format!("redis://:{SECRET}@127.0.0.1:99999"),
        format!("redis+tls://:{SECRET}@{at}"),
        format!("{SECRET}@{at}"),
    ] {
        refusal(url).await;
    }
    server.kill();
    assert_eq!(refusal(format!("redis://:{SECRET}@{at}")).await.kind(), ErrorKind::Unavailable);
    assert_hidden(logs.text());
}

#[tokio::test]
async fn a_server_that_quotes_the_password_back_is_not_quoted() {
    // Redis lists the arguments of a command that it does not know.
    let server = Server::builder().arg("--rename-command AUTH", "LOGIN").start();
    refusal(format!("redis://:{SECRET}@127.0.0.1:{}", server.port())).await;
}

#[tokio::test]
async fn debug_output_and_logs_never_show_the_password() {
    let logs = Logs::capture();
    let server = Server::builder().password(SECRET).start();
    let builder = Client::builder().url(server.url());
    let client = builder.clone().connect().await.unwrap();
    let contexts = Seen::new();
    let worker = worker(&client).register(noting(&contexts, |_: Task, ctx| format!("{ctx:?}")));
    assert_hidden((builder, &client, &worker, Credentials::password(SECRET)));
    assert_hidden((client.enqueue(Task(0)), client.enqueue_all([Task(0)]), client.delayed(QUEUE)));
    assert_hidden((client.xpending(QUEUE, GROUP).entries(), client.dead_letters(QUEUE, GROUP)));

    let running = Running::start(worker).await;
    assert_hidden(client.enqueue(Task(0)).await.unwrap());
    contexts.reaches(1).await;
    assert_hidden(contexts);

    server.run(&["CONFIG", "SET", "requirepass", "rotated"]);
    server.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    eventually("the worker is refused", async || logs.text().contains("WRONGPASS")).await;
    assert_hidden((&running.health, client.enqueue(Task(1)).await.unwrap_err(), logs.text()));
}
