//! Everything that is printed goes through here, where it is made safe for a terminal.

mod table;
mod text;
mod values;

use std::{
    borrow::Cow,
    cell,
    io::{self, IsTerminal, Write},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use self::table::Table;
pub(crate) use self::{
    table::{Cell, Row},
    text::{clip, counted, escape},
    values::{Json, Millis, Time},
};
use crate::{
    failure::{Exit, Failure, Result},
    survey::{self, Listing, Surveyed},
};

/// A longer table is aligned, and printed, in parts of this many rows.
const ROWS_AT_ONCE: usize = 1000;

/// Standard output. Once its reader has gone, writing does nothing, so that a change is never cut
/// short by `| head`.
pub(crate) struct Output {
    is_json: bool,
    is_closed: cell::Cell<bool>,
}

impl Output {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, is_closed: false.into() }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.is_json
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// Does no escaping, so the text must already be safe for a terminal.
    pub(crate) fn write(&self, text: &str) -> Result {
        if self.is_closed() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        self.is_closed.set(written.is_err());
        written.or_else(unless_closed).map_err(Failure::of_output)
    }

    pub(crate) fn line(&self, text: &str) -> Result {
        self.write(&(escape(text) + "\n"))
    }

    pub(crate) fn json(&self, value: &impl Serialize) -> Result {
        self.write(&(text::json(value)? + "\n"))
    }

    pub(crate) fn json_lines(&self, values: impl Iterator<Item = impl Serialize>) -> Result {
        let lines = values.map(|value| Ok(text::json(&value)? + "\n"));
        self.write(&lines.collect::<Result<String>>()?)
    }

    /// Prints the result of a change: `sentence` for people, or `value` with `--json`.
    pub(crate) fn outcome(&self, sentence: &str, value: &impl Serialize) -> Result {
        if self.is_json { self.json(value) } else { self.line(sentence) }
    }

    /// Prints an item as it is after a change.
    pub(crate) fn changed(&self, row: impl Row) -> Result {
        if self.is_json { self.json(&row) } else { self.list(&[row], "") }
    }

    pub(crate) fn details(&self, lines: &[Cell]) -> Result {
        self.write(&table::details(lines))
    }

    pub(crate) fn list(&self, rows: &[impl Row], if_none: &str) -> Result {
        match rows {
            _ if self.is_json => self.json(&rows),
            [] => self.line(if_none),
            _ => self.write(&Table::default().render(rows.iter().map(Row::cells).collect())),
        }
    }

    pub(crate) fn survey(&self, mut survey: Surveyed<Vec<impl Row>>, if_none: &str) -> Result {
        let rows: Vec<_> = survey::take(&mut survey).flatten().collect();
        self.list(&rows, if_none)?;
        left_out(survey.unreadable())
    }

    /// Like [`survey`](Self::survey), in bounded memory.
    pub(crate) async fn stream(
        &self,
        mut rows: Listing<impl Row>,
        most: usize,
        if_none: &str,
    ) -> Result {
        let (mut table, mut part, mut count) = (Table::default(), Vec::new(), 0);
        let has_more = loop {
            let row = match rows.next().await? {
                Some(row) if count < most && !self.is_closed() => row,
                next => break next.is_some(),
            };
            if self.is_json {
                self.write(&format!(
                    "{}{}",
                    if count == 0 { "[" } else { "," },
                    text::json(&row)?
                ))?;
            } else {
                part.push(row.cells());
            }
            if part.len() == ROWS_AT_ONCE {
                self.write(&table.render(std::mem::take(&mut part)))?;
            }
            count += 1;
        };
        match (self.is_json, count) {
            (true, 0) => self.line("[]")?,
            (true, _) => self.line("]")?,
            (false, 0) => self.line(if_none)?,
            (false, _) => self.write(&table.render(part))?,
        }
        if has_more && !self.is_closed() {
            notice(&format!("These are the first {count}; use --limit or --all for more."));
        }
        left_out(rows.survey.unreadable())
    }

    pub(crate) fn clear_screen(&self) -> Result {
        if io::stdout().is_terminal() { self.write("\x1b[H\x1b[2J") } else { Ok(()) }
    }
}

fn left_out(unreadable: &[(String, rillwork::Error)]) -> Result {
    for (queue, error) in unreadable {
        notice(&format!("cannot read the queue {queue:?}: {error}"));
    }
    match unreadable.len() {
        0 => Ok(()),
        count => Err(Exit::Other.because(format!("left out {}", counted(count, "queue")))),
    }
}

pub(crate) fn unless_closed(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
}

/// A line on standard error.
pub(crate) fn notice(text: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all((escape(text) + "\n").as_bytes());
}

/// It is drawn on standard error if that is a terminal, and is cleared when dropped.
pub(crate) fn progress(what: impl Into<Cow<'static, str>>, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {human_pos}/{human_len} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {human_pos}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style).with_message(what).with_finish(ProgressFinish::AndClear)
}
