//! Columns that line up, whatever the script of their text.

use unicode_width::UnicodeWidthStr;

use super::{failure::Result, terminal::Terminal};

/// A wider cell overflows, rather than pushing every other row out.
const WIDEST: usize = 100;

pub struct Table {
    /// For each column, whether it is aligned to the right.
    right: Vec<bool>,
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A title that starts with `>` aligns its column to the right. Titles may all be empty.
    pub fn new(titles: &[&str]) -> Self {
        Self {
            right: titles.iter().map(|title| title.starts_with('>')).collect(),
            titles: titles.iter().map(|title| title.replace('>', "")).collect(),
            rows: Vec::new(),
        }
    }

    /// Cells must be escaped already. The last cell of a short row spans the remaining columns.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    fn line(&self, cells: &[String], widths: &[usize]) -> String {
        let mut line = String::new();
        for ((cell, &width), &right) in cells.iter().zip(widths).zip(&self.right) {
            let gap = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(if right { [&gap, cell] } else { [cell, &gap] }.map(String::as_str));
            line.push_str("  ");
        }
        line.trim_end().into()
    }

    /// Prints nothing if there are no rows.
    pub fn print(&self, out: &mut Terminal) -> Result {
        let mut widths: Vec<_> = self.titles.iter().map(String::len).collect();
        for row in &self.rows {
            let measured = row.len() - usize::from(row.len() < widths.len());
            for (width, cell) in widths.iter_mut().zip(&row[..measured]) {
                *width = cell.width().min(WIDEST).max(*width);
            }
        }
        let titles = self.line(&self.titles, &widths);
        if !titles.is_empty() && !self.rows.is_empty() {
            out.heading(&titles)?;
        }
        (self.rows.iter()).try_for_each(|row| writeln!(out, "{}", self.line(row, &widths)))
    }
}
