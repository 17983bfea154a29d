//! Columns that line up, whatever the script of their text.

use unicode_width::UnicodeWidthStr;

use super::{failure::Result, terminal::Terminal};

/// A wider cell overflows, rather than pushing every other row out.
const WIDEST: usize = 100;

/// Prints nothing if there are no rows.
///
/// `titles` is as in `name | >size`, where `>` aligns a column to the right. They may all be empty.
/// Cells must be escaped already. The last cell of a short row spans the remaining columns.
pub fn print(out: &mut Terminal, titles: &str, rows: &[impl AsRef<[String]>]) -> Result {
    let columns = titles.split('|').map(str::trim);
    let titles: Vec<_> = columns
        .clone()
        .map(|title| title.replace('>', ""))
        .collect();
    let mut widths: Vec<_> = titles.iter().map(String::len).collect();
    for row in rows.iter().map(AsRef::as_ref) {
        let measured = row.len() - usize::from(row.len() < widths.len());
        for (width, cell) in widths.iter_mut().zip(&row[..measured]) {
            *width = cell.width().min(WIDEST).max(*width);
        }
    }
    let line = |cells: &[String]| {
        let mut line = String::new();
        for ((cell, &width), column) in cells.iter().zip(&widths).zip(columns.clone()) {
            let gap = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match column.starts_with('>') {
                true => [&gap, cell, "  "],
                false => [cell, &gap, "  "],
            });
        }
        line.trim_end().to_owned()
    };
    let heading = line(&titles);
    if !heading.is_empty() && !rows.is_empty() {
        out.heading(&heading)?;
    }
    (rows.iter()).try_for_each(|row| writeln!(out, "{}", line(row.as_ref())))
}

/// As [`print()`], after an empty line.
pub fn print_apart(out: &mut Terminal, titles: &str, rows: &[impl AsRef<[String]>]) -> Result {
    if !rows.is_empty() {
        writeln!(out)?;
    }
    print(out, titles, rows)
}
