//! The values of options. Each error says what was expected; clap adds the option and its value.

use std::{str::FromStr, time::Duration};

pub use crate::file::jobs::parse::size;
use crate::{
    Index,
    file::jobs::parse::{entries, integer, items},
};

#[derive(Clone)]
pub struct Shape(pub Vec<i64>);

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let extents: Result<_, _> = items(&text.replace('x', ",")).map(integer).collect();
        (extents.map(Self)).map_err(|why| format!("{why}; expected extents such as 480,640,3"))
    }
}

/// A NumPy index of integers, ranges, `...` and `None`.
#[derive(Clone)]
pub struct Slice(pub Vec<Index>);

impl FromStr for Slice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        entries(text).map(Self)
    }
}

/// A time, or `None` for no limit.
#[derive(Clone, Copy)]
pub struct Limit(pub Option<Duration>);

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = match text.parse() {
            _ if text == "none" => return Ok(Self(None)),
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        (time.map(|time| Self(Some(time))))
            .ok_or("expected seconds, a time such as 500ms or 10m, or none")
    }
}

pub fn tolerance(text: &str) -> Result<f64, &'static str> {
    let valid = |value: &f64| value.is_finite() && *value >= 0.0;
    (text.parse().ok().filter(valid)).ok_or("expected a number that is at least 0, such as 1e-5")
}

pub fn permissions(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok();
    (mode.filter(|&mode| mode <= 0o777)).ok_or("expected an octal mode such as 660")
}

/// Whether a path stands for the standard input or output. A file of that name is `./-`.
pub fn is_standard(path: &std::path::Path) -> bool {
    path.as_os_str() == "-"
}
