//! Aligned columns.

use std::fmt::Display;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::text::{clip, escape};

const GAP: &str = "  ";

/// An item of a list: an object for scripts, and a line of a table for people.
pub(crate) trait Row: Serialize {
    fn cells(&self) -> Vec<Cell>;
}

pub(crate) struct Cell {
    heading: &'static str,
    text: Option<String>,
    is_right_aligned: bool,
}

impl Cell {
    pub(crate) fn maybe(heading: &'static str, value: Option<impl Display>) -> Self {
        let text = value.map(|value| escape(&value.to_string()));
        Self { heading, text, is_right_aligned: false }
    }

    pub(crate) fn text(heading: &'static str, value: impl Display) -> Self {
        Self::maybe(heading, Some(value))
    }

    pub(crate) fn clipped(heading: &'static str, value: Option<impl Display>) -> Self {
        Self::maybe(heading, value.map(|value| clip(&value.to_string())))
    }

    pub(crate) fn number(heading: &'static str, value: impl Display) -> Self {
        Self::text(heading, value).right()
    }

    pub(crate) fn right(self) -> Self {
        Self { is_right_aligned: true, ..self }
    }

    fn shown(&self) -> &str {
        self.text.as_deref().unwrap_or("-")
    }
}

/// It keeps its columns' widths from one part to the next, and only widens them.
#[derive(Default)]
pub(super) struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub(super) fn render(&mut self, mut rows: Vec<Vec<Cell>>) -> String {
        if let (Some(first), []) = (rows.first(), &self.widths[..]) {
            self.widths = vec![0; first.len()];
            let heading = |cell: &Cell| Cell { text: Some(cell.heading.into()), ..*cell };
            rows.insert(0, first.iter().map(heading).collect());
        }
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.shown().width().max(*width);
            }
        }
        rows.iter().map(|row| self.line(row)).collect()
    }

    fn line(&self, row: &[Cell]) -> String {
        let padded = |(cell, width): (&Cell, &usize)| {
            let (text, padding) = (cell.shown(), " ".repeat(width - cell.shown().width()));
            if cell.is_right_aligned { padding + text } else { text.to_owned() + &padding }
        };
        let cells: Vec<_> = row.iter().zip(&self.widths).map(padded).collect();
        cells.join(GAP).trim_end().to_owned() + "\n"
    }
}

/// A line for each cell that has a value.
pub(super) fn details(cells: &[Cell]) -> String {
    let lines = cells.iter().filter_map(|cell| Some((cell.heading, cell.text.as_ref()?)));
    let width = lines.clone().map(|(heading, _)| heading.len()).max().unwrap_or(0);
    let lines: Vec<_> =
        lines.map(|(heading, text)| format!("{heading:width$}{GAP}{text}\n")).collect();
    lines.concat()
}
