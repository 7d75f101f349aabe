//! The throwaway server, and making jobs due.

use std::{env, path::Path, process::Command};

use rillwork::{
    Client, Context, JobError, NewJob,
    testing::{TestServer, make_due},
};
use testbed::{Process, SERVER_VAR, Server};

use super::HOUR;
use crate::support::{GROUP, QUEUE, Seen, Task, counts, drain, worker};

#[tokio::test]
async fn each_server_is_its_own_and_goes_when_dropped() {
    let (server, other) = (TestServer::start().await.unwrap(), TestServer::start().await.unwrap());
    server.client().enqueue(Task(1)).await.unwrap();
    assert_eq!(Client::connect(server.url()).await.unwrap().queues().await.unwrap(), [QUEUE]);
    assert!(other.client().queues().await.unwrap().is_empty());

    let client = testbed::redis::Client::open(server.url()).unwrap();
    let mut connection = client.get_connection().unwrap();
    let folder: [String; 2] =
        testbed::redis::cmd("CONFIG").arg("GET").arg("dir").query(&mut connection).unwrap();
    assert!(Path::new(&folder[1]).join("socket").exists());
    drop(server);
    assert!(testbed::redis::cmd("PING").exec(&mut connection).is_err());
    assert!(!Path::new(&folder[1]).exists());
}

/// Runs the test above in a process of its own, since a test cannot set a variable safely.
fn with_variable(name: &str, value: &Path) -> (bool, String) {
    let test = "kit::server::each_server_is_its_own_and_goes_when_dropped";
    let mut command = Command::new(env::current_exe().unwrap());
    let process = Process::spawn(command.args(["--exact", test]).env(name, value));
    (process.wait().success(), process.output())
}

#[test]
fn a_server_that_cannot_start_says_why() {
    for (program, cause) in
        [("./no-such-server", "no-such-server: No such file"), ("false", "it ended")]
    {
        let (passed, output) = with_variable(SERVER_VAR, Path::new(program));
        assert!(
            !passed && output.contains("cannot start a test server") && output.contains(cause),
            "{output}"
        );
    }
}

#[test]
fn a_server_starts_in_a_folder_with_an_awkward_name() {
    let owner = Server::start();
    let folder = owner.dir().join("a b#%41");
    std::fs::create_dir(&folder).unwrap();
    let (passed, output) = with_variable("TMPDIR", &folder);
    assert!(passed && output.contains("1 passed"), "{output}");
}

#[tokio::test]
async fn delayed_jobs_are_made_due_in_the_order_of_their_times() {
    let (server, seen) = (TestServer::start().await.unwrap(), Seen::new());
    let client = server.client();
    assert_eq!(make_due(client).await.unwrap(), 0);
    let jobs = (0..250).rev().map(|number| NewJob::new(Task(number)).delay((number + 1) * HOUR));
    client.enqueue_all(jobs).await.unwrap();
    client.enqueue(super::Double(0)).delay(HOUR).await.unwrap();

    assert_eq!(make_due(client).await.unwrap(), 251);
    drain(worker(client).concurrency(1).register(seen.clone())).await;
    assert_eq!(seen.in_order(), (0..250).collect::<Vec<_>>());
}

#[tokio::test]
async fn retries_are_made_due_on_every_shard() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    client
        .enqueue_all((0..20).map(|number| NewJob::new(Task(number)).key(number.to_string())))
        .await
        .unwrap();

    let fail = async |_: Task, _: Context| Err(JobError::retry_after(HOUR, "busy"));
    for due in [20, 20, 0] {
        drain(worker(client).register(fail)).await;
        assert_eq!(make_due(client).await.unwrap(), due);
    }
    assert_eq!(counts(client, QUEUE, GROUP).await, [0, 0, 0, 20]);
}
