//! The comparison as an SVG, with a panel of bars for each scenario.

use std::fmt::{self, Write};

use super::figure::{Figure, short};
use super::{CaseReport, Report, ScenarioReport};
use crate::contender::Contender;
use crate::plan::Family;

const MARGIN: f64 = 20.0;
const PANEL_WIDTH: f64 = 420.0;
const PANEL_HEIGHT: f64 = 160.0;
const ROW: f64 = 20.0;
const LABEL_WIDTH: f64 = 112.0;
const LONGEST_BAR: f64 = 225.0;

/// The chart paints its own background, since a page's theme need not be the one the browser prefers.
const STYLE: &str = "\
text{font:12px system-ui,sans-serif;fill:#1f2328}
.title{font-size:13px;font-weight:600}.quiet{fill:#59636e}.page{fill:#fff}
.ours{fill:#0969da}.peer{fill:#9aa4af}.floor{fill:none;stroke:#818b98}.range{stroke:#1f2328}
@media(prefers-color-scheme:dark){
text{fill:#f0f6fc}.quiet{fill:#9198a1}.page{fill:#0d1117}
.ours{fill:#4493f8}.peer{fill:#656c76}.range{stroke:#f0f6fc}}";

const KEY: &str = "Lines span the rounds. The floor is bare commands with no framework.";
const CAVEAT: &str = "† Fewer jobs, or a clock in whole seconds.";

pub(super) fn draw(report: &Report) -> Result<Option<String>, fmt::Error> {
    let scenarios: Vec<_> = report.family(Family::Comparison).collect();
    if scenarios.is_empty() {
        return Ok(None);
    }
    let footer = MARGIN + PANEL_HEIGHT * scenarios.len().div_ceil(2) as f64;
    let (width, height) = (2.0 * (MARGIN + PANEL_WIDTH), footer + ROW + MARGIN + 4.0);
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">
<title>rillwork and its peers, by scenario</title>
<style>{STYLE}</style>
<rect class="page" width="{width}" height="{height}" rx="8"/>"#
    )?;
    for (index, scenario) in scenarios.iter().enumerate() {
        let x = MARGIN + PANEL_WIDTH * (index % 2) as f64;
        let y = MARGIN + PANEL_HEIGHT * (index / 2) as f64;
        writeln!(svg, r#"<g transform="translate({x} {y})">"#)?;
        panel(&mut svg, scenario)?;
        writeln!(svg, "</g>")?;
    }
    let marked = scenarios.iter().flat_map(|s| &s.cases).any(|case| case.caveat.is_some());
    let key = if marked { format!("{KEY} {CAVEAT}") } else { KEY.to_owned() };
    text(&mut svg, "quiet", MARGIN, footer + 6.0, &format!("{}.", report.conditions))?;
    text(&mut svg, "quiet", MARGIN, footer + 6.0 + ROW, &key)?;
    Ok(Some(svg + "</svg>\n"))
}

fn panel(svg: &mut String, scenario: &ScenarioReport) -> fmt::Result {
    let Some(metric) = scenario.metrics.first() else { return Ok(()) };
    let better = if metric.higher_is_better() { "higher" } else { "lower" };
    text(svg, "title", 0.0, 12.0, &scenario.title)?;
    text(svg, "quiet", 0.0, 29.0, &format!("{}; {better} is better", metric.label()))?;

    let figures = scenario.cases.iter().filter_map(|case| case.figures.get(metric));
    let largest = figures.map(|figure| figure.max).fold(f64::MIN_POSITIVE, f64::max);
    for (row, case) in scenario.cases.iter().enumerate() {
        let middle = 46.0 + ROW * row as f64;
        text(svg, "label", 0.0, middle + 4.0, &case.label)?;
        match case.figures.get(metric).filter(|_| case.failures.is_empty()) {
            Some(figure) => bar(svg, case, figure, largest, middle)?,
            None => text(svg, "quiet", LABEL_WIDTH, middle + 4.0, "failed")?,
        }
    }
    Ok(())
}

fn bar(
    svg: &mut String,
    case: &CaseReport,
    figure: &Figure,
    largest: f64,
    middle: f64,
) -> fmt::Result {
    let class = match case.label.parse() {
        Ok(Contender::Rillwork) => "ours",
        Ok(Contender::Floor) => "floor",
        _ => "peer",
    };
    let length = |value: f64| LONGEST_BAR * value.max(0.0) / largest;
    let (top, width) = (middle - 7.0, length(figure.median));
    let (from, to) = (LABEL_WIDTH + length(figure.min), LABEL_WIDTH + length(figure.max));
    writeln!(
        svg,
        r#"<rect class="{class}" x="{LABEL_WIDTH}" y="{top}" width="{width:.1}" height="14"/>
<path class="range" d="M{from:.1} {middle}H{to:.1}"/>"#
    )?;
    let mark = if case.caveat.is_some() { " †" } else { "" };
    text(svg, "value", to + 6.0, middle + 4.0, &(short(figure.median) + mark))
}

fn text(svg: &mut String, class: &str, x: f64, y: f64, words: &str) -> fmt::Result {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    writeln!(svg, r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{words}</text>"#)
}
