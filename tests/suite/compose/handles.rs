//! A handle's text.

use rillwork::{Client, ErrorKind, JobState, Limits, Priority};

use super::fixtures::{
    Act, Actor, CHORES, Chore, Double, HOUR, SOON, assert_fails, becomes, result, state,
};
use crate::support::{Logs, Running, drain, server_and_client};

#[tokio::test]
async fn a_printed_handle_works_in_another_client() {
    let (server, client) = server_and_client().await;
    let other = Client::connect(server.url()).await.unwrap();
    client.enqueue(Double(9, Act::Succeed)).await.unwrap();
    client.raise_shards("double", 4).await.unwrap();
    let producer = Client::connect(server.url()).await.unwrap();
    let mut handles = Vec::new();
    for number in 0..24 {
        let job = producer.enqueue(Double(number, Act::Succeed));
        let job = if number % 2 == 0 { job.delay(SOON) } else { job };
        let priority = [Priority::High, Priority::Normal, Priority::Low][number as usize % 3];
        handles.push(job.priority(priority).await.unwrap());
    }
    assert!(handles.iter().any(|handle| handle.shard() > 0));

    let parsed = handles.iter().map(|handle| other.handle::<u32>(&handle.to_string()).unwrap());
    let parsed: Vec<_> = parsed.collect();
    for (parsed, handle) in parsed.iter().zip(&handles) {
        assert_eq!((parsed.id(), parsed.to_string()), (handle.id(), handle.to_string()));
        becomes(parsed, JobState::Waiting).await;
    }
    let _running = Running::start(Actor::new().worker(&client)).await;
    for (number, handle) in (0..).zip(&parsed) {
        assert_eq!(result(handle).await.unwrap(), 2 * number);
    }
}

#[tokio::test]
async fn spaces_around_a_handle_and_the_case_of_its_id_do_not_matter() {
    let (_server, client) = server_and_client().await;
    let handle = client.enqueue(Chore(1, Act::Succeed)).delay(HOUR).await.unwrap();
    let (text, id) = (handle.to_string(), handle.id().to_string());
    let typed = format!("  {}\n", text.replace(&id, &id.to_uppercase()));

    let parsed = client.handle::<()>(&typed).unwrap();

    assert_eq!(parsed.to_string(), text);
    assert_eq!(state(&parsed).await, JobState::Delayed);
}

#[tokio::test]
async fn text_that_is_no_handle_is_refused() {
    let (_server, client) = server_and_client().await;
    let id = client.enqueue(Chore(1, Act::Succeed)).await.unwrap().id();
    let texts = [
        String::new(),
        "~~~~~".to_owned(),
        "chore~0~7~0~0".to_owned(),
        format!("chore~0~{id}"),
        format!("chore~0~{id}~3~0"),
        format!("chore~0~{id}~0~2"),
        format!("chore~0~{id}~0~0~soon"),
        format!("chore~0~{id}~0~0~1-1~more"),
        format!("chore~1~{id}~0~0"),
        format!("chore~-1.5~{id}~0~0"),
        format!("ch}}ore~0~{id}~0~0"),
    ];
    for text in texts {
        assert_fails(client.handle::<()>(&text), ErrorKind::InvalidInput, "not a job's handle");
    }
    for text in [id.to_string(), format!(" {id}\n")] {
        assert_fails(client.handle::<()>(&text), ErrorKind::InvalidInput, "is a job's id");
    }
}

#[tokio::test]
async fn a_handle_of_a_queue_that_does_not_exist_says_so() {
    let (server, client) = server_and_client().await;
    let text = client.enqueue(Double(1, Act::Succeed)).await.unwrap().to_string();
    let stray = client.handle::<u32>(&text.replace("double", "triple")).unwrap();

    assert_fails(stray.status().await, ErrorKind::UnknownQueue, "triple");
    assert_fails(result(&stray).await, ErrorKind::UnknownQueue, "triple");
    assert_fails(stray.cancel().await, ErrorKind::UnknownQueue, "triple");
    assert!(server.keys().iter().all(|key| !key.contains("triple")));
}

#[tokio::test]
async fn a_handle_with_another_jobs_entry_does_not_reach_that_job() {
    let (_server, client) = server_and_client().await;
    let first = client.enqueue(Double(1, Act::Succeed)).await.unwrap();
    let second = client.enqueue(Double(2, Act::Succeed)).await.unwrap();
    let text = first.to_string().replace(&first.id().to_string(), &second.id().to_string());

    client.handle::<u32>(&text).unwrap().cancel().await.unwrap();

    assert_eq!(state(&first).await, JobState::Waiting);
}

#[tokio::test]
async fn the_context_and_the_logs_show_the_same_handle_through_delays_parking_and_retries() {
    let (_server, client) = server_and_client().await;
    let (logs, actor) = (Logs::capture(), Actor::new());
    let job = |number| client.enqueue(Chore(number, Act::FailOnce(SOON)));
    let handles = [
        job(0).await.unwrap(),
        job(1).delay(SOON).await.unwrap(),
        job(2).key("tenant").await.unwrap(),
        job(3).key("tenant").track().await.unwrap(),
        job(4).key("tenant").priority(Priority::Low).await.unwrap(),
        job(5).key("tenant").delay(SOON).await.unwrap(),
        job(6).unique("report").await.unwrap(),
    ];
    assert_eq!(job(7).unique("report").await.unwrap().to_string(), handles[6].to_string());
    becomes(&handles[5], JobState::Waiting).await;

    drain(actor.worker(&client).limits(CHORES, Limits::new().per_key_concurrency(1))).await;

    let each = (0..).zip(&handles).map(|(number, handle)| (number, handle.to_string()));
    let twice: Vec<_> = each.flat_map(|pair| [pair.clone(), pair]).collect();
    assert_eq!(actor.handles.sorted(), twice);
    let text = logs.text();
    let failures: Vec<_> = text.lines().filter(|line| line.contains("an attempt failed")).collect();
    for handle in handles {
        assert!(failures.iter().any(|line| line.ends_with(&handle.to_string())), "{failures:#?}");
    }
}
