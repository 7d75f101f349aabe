//! One text that is a handle, an id or a tag.

use rillwork::Reference;

use super::fixtures::*;
use crate::support::{Task, server_and_client};

#[tokio::test]
async fn a_job_is_found_however_its_name_was_copied() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let job = client.enqueue(mail(1234, "ada", Act::Succeed)).await.unwrap();
    let (handle, id) = (job.to_string(), job.id().to_string());
    for text in [
        format!(" {handle}\r\n"),
        handle.to_uppercase(),
        format!("“{handle}”."),
        format!("WARN job{{id={id} kind=\"mail\" handle={handle}}}: an attempt failed"),
        format!("https://example.com/jobs/job?handle={}&group=a", handle.replace('~', "%7E")),
        format!("id={id}"),
        format!("\"id\": \"{}\",", id.to_uppercase()),
        id.replace('-', ""),
    ] {
        match client.all_jobs().resolve(&text).await.unwrap() {
            Reference::Handle(found) => assert_eq!(found.to_string(), handle, "{text}"),
            other => panic!("{text} is {other:?}"),
        }
    }
}

#[tokio::test]
async fn any_other_text_is_a_tag_also_if_it_looks_like_an_id() {
    let (_server, client) = server_and_client().await;
    let id = client.enqueue(Task(0)).tag("(vip)").await.unwrap().id().to_string();
    client.enqueue(Task(1)).tag("order-1234").tag(&id).await.unwrap();
    for (text, wanted) in [
        ("tag='order-1234' ", "order-1234"),
        ("(vip)", "(vip)"),
        (&id, &id),
        ("`nobody`", "nobody"),
    ] {
        let found = client.all_jobs().resolve(text).await.unwrap();
        assert!(matches!(&found, Reference::Tag(tag) if tag == wanted), "{text} is {found:?}");
    }
    let unused = client.all_jobs().resolve(&format!("parent={id}")).await.unwrap();
    assert!(matches!(unused, Reference::Tag(_)), "{unused:?}");
    assert!(client.all_jobs().resolve("  ").await.is_err());
}
