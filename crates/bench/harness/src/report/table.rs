//! A Markdown table, padded so that it also reads well in a terminal.

use std::fmt;

pub(super) struct Table {
    /// The header first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        Self { rows: vec![header.into_iter().map(str::to_owned).collect()] }
    }

    pub(super) fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().collect());
    }
}

impl fmt::Display for Table {
    /// Writes nothing for a table that has only its header.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [header, body @ ..] = self.rows.as_slice() else { return Ok(()) };
        if body.is_empty() {
            return Ok(());
        }
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<usize> = (0..header.len()).filter_map(width).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        writeln!(f)?;
        for row in [header, &rule].into_iter().chain(body) {
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "| {cell:<width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
