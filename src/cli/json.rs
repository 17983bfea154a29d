//! JSON for `--json`: fields in a fixed order, one record to a line, and safe on a terminal.

use std::fmt::Write;

use serde::Serialize;

use super::{failure::Result, terminal::Terminal, text};

#[derive(Default)]
pub struct Object(Vec<String>);

impl Object {
    /// A field whose value is JSON text already.
    pub fn raw(mut self, key: &str, json: &str) -> Self {
        let mut field = format!("\"{key}\": ");
        for c in json.chars() {
            // Valid JSON has the lower control characters only as space between its tokens.
            if c > '~' && text::is_hazard(c) {
                let _ = write!(field, "\\u{:04x}", c as u32);
            } else {
                field.push(if c == '\r' { ' ' } else { c });
            }
        }
        self.0.push(field);
        self
    }

    /// A number that is not finite becomes `null`.
    pub fn field(self, key: &str, value: impl Serialize) -> Self {
        let json = serde_json::to_string(&value);
        self.raw(key, json.as_deref().unwrap_or("null"))
    }

    pub fn records(self, key: &str, records: impl IntoIterator<Item = Self>) -> Self {
        let lines: Vec<_> = records.into_iter().map(|record| record.line()).collect();
        match lines.is_empty() {
            true => self.raw(key, "[]"),
            false => self.raw(key, &format!("[\n    {}\n  ]", lines.join(",\n    "))),
        }
    }

    /// As `records`, for an object that is itself on one line.
    pub fn list(self, key: &str, records: impl IntoIterator<Item = Self>) -> Self {
        let lines: Vec<_> = records.into_iter().map(|record| record.line()).collect();
        self.raw(key, &format!("[{}]", lines.join(", ")))
    }

    pub fn line(&self) -> String {
        format!("{{{}}}", self.0.join(", "))
    }

    pub fn print(&self, out: &mut Terminal) -> Result {
        writeln!(out, "{{\n  {}\n}}", self.0.join(",\n  "))
    }
}

/// Prints an object whose one field is a list of records.
pub fn print_list(out: &mut Terminal, key: &str, records: impl Iterator<Item = Object>) -> Result {
    Object::default().records(key, records).print(out)
}
