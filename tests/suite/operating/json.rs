//! Enqueueing JSON, and showing any payload as JSON.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};
use rillwork::{Client, ErrorKind, Job, NewJob};
use rmpv::Value;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use testbed::Server;

use super::{HOUR, STREAM, run_in_order};
use crate::support::{GROUP, QUEUE, Task, counts, server_and_client};

fn task(json: impl Into<Vec<u8>>) -> NewJob {
    NewJob::json(QUEUE, "task", json).unwrap()
}

#[tokio::test]
async fn json_jobs_run_beside_typed_ones_and_take_options() {
    let (_server, client) = server_and_client().await;
    let jobs = [
        task(" 1\n"),
        NewJob::new(Task(2)),
        task("3").unique("same"),
        task("4").unique("same"),
        task("5").delay(HOUR),
    ];
    let handles = client.enqueue_all(jobs).await.unwrap();
    let first = handles[0].job().await.unwrap().unwrap();
    assert_eq!((first.payload_json(), first.decode().unwrap()), ("1".to_owned(), Task(1)));

    assert_eq!(run_in_order(&client).await, [1, 2, 3]);
    assert!(client.delayed(QUEUE).run_now(handles[4].id()).await.unwrap());
    assert_eq!(run_in_order(&client).await, [5]);
}

#[tokio::test]
async fn json_is_shown_as_it_was_written_under_its_own_kind() {
    let (_server, client) = server_and_client().await;
    let text = r#"{"z": 1.10, "a": 123456789012345678901234567890}"#;
    let handles = client.enqueue_all([NewJob::json("mail", "welcome", text).unwrap()]).await;
    let job = handles.unwrap()[0].job().await.unwrap().unwrap();
    assert_eq!((job.handle().queue(), job.kind()), ("mail", Some("welcome")));
    assert_eq!(job.payload_json(), text);
}

#[tokio::test]
async fn bad_json_and_bad_names_are_refused_with_the_cause() {
    let server = Server::start();
    let client = Client::builder().url(server.url()).max_payload(1000).connect().await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    for (payload, kind, why) in [
        (b"{\n\"a\": }".to_vec(), ErrorKind::Encode, "line 2"),
        (Vec::new(), ErrorKind::Encode, "not JSON"),
        (b"\"\xff\"".to_vec(), ErrorKind::Encode, "not JSON"),
        ([[b'['; 200], [b']'; 200]].concat(), ErrorKind::Encode, "recursion"),
        (vec![b'1'; 1001], ErrorKind::PayloadTooLarge, "1000 bytes"),
    ] {
        let error = rillwork::Error::from(client.enqueue_all([task(payload)]).await.unwrap_err());
        assert!(error.kind() == kind && error.to_string().contains(why), "{error:?}");
    }
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    for (queue, kind, why) in [("a}b", "task", "queue name"), (QUEUE, "", "kind is empty")] {
        let error = NewJob::json(queue, kind, "1").unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[derive(Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(f32),
    Box { wide: bool },
}

#[derive(Serialize, Deserialize, Job)]
struct Drawing {
    title: Option<String>,
    shapes: Vec<Shape>,
    layers: BTreeMap<u8, (char, ())>,
    #[serde(with = "serde_bytes")]
    thumbnail: Vec<u8>,
}

#[tokio::test]
async fn a_typed_job_is_shown_with_its_field_names() {
    let (_server, client) = server_and_client().await;
    let shapes = vec![Shape::Point, Shape::Circle(0.1), Shape::Box { wide: true }];
    let layers = [(3, ('x', ()))].into();
    let drawing = Drawing { title: None, shapes, layers, thumbnail: vec![0, 255] };
    let job = client.enqueue(drawing).await.unwrap().job().await.unwrap().unwrap();
    let wanted = concat!(
        r#"{"title":null,"shapes":["Point",{"Circle":0.1},{"Box":{"wide":true}}],"#,
        r#""layers":{"3":["x",null]},"thumbnail":"0x00ff"}"#
    );
    assert_eq!(job.payload_json(), wanted);
}

const MESSAGE_PACK: u8 = 0;
const WRAPPED: u8 = 1;
const JSON: u8 = 2;

/// Stores each payload after a job's header, as no enqueue would, and shows it.
async fn show(payloads: impl IntoIterator<Item = (u8, Vec<u8>)>) -> Vec<String> {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let mut adds = testbed::redis::pipe();
    for (format, payload) in payloads {
        let job = [&[0xc1, 1, 0, format][..], &[0; 24], &payload].concat();
        adds.cmd("XADD").arg(&[STREAM, "*", "job"]).arg(job);
    }
    adds.exec(&mut server.connection()).unwrap();
    server.run(&["XREADGROUP", "GROUP", GROUP, "reader", "STREAMS", STREAM, ">"]);
    let (mut shown, mut cursor) = (Vec::new(), None);
    loop {
        let page = client.xpending(QUEUE, GROUP).entries().after(cursor).await.unwrap();
        shown.extend(page.iter().map(|entry| entry.payload_json()));
        cursor = page.next();
        if cursor.is_none() {
            return shown;
        }
    }
}

fn pack(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

#[tokio::test]
async fn every_message_pack_shape_has_a_json_form() {
    let keys =
        [Value::Nil, true.into(), 1.5.into(), vec![1u8].into(), Value::Array(vec![1.into()])];
    let too_deep = [vec![0x91; 100_000], vec![1]].concat();
    let cases: Vec<(Vec<u8>, String)> = [
        (Value::Nil, "null"),
        (false.into(), "false"),
        (u64::MAX.into(), "18446744073709551615"),
        (i64::MIN.into(), "-9223372036854775808"),
        (1.5f32.into(), "1.5"),
        (0.1f64.into(), "0.1"),
        (f64::NAN.into(), r#""NaN""#),
        (f32::NEG_INFINITY.into(), r#""-inf""#),
        ("é\"\n\u{1b}".into(), r#""é\"\n\u001b""#),
        (Value::Binary(Vec::new()), r#""0x""#),
        (Value::Ext(-1, vec![0, 0, 0, 9]), r#""0x00000009""#),
        (Value::Array(vec![Value::Array(Vec::new()), Value::Map(Vec::new())]), "[[],{}]"),
        (
            Value::Map(keys.map(|key| (key, 0.into())).into()),
            r#"{"null":0,"true":0,"1.5":0,"0x01":0,"[1]":0}"#,
        ),
    ]
    .map(|(value, json)| (pack(&value), json))
    .into_iter()
    .chain([
        (vec![0xa1, 0xff], r#""0xff""#),
        (vec![], r#""0x""#),
        (vec![0xc1], r#""0xc1""#),
        (vec![1, 2], r#""0x0102""#),
        (vec![0xdd, 0xff, 0xff, 0xff, 0xff], r#""0xddffffffff""#),
    ])
    .map(|(bytes, json)| (bytes, json.to_owned()))
    .chain([(too_deep, format!(r#""0x{}01""#, "91".repeat(100_000)))])
    .collect();

    let shown = show(cases.iter().map(|(bytes, _)| (MESSAGE_PACK, bytes.clone()))).await;
    assert_eq!(shown.len(), cases.len());
    for (shown, (_, wanted)) in shown.iter().zip(&cases) {
        assert_eq!(shown, wanted);
    }
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Nil),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        prop::num::f32::ANY.prop_map(Value::from),
        prop::num::f64::ANY.prop_map(Value::from),
        vec(any::<char>(), 0..8).prop_map(|text| String::from_iter(text).into()),
        any::<Vec<u8>>().prop_map(Value::Binary),
        any::<(i8, Vec<u8>)>().prop_map(|(tag, bytes)| Value::Ext(tag, bytes)),
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::Array),
            vec((inner.clone(), inner), 0..5).prop_map(Value::Map),
        ]
    })
}

#[tokio::test]
async fn any_payload_is_shown_as_valid_json() {
    const CASES: usize = 3000;
    let damaged = (values(), any::<(prop::sample::Index, u8)>()).prop_map(|(value, (at, byte))| {
        let mut bytes = pack(&value);
        *at.get_mut(&mut bytes) = byte;
        bytes
    });
    let payloads = prop_oneof![
        values().prop_map(|value| (MESSAGE_PACK, pack(&value))),
        (prop::sample::select(vec![MESSAGE_PACK, WRAPPED, JSON]), damaged),
        r#"[\[\]{}",:1e\\ \x0c]{0,6}"#.prop_map(|text| (JSON, text.into_bytes())),
    ];
    let mut runner = TestRunner::deterministic();
    let cases: Vec<_> =
        (0..CASES).map(|_| payloads.new_tree(&mut runner).unwrap().current()).collect();

    let shown = show(cases.clone()).await;
    assert_eq!(shown.len(), CASES);
    for (json, case) in shown.iter().zip(cases) {
        assert!(serde_json::from_str::<IgnoredAny>(json).is_ok(), "{case:?} is shown as {json}");
    }
}
