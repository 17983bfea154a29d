//! A progress bar on the standard error, only for long work and only on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work on this many bytes is long from the start.
const LARGE: u64 = 128 << 20;
/// Any other work is long once it has taken this much time.
const SLOW: Duration = Duration::from_millis(500);

/// Dropping it wipes the bar, as indicatif does by default.
pub struct Progress {
    bar: ProgressBar,
    long: bool,
}

impl Progress {
    pub fn new(action: &'static str, bytes: u128) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta:>3} left");
        let bar = ProgressBar::hidden()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(action);
        bar.set_length(bytes.try_into().unwrap_or(u64::MAX));
        Self { bar, long: false }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.set(self.bar.position() + bytes, self.bar.length().unwrap_or(0));
    }

    pub fn set(&mut self, done: u64, total: u64) {
        if !self.long && (total >= LARGE || self.bar.elapsed() >= SLOW) {
            self.long = true;
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }
}
