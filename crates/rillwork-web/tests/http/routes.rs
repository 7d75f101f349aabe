//! Links, scripts and clients depend on every route and field, so `routes.txt` only ever gains lines.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::Value;

use crate::support::{QUEUE, Site};

type Lines = BTreeSet<String>;

/// axum lists a router's paths only in its `Debug` output. Should that change, the test reports every route as gone.
async fn dashboard_routes(site: &Site, found: &mut Lines) {
    let debug = format!("{:?}", site.router);
    let paths: BTreeSet<_> = debug.split('"').filter(|text| text.starts_with('/')).collect();
    for path in paths.into_iter().filter(|path| !path.contains("__private__axum")) {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let answer = site.send(method, path, &[]).await;
            // A route's own 404 has a page, and the router's is empty.
            let is_unknown = answer.status == 404 && answer.body.is_empty();
            if answer.status != 405 && !is_unknown {
                found.insert(format!("dashboard {method} {path}"));
            }
        }
    }
}

/// Pages ignore unknown parameters, so no request can tell which ones they read. This finds the names that the source
/// passes to `Visit`'s accessors.
fn parameters_in_source(path: &Path, found: &mut Lines) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            parameters_in_source(&entry.unwrap().path(), found);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let source = fs::read_to_string(path).unwrap();
        for accessor in ["self.text", "visit.text", "visit.parse", "visit.seconds"] {
            let calls = source.split(accessor).skip(1).filter_map(|rest| rest.split_once('('));
            let names = calls.filter_map(|(_, rest)| rest.strip_prefix('"')?.split_once('"'));
            found.extend(names.map(|(name, _)| format!("dashboard parameter {name}")));
        }
    }
}

/// These forms have the parameters whose names the source computes.
async fn parameters_in_forms(site: &Site, found: &mut Lines) {
    for path in ["/jobs".to_owned(), format!("/limits?queue={QUEUE}")] {
        let page = site.get(&path).await;
        let tags = page.body.split("<input").skip(1).filter_map(|rest| rest.split_once('>'));
        let names = tags.filter_map(|(tag, _)| tag.split_once(" name=\"")?.1.split_once('"'));
        found.extend(names.map(|(name, _)| format!("dashboard parameter {name}")));
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn text(string: &Value) -> &str {
    string.as_str().unwrap()
}

/// Adds a line for each type, value and field that a JSON Schema allows.
fn api_schema(at: &str, schema: &Value, found: &mut Lines) {
    let named = schema["$ref"].as_str().and_then(|to| to.rsplit('/').next());
    let types = items(&schema["type"]).map(text).chain(schema["type"].as_str()).chain(named);
    found.extend(types.map(|name| format!("{at} is {name}")));
    found.extend(items(&schema["enum"]).map(|value| format!("{at} = {value}")));
    for part in items(&schema["allOf"]).chain(items(&schema["anyOf"])) {
        api_schema(at, part, found);
    }
    for key in ["items", "additionalProperties"] {
        if schema[key].is_object() {
            api_schema(&format!("{at}[]"), &schema[key], found);
        }
    }
    for (name, field) in entries(&schema["properties"]) {
        let is_required = items(&schema["required"]).any(|it| text(it) == name.as_str());
        found.insert(format!("{at}.{name} {}", if is_required { "required" } else { "optional" }));
        api_schema(&format!("{at}.{name}"), field, found);
    }
}

/// Reads `openapi.json`, to which the tests in `api` hold the server.
fn api(document: &Value, found: &mut Lines) {
    let resolve = |value: &Value| match value["$ref"].as_str() {
        Some(to) => document.pointer(&to[1..]).unwrap().clone(),
        None => value.clone(),
    };
    let body = |holder: &Value| resolve(holder)["content"]["application/json"]["schema"].clone();
    for (path, methods) in entries(&document["paths"]) {
        for (method, operation) in entries(methods) {
            let route = format!("api {} {path}", method.to_uppercase());
            found.insert(format!("{route} named {}", text(&operation["operationId"])));
            for it in items(&operation["parameters"]).map(resolve) {
                let need = if it["required"] == true { "required" } else { "optional" };
                found.insert(format!("{route} {} {} {need}", text(&it["in"]), text(&it["name"])));
            }
            api_schema(&format!("{route} body"), &body(&operation["requestBody"]), found);
            for (status, response) in entries(&operation["responses"]) {
                api_schema(&format!("{route} {status}"), &body(response), found);
            }
        }
    }
    for (name, schema) in entries(&document["components"]["schemas"]) {
        api_schema(&format!("api schema {name}"), schema, found);
    }
}

#[tokio::test]
async fn the_routes_and_fields_are_the_listed_ones() {
    let (site, mut found) = (Site::start().await, Lines::new());
    site.run([""]).await;
    parameters_in_forms(&site, &mut found).await;
    parameters_in_source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut found);
    dashboard_routes(&site, &mut found).await;
    let document: Value = serde_json::from_str(include_str!("../../src/api/openapi.json")).unwrap();
    api(&document, &mut found);

    let listed: Lines = include_str!("routes.txt").lines().map(String::from).collect();
    let (gone, new) = (Vec::from_iter(&listed - &found), Vec::from_iter(&found - &listed));
    assert!(gone.is_empty(), "these must keep working:\n{}", gone.join("\n"));
    assert!(new.is_empty(), "add these to routes.txt:\n{}", new.join("\n"));
}
