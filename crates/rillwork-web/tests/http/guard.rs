//! The token, host names, cross-site changes, read-only mode and the security headers.

use base64::{Engine, engine::general_purpose::STANDARD};
use rillwork_web::Dashboard;

use crate::support::Site;

const PATHS: [&str; 6] = ["/", "/dead", "/job", "/purge", "/metrics", "/live.js"];
const PURGE_ALL: &str = "/purge?queue=task@crew&until=99999999999999";

#[tokio::test]
async fn a_token_guards_every_route_as_a_bearer_or_a_password() {
    let site = Site::with(|dashboard| dashboard.token(" s3:cret\n").router()).await;
    site.run(["no"]).await;
    let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair));
    for path in PATHS {
        let refusal = site.ask(path).await;
        assert!(refusal.status == 401 && refusal.header("www-authenticate").starts_with("Basic"));
    }
    for (given, status) in [
        ("Bearer s3:cret", 200),
        (&basic("anyone:s3:cret"), 200),
        ("Bearer s3:cre", 401),
        ("Bearer ", 401),
        (&basic("s3:cret"), 401),
        ("Basic !", 401),
    ] {
        assert_eq!(
            site.send("GET", "/", &[("authorization", given)]).await.status,
            status,
            "{given}"
        );
    }
    assert_eq!(site.send("POST", PURGE_ALL, &[]).await.status, 401);
    assert_eq!(site.counts().await[3], 1);
    assert!(
        !format!("{:?}", Dashboard::new(site.client.clone()).token("s3:cret")).contains("cret")
    );
}

#[tokio::test]
async fn an_empty_token_lets_nobody_in() {
    let site = Site::with(|dashboard| dashboard.token(" ").router()).await;
    let answer = site.send("GET", "/", &[("authorization", "Basic Og==")]).await;
    assert_eq!(answer.says(&["token is empty"]).status, 500);
}

#[tokio::test]
async fn only_known_host_names_are_answered() {
    let mut site = Site::start().await;
    let plain = Dashboard::new(site.client.clone());
    let named = plain.clone().allow_host("https://Admin.example.com/jobs");
    for (dashboard, host, status) in [
        (plain.clone(), "localhost:3000", 200),
        (plain.clone(), "127.0.0.1", 200),
        (plain.clone(), "[::1]:3000", 200),
        (plain.clone(), "localhost.example.com", 403),
        (plain.clone().allow_host("*"), "any.example", 200),
        (plain.token("t"), "any.example", 200),
        (named.clone(), "admin.example.com:8443", 200),
        (named.clone(), "other.example.com", 403),
        (named.token("t"), "other.example.com", 403),
    ] {
        site.router = dashboard.router();
        let answer = site.send("GET", "/", &[("host", host), ("authorization", "Bearer t")]).await;
        assert_eq!(answer.status, status, "{host}");
        assert_eq!(answer.body.contains("allow_host"), status == 403);
    }
}

#[tokio::test]
async fn a_change_needs_a_post_from_the_same_origin() {
    let site = Site::start().await;
    site.run(["no"]).await;
    let post =
        async |header| site.send("POST", PURGE_ALL, &[("host", "localhost:3000"), header]).await;
    for header in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:3001"),
        ("origin", "null"),
    ] {
        assert_eq!(post(header).await.says(&["not another site"]).status, 403, "{header:?}");
    }
    site.get(PURGE_ALL).await;
    assert_eq!(site.send("DELETE", PURGE_ALL, &[]).await.status, 405);
    assert_eq!(site.counts().await[3], 1);

    for header in [("origin", "http://localhost:3000"), ("sec-fetch-site", "same-origin")] {
        assert_eq!(post(header).await.status, 303, "{header:?}");
    }
    assert_eq!(site.counts().await[3], 0);
}

#[tokio::test]
async fn read_only_hides_the_buttons_and_refuses_changes() {
    let site = Site::with(|dashboard| dashboard.read_only(true).router()).await;
    let job = site.run(["no"]).await.remove(0);
    for path in ["/dead", "/dead?queue=task", &format!("/job?job={job}")] {
        site.get(path).await.says(&["Read-only", "permanent"]).lacks("Replay").lacks("Purge");
    }
    for path in [PURGE_ALL, &format!("/replay?queue=task&id={}", job.id())] {
        for method in ["GET", "POST"] {
            assert_eq!(site.send(method, path, &[]).await.says(&["read-only"]).status, 403);
        }
    }
    assert_eq!(site.counts().await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn every_answer_has_a_strict_policy_and_only_assets_are_cached() {
    let site = Site::start().await;
    for path in PATHS {
        let answer = site.ask(path).await;
        let policy = answer.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
        assert_eq!(answer.header("x-content-type-options"), "nosniff");
        assert_eq!(answer.header("cache-control") == "no-store", path != "/live.js");
    }
}
