//! Checks that every variable of the Grafana dashboard has choices, and that every query has something to draw.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::{
    Outcome, doc,
    prometheus::{Prometheus, Series},
};

pub(crate) fn check(prometheus: &Prometheus) -> Outcome {
    let dashboard: Value = serde_json::from_str(&fs::read_to_string(doc("grafana.json"))?)?;
    for panel in items(&dashboard["panels"])? {
        for target in items(&panel["targets"])? {
            check_target(prometheus, text(&panel["title"])?, target)?;
        }
    }
    for variable in items(&dashboard["templating"]["list"])? {
        if variable["type"] != "datasource" {
            check_variable(prometheus, variable)?;
        }
    }
    Ok(())
}

fn check_target(prometheus: &Prometheus, title: &str, target: &Value) -> Outcome {
    let (query, legend) = (text(&target["expr"])?, text(&target["legendFormat"])?);
    let labels: Vec<_> =
        legend.split("{{").filter_map(|rest| Some(rest.split_once("}}")?.0)).collect();
    let is_drawable = |answer: &[Series]| {
        let names: BTreeSet<Option<Vec<_>>> = answer
            .iter()
            .map(|series| labels.iter().map(|label| series.label(label)).collect())
            .collect();
        let has_own_names = names.len() == answer.len() && !names.contains(&None);
        has_own_names && answer.iter().any(|series| series.number().is_normal())
    };
    prometheus.expect(
        &format!("Grafana draws {title}: {legend}"),
        &filled_in(query),
        is_drawable,
    )?;
    let variable = if labels.contains(&"outbox") { "$outbox" } else { "$queue" };
    prometheus.expect(
        &format!("  and heeds the choice of {variable}"),
        &filled_in(&query.replace(variable, "none")),
        <[_]>::is_empty,
    )
}

fn check_variable(prometheus: &Prometheus, variable: &Value) -> Outcome {
    let query = filled_in(text(&variable["query"])?);
    let arguments = query
        .strip_prefix("label_values(")
        .and_then(|rest| rest.strip_suffix(')')?.rsplit_once(", "));
    let (series, label) =
        arguments.ok_or_else(|| format!("{query} is not a call of label_values"))?;
    let choices = prometheus.get(&format!("label/{label}/values"), &[("match[]", series)])?;
    items(&choices).map_err(|_| format!("{query} gives no choices"))?;
    println!("ok  Grafana offers {choices}");
    Ok(())
}

/// The query as Grafana would send it, with "All" chosen for each variable.
fn filled_in(query: &str) -> String {
    query
        .replace("$queue", ".*")
        .replace("$group", ".*")
        .replace("$outbox", ".*")
        .replace("$__rate_interval", "1m")
}

fn items(list: &Value) -> Outcome<&Vec<Value>> {
    Ok(list
        .as_array()
        .filter(|items| !items.is_empty())
        .ok_or_else(|| format!("{list} has no items"))?)
}

fn text(value: &Value) -> Outcome<&str> {
    Ok(value.as_str().ok_or_else(|| format!("{value} is not text"))?)
}
